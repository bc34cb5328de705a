"""distilgpt2 from Hugging Face, whole or with LoRA, on the paragraphs of Python's own documentation."""

from functools import cache
from math import exp
from pydoc_data.topics import topics

from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"


def whole():
    return AutoModelForCausalLM.from_pretrained(NAME)


def lora():
    return get_peft_model(whole(), LoraConfig(task_type="CAUSAL_LM", r=8, fan_in_fan_out=True))


def paragraphs(names):
    texts = ((name, " ".join(text.split())) for name in names for text in topics[name].split("\n\n"))
    return [{"topic": name, "text": text} for name, text in texts if len(text) > 40]


def train():
    return paragraphs(["assignment", "calls", "function", "import"])


def test():
    return paragraphs(["return"])


@cache
def tokenizer():
    return AutoTokenizer.from_pretrained(NAME, pad_token="<|endoftext|>")


def collate(rows):
    batch = tokenizer()(
        [row["text"] for row in rows], padding=True, truncation=True, max_length=32, return_tensors="pt"
    )
    return {**batch, "labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}


def perplexity(means):
    return {"test_perplexity": exp(means["test_loss"])}
