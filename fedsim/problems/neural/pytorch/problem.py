"""Any PyTorch module and data set as a problem: the options. PyTorch itself is imported only for a run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.space import Space
from fedsim.problems.base import Coordinator, Instance, Oracle
from fedsim.problems.neural.extras import require
from fedsim.problems.neural.supervised import Supervised


@dataclass(frozen=True, kw_only=True)
class Torch(Supervised):
    """A PyTorch module in float32. `data` may also be "file.py:name" of a function that gives a torch `Dataset`."""

    module: str
    """As in "file.py:name": a function or class that makes the `nn.Module`."""
    loss: str = "cross_entropy"
    """One of "cross_entropy", "mse", and "file.py:name" of a function of (outputs, targets). Its result is averaged."""
    constraint: str | None = None
    """A second loss, whose mean must be within `budget`."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    share_buffers_every: Annotated[int, msgspec.Meta(ge=0)] = 1
    """Rounds between the charged averagings of batch-norm statistics. With 0 each worker keeps its own."""

    def __post_init__(self) -> None:
        if (self.constraint is None) != (self.budget is None):
            raise InputError("constraint and budget go together: give both, or neither")

    def prepare(self, workers: int) -> Instance:
        require("torch", "torch")
        from fedsim.problems.neural.pytorch.data import instance

        return instance(self, workers)

    def oracles(self, shard: dict[str, Any], cohort: range, space: Space) -> Callable[[Array], Oracle]:
        from fedsim.problems.neural.pytorch.oracle import Resident, TorchOracle

        resident = Resident(self, space)
        return lambda workers: TorchOracle(workers, self, self.select(shard, workers - cohort.start), resident)

    def oracle(self, shard: dict[str, Any], workers: Array, space: Space) -> Oracle:
        return self.oracles(shard, range(workers[0], workers[-1] + 1), space)(workers)

    def coordinator(self, space: Space) -> Coordinator:
        from fedsim.problems.neural.pytorch.oracle import BufferCoordinator

        return BufferCoordinator(self, space)
