"""What a method is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Final

from fedsim.core.arrays import Array
from fedsim.core.components import Component, Fraction
from fedsim.core.state import Shared
from fedsim.links import Backlog, Replicas, ServerLink, WorkerLinks
from fedsim.methods import NAMES
from fedsim.methods.output import Output, OutputKind
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts

AUTO: Final[Any] = "auto"
"""As a setting's default: take `auto_<setting>(facts)`, or else `theory_<setting>(facts)`."""
FLOAT32: Final[Any] = "float32"
"""As a codec's default: no compression."""


@dataclass
class WorkerState:
    x: Shared
    replicas: Replicas | None = field(default=None, kw_only=True)
    """Under partial participation, each worker's own x."""


@dataclass
class ServerState:
    x: Array
    """The model that the workers hold."""
    output: Output = field(default_factory=Output, kw_only=True)
    backlog: Backlog | None = field(default=None, kw_only=True)
    """Under partial participation, the updates of x that some workers have missed."""


@dataclass(frozen=True)
class Bound:
    """A theorem's bound on a history column after t rounds: start · rate^t + floor."""

    column: str
    start: float = 0.0
    rate: float = 1.0
    floor: float = 0.0
    only_at: int | None = None
    """The one round for which the theorem speaks, if not all."""

    def at(self, round: int) -> float | None:
        return float(self.start * self.rate**round + self.floor) if self.only_at in (None, round) else None


@dataclass(frozen=True, kw_only=True)
class Method(Component, ABC):
    """A method's settings, as fields, and its round.

    A study may give a setting as "theory" or "4 * theory" if the class has `theory_<setting>(self, facts)`.
    Such rules run once, before round 0, and may read the other settings.
    """

    kind = "method"
    names = NAMES
    default_output: ClassVar[OutputKind] = "last"
    handles_constraint: ClassVar[bool] = False
    """If so, `server_round` adds the iterates that it finds feasible to `s.output`. Otherwise all count."""
    uses_optimum: ClassVar[bool] = False
    """If so, it is never ranked."""
    samples_workers: ClassVar[bool] = False
    """If not, `participation` below 1 is refused."""

    participation: Fraction = 1.0
    """The share of the workers that is drawn to take part in each round."""

    def check(self, facts: Facts) -> None:
        """Raise `InputError` if the settings do not fit each other or the problem."""

    def bound(self, facts: Facts) -> Bound | None:
        """The guarantee that holds for exactly these settings, if there is one."""
        return None

    @abstractmethod
    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Any:
        """A cohort's state: a dataclass of `PerWorker` and `Shared` fields. What it sends is charged."""

    @abstractmethod
    def server_start(self, x0: Array, workers: WorkerLinks) -> ServerState: ...

    @abstractmethod
    def worker_round(self, s: Any, local: Oracle, server: ServerLink) -> None: ...

    @abstractmethod
    def server_round(self, s: Any, workers: WorkerLinks) -> None: ...

    def worker_metrics(self, s: Any, local: Oracle, x_star: Array | None) -> dict[str, Array]:
        """Uncharged measures of the state, a number a worker. `x_star` is None unless it is unique and known."""
        return {}

    def server_metrics(self, s: Any, means: dict[str, float], x_star: Array | None) -> dict[str, float]:
        """History columns, from the means of `worker_metrics`."""
        return means
