"""A small transformer that predicts the next byte of a text, and that text cut into rows."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from fedsim.core.errors import InputError

PYTHON_DOCS = "python_docs"
_HEAD_WIDTH, _BYTES, _HELD_OUT = 16, 256, 10


class _Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.merge = nn.Linear(width, width, bias=False)
        self.think = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )

    def forward(self, states: Any) -> Any:
        queries, keys, values = self.mix(states).unflatten(2, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        states = states + self.merge(attended.transpose(1, 2).flatten(2))
        return states + self.think(states)


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, depth: int, context: int) -> None:
        super().__init__()
        if width % _HEAD_WIDTH:
            raise InputError(f"width must be a multiple of {_HEAD_WIDTH}, which is that of an attention head")
        self.bytes = nn.Parameter(0.1 * torch.randn(_BYTES, width))
        self.places = nn.Parameter(0.1 * torch.randn(context, width))
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(depth)), nn.LayerNorm(width))

    def forward(self, text: Any) -> Any:
        states = functional.embedding(text, self.bytes) + self.places[: text.shape[1]]
        return {"logits": self.blocks(states) @ self.bytes.T}


def _text(source: str) -> bytes:
    if source == PYTHON_DOCS:
        from pydoc_data.topics import topics

        return " ".join(" ".join(topics.values()).split()).encode()
    try:
        return Path(source).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}. Give a text file, or '{PYTHON_DOCS}'.") from None


def windows(source: str, context: int, held_out: bool | None) -> Any:
    """Rows of `context` bytes, with the bytes that follow each as targets. Every tenth is held out, unless None."""
    text = np.frombuffer(_text(source), np.uint8)
    if text.size <= _HELD_OUT * context:
        raise InputError(f"{source} has {text.size} bytes, too few for {_HELD_OUT} rows of context = {context}")
    rows = np.lib.stride_tricks.sliding_window_view(text, context + 1)[::context]
    if held_out is not None:
        rows = rows[(np.arange(1, len(rows) + 1) % _HELD_OUT == 0) == held_out]
    return torch.utils.data.TensorDataset(torch.tensor(rows[:, :-1]), torch.tensor(rows[:, 1:]))
