"""Any PyTorch module and data set as a problem: the options. PyTorch itself is imported only for a run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec

from fedsim.core.arrays import Array
from fedsim.core.components import Count
from fedsim.core.errors import InputError
from fedsim.core.space import Space
from fedsim.problems.base import Coordinator, Instance, Oracle
from fedsim.problems.extras import require, users_function
from fedsim.problems.neural.network import Depth, Width
from fedsim.problems.neural.pytorch.coordinator import TorchCoordinator
from fedsim.problems.neural.supervised import Part, Supervised


@dataclass(frozen=True)
class Findings:
    """What trying the module on rank 0 has shown."""

    columns: dict[Part, dict[str, str]]
    """The history's name for each score of the training rows and of the test rows."""
    measured_rows: int
    """How many rows to evaluate at a time."""
    constants: list[str]
    """The buffers that no worker needs a copy of."""
    takes_shortcuts: bool


@dataclass(frozen=True, kw_only=True)
class Torch(Supervised):
    """A PyTorch module in float32. `data` may also be "file.py:name" of a function that gives a torch `Dataset`."""

    module: str
    """As in "file.py:name": a function or class that makes the `nn.Module`."""
    loss: str = "cross_entropy"
    """One of "cross_entropy", "mse", and "file.py:name" of a function of (outputs, targets). Its result is averaged.

    "cross_entropy" yields to a `.loss` that the module returns.
    """
    constraint: str | None = None
    """A second loss, whose mean must be within `budget`."""
    collate: str | None = None
    """A function that makes a batch of a list of rows."""
    metrics: str | None = None
    """A function of (outputs, targets) that gives a dict of values to average."""
    summary: str | None = None
    """A function of the dict of an evaluation's means that gives a dict of more columns."""
    evaluate_rows: Count | None = None
    """At most this many of a worker's training rows are evaluated; by default all."""
    threads: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 1
    """PyTorch's, on each rank."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    shortcuts: bool = True
    """Whether common layers may take faster ways on the CPU."""
    share_buffers_every: Annotated[int, msgspec.Meta(ge=0)] = 1
    """Rounds between the charged averagings of batch-norm statistics. With 0 each worker keeps its own."""

    def __post_init__(self) -> None:
        if (self.constraint is None) != (self.budget is None):
            raise InputError("constraint and budget go together: give both, or neither")

    @property
    def has_datasets(self) -> bool:
        return ".py:" in self.data

    @property
    def holds_out(self) -> bool:
        return self.test_data is not None

    def make_module(self) -> Any:
        return users_function(self.module)()

    def make_dataset(self, key: str) -> Any:
        """That of "data" or of "test_data"."""
        return users_function(getattr(self, key))()

    def count_workers(self) -> int:
        """How many client ids the rows of a `Dataset` have."""
        require("torch", "torch")
        from fedsim.problems.neural.pytorch.dealing import count_workers

        return count_workers(self)

    def prepare(self, workers: int) -> Instance:
        require("torch", "torch")
        from fedsim.problems.neural.pytorch.instance import TorchInstance

        return TorchInstance(self, workers)

    def oracles(self, shard: dict[str, Any], cohort: range, space: Space) -> Callable[[Array], Oracle]:
        from fedsim.problems.neural.pytorch.oracle import Resident, TorchOracle

        resident = Resident(self, Findings(**shard["model"]), space)
        return lambda workers: TorchOracle(workers, self, self.select(shard, workers - cohort.start), resident)

    def oracle(self, shard: dict[str, Any], workers: Array, space: Space) -> Oracle:
        return self.oracles(shard, range(workers[0], workers[-1] + 1), space)(workers)

    def coordinator(self, space: Space) -> Coordinator:
        return TorchCoordinator(self.share_buffers_every, self.summary, space)


@dataclass(frozen=True, kw_only=True)
class LanguageModel(Torch):
    """A small transformer in PyTorch that predicts the next byte of a text.

    `data` is a text file, or "python_docs". Without `test_data`, every tenth row is held out.
    """

    module: str = field(default="the transformer", init=False)
    data: str = "python_docs"
    width: Width = 64
    depth: Depth = 2
    context: Width = 32
    """The bytes in a row."""

    has_datasets = holds_out = True

    def make_module(self) -> Any:
        from fedsim.problems.neural.pytorch.transformer import Transformer

        return Transformer(self.width, self.depth, self.context)

    def make_dataset(self, key: str) -> Any:
        from fedsim.problems.neural.pytorch.transformer import windows

        if self.test_data:
            return windows(getattr(self, key), self.context, None)
        return windows(self.data, self.context, key == "test_data")
