"""How a worker steps on its own model. These are the rules of `torch.optim`, which a PyTorch problem calls instead."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar, TypeAlias

import msgspec
import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Component, NonNegative, Positive
from fedsim.core.rows import Rows

Decay: TypeAlias = Annotated[float, msgspec.Meta(ge=0, lt=1)]

NAMES = {
    "sgd": "fedsim.problems.local_optimizers:SGD",
    "momentum": "fedsim.problems.local_optimizers:Momentum",
    "adamw": "fedsim.problems.local_optimizers:AdamW",
}


class LocalOptimizer(Component, ABC):
    kind = "local optimizer"
    names = NAMES
    vectors: ClassVar[tuple[str, ...]] = ()
    """What it remembers, each of the model's size."""

    def blank_memory(self, workers: int, size: int, dtype: np.dtype | str) -> Rows:
        """Its vectors and its number of steps so far, for each worker; nothing if it has no vectors."""
        vectors = {name: np.zeros((workers, size), dtype) for name in self.vectors}
        return vectors and vectors | {"steps": np.zeros((workers, 1), dtype)}

    @abstractmethod
    def direction(self, gradients: Array, y: Array, memory: Rows) -> Array:
        """What the step size multiplies, a row a worker. It may overwrite `gradients`, and updates `memory`."""

    def auto_step(self, plain_step: Callable[[], float]) -> float:
        """A step size that suits this optimizer, given one that suits the gradient itself."""
        return plain_step()


@dataclass(frozen=True)
class SGD(LocalOptimizer):
    """The gradient itself."""

    def direction(self, gradients: Array, y: Array, memory: Rows) -> Array:
        return gradients


@dataclass(frozen=True)
class Momentum(LocalOptimizer):
    """m ← βm + g, and a step along m or, with `nesterov`, along βm + g."""

    vectors = ("sum",)

    beta: Decay = 0.9
    nesterov: bool = False

    def direction(self, gradients: Array, y: Array, memory: Rows) -> Array:
        memory["sum"] *= self.beta
        memory["sum"] += gradients
        return gradients + self.beta * memory["sum"] if self.nesterov else memory["sum"].copy()

    def auto_step(self, plain_step: Callable[[], float]) -> float:
        return (1 - self.beta) * plain_step()


@dataclass(frozen=True)
class AdamW(LocalOptimizer):
    """Adam, and a decay of the weights that bypasses it (Loshchilov and Hutter, 2019)."""

    vectors = ("mean", "square")

    beta1: Decay = 0.9
    beta2: Decay = 0.999
    epsilon: Positive = 1e-8
    weight_decay: NonNegative = 0.01

    def direction(self, gradients: Array, y: Array, memory: Rows) -> Array:
        memory["steps"] += 1
        memory["mean"] += (1 - self.beta1) * (gradients - memory["mean"])
        memory["square"] += (1 - self.beta2) * (gradients**2 - memory["square"])
        # Python's power, since NumPy's last bit depends on an entry's place in its array.
        corrections = [(1 - self.beta1**steps, 1 - self.beta2**steps) for steps in memory["steps"].ravel().tolist()]
        first, second = np.array(corrections, gradients.dtype).T[..., None]
        root = np.sqrt(memory["square"] / second)
        direction: Array = memory["mean"] / first / (root + self.epsilon) + self.weight_decay * y
        return direction

    def auto_step(self, plain_step: Callable[[], float]) -> float:
        return 1e-3
