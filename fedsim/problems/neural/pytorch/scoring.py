"""From a batch to its loss and metrics, and to how much each weighs in a mean over all rows."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from fedsim.core.errors import InputError, unknown
from fedsim.problems.extras import users_function
from fedsim.problems.neural.pytorch.problem import Torch
from fedsim.problems.neural.pytorch.rows import target_key

Loss = Callable[[Any, Any], Any]
_IGNORED = -100
"""The target that PyTorch's cross-entropy skips."""


def _member(outputs: Any, name: str) -> Any:
    return outputs.get(name) if isinstance(outputs, Mapping) else getattr(outputs, name, None)


def _logits(outputs: Any) -> Any:
    return outputs if (logits := _member(outputs, "logits")) is None else logits


def _classes_second(outputs: Any, targets: Any) -> tuple[Any, Any]:
    """Sequence models put the classes last."""
    scores = _logits(outputs)
    fits = scores is outputs and (scores.shape[0], *scores.shape[2:]) == targets.shape
    if scores.ndim > 2 and scores.shape[:-1] == targets.shape and not fits:
        return scores.flatten(0, -2), targets.flatten()
    return scores, targets


def _cross_entropy(outputs: Any, targets: Any) -> Any:
    own = _member(outputs, "loss")
    return functional.cross_entropy(*_classes_second(outputs, targets)) if own is None else own


def _mse(outputs: Any, targets: Any) -> Any:
    return functional.mse_loss(values := _logits(outputs), targets.reshape(values.shape).float())


LOSSES: dict[str, Loss] = {"cross_entropy": _cross_entropy, "mse": _mse}


def find_loss(name: str) -> Loss:
    if ".py:" not in name and name not in LOSSES:
        raise unknown("loss", name, [*LOSSES, "file.py:name"])
    return LOSSES.get(name) or users_function(name)


def mean_of(result: Any) -> Any:
    """A loss gives values, their mean, or (mean, count)."""
    value = result[0] if isinstance(result, tuple) else result
    return value.mean() if value.ndim else value


class Mean(NamedTuple):
    value: float
    weight: float


def _weighted(result: Any, scalar_weight: float) -> Mean:
    if isinstance(result, tuple):
        return Mean(float(result[0]), float(result[1]))
    values = torch.as_tensor(result).float()
    return Mean(float(values.mean()), values.numel() if values.ndim else scalar_weight)


class _Denominators(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Watches a loss being computed, to learn what it is a mean over: a number alone does not say."""

    def __init__(self) -> None:
        super().__init__()
        self.count: float | None = None
        """How many targets the first cross-entropy averaged over."""
        self.weight: float | None = None
        """The same, by their classes' weights."""
        self._sums: list[Any] = []
        self._quotient: tuple[Any, Any] = (None, None)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result, name = function(*args, **kwargs), getattr(function, "__name__", "")
        if not torch.is_tensor(result) or result.ndim:
            return result
        if name == "sum" or kwargs.get("reduction") == "sum":
            self._sums.append(result)
        elif name in ("div", "__truediv__") and len(args) == 2 and any(args[0] is own for own in self._sums):
            self._quotient = result, args[1]
        elif function in (functional.cross_entropy, functional.nll_loss) and self.count is None:
            targets, by_class = args[1], kwargs.get("weight")
            if not targets.is_floating_point():
                counted = targets[targets != kwargs.get("ignore_index", _IGNORED)]
                self.count = counted.numel()
                self.weight = self.count if by_class is None else float(by_class[counted].sum())
        return result

    def of(self, loss: Any, rows: int) -> tuple[float, float]:
        """The count and the weight of what `loss` is the mean of."""
        if loss is self._quotient[0]:
            return float(self._quotient[1]), float(self._quotient[1])
        return (rows, rows) if self.count is None or self.weight is None else (self.count, self.weight)


class Scorer:
    def __init__(self, problem: Torch, module: Any) -> None:
        self.module, self._target = module, problem.target
        self.losses = {"objective": find_loss(problem.loss), "test": find_loss(problem.loss)}
        if problem.constraint:
            self.losses["constraint"] = find_loss(problem.constraint)
        self._metrics = users_function(problem.metrics) if problem.metrics else None
        self._classifies = problem.loss == "cross_entropy"
        taken = inspect.signature(module.forward).parameters
        self._named = set(taken)
        self._takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())

    def _call(self, inputs: Any) -> Any:
        if not isinstance(inputs, dict):
            return self.module(*inputs) if isinstance(inputs, tuple) else self.module(inputs)
        taken = {key: value for key, value in inputs.items() if self._takes_any or key in self._named}
        return self.module(*inputs.values()) if len(inputs) == 1 and not taken else self.module(**taken)

    def forward(self, batch: Any) -> tuple[Any, Any]:
        """The outputs and the targets. A dict's fields are passed by name, its targets too if the module takes them."""
        if not isinstance(batch, dict):
            return self._call(batch[0]), batch[1]
        key = target_key(batch, self._target)
        inputs = {name: value for name, value in batch.items() if name != key}
        if key in self._named:
            inputs[key] = batch[key]
        elif key is not None and ("labels" in self._named or (self._takes_any and key == "labels")):
            inputs["labels"] = batch[key]
        return self._call(inputs), batch.get(key)

    def loss(self, part: str, batch: Any) -> Any:
        return mean_of(self.losses[part](*self.forward(batch)))

    def _accuracy(self, outputs: Any, targets: Any) -> Any:
        """None where there are no classes, or where only the module knows how its logits and targets align."""
        scores = _logits(outputs)
        if not (self._classifies and torch.is_tensor(scores) and torch.is_tensor(targets)):
            return None
        aligned = _member(outputs, "loss") is None or (scores.ndim == 2 and targets.ndim == 1 and scores.shape[1] > 1)
        if targets.is_floating_point() or not aligned:
            return None
        scores, targets = _classes_second(outputs, targets)
        return (scores.argmax(1) == targets)[targets != _IGNORED]

    def scores(self, part: str, batch: Any, rows: int, all_metrics: bool) -> dict[str, Mean]:
        """The "loss" and, with `all_metrics`, any "accuracy" and the user's own."""
        with torch.no_grad():
            with _Denominators() as denominators:
                outputs, targets = self.forward(batch)
                loss = self.losses[part](outputs, targets)
            count, weight = denominators.of(loss, rows)
            scores = {"loss": _weighted(loss, weight)}
            if not all_metrics:
                return scores
            if part == "test" and (correct := self._accuracy(outputs, targets)) is not None:
                scores["accuracy"] = _weighted(correct, count)
            own = self._metrics(outputs, targets) if self._metrics else {}
            if not isinstance(own, Mapping) or "loss" in own:
                raise InputError('metrics must return a dict of values by name, and "loss" is taken')
            return scores | {name: _weighted(result, count) for name, result in own.items()}

    def output_entries(self, batch: Any) -> int:
        with torch.no_grad():
            scores = _logits(self.forward(batch)[0])
        return int(scores.numel()) if torch.is_tensor(scores) else 1
