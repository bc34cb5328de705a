"""A run with everything decided: what both sides need for round 0, and no training data."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

from fedsim.core.arrays import Array
from fedsim.core.components import checked_options
from fedsim.core.errors import InputError, located
from fedsim.core.space import Space
from fedsim.methods.base import Method
from fedsim.methods.parts.output import OutputKind
from fedsim.methods.theory.base import Bound
from fedsim.network.profile import Profile
from fedsim.planning.memory import MemoryNeed
from fedsim.planning.resolve import rebuild
from fedsim.planning.spec import RunSpec, Stop
from fedsim.problems.base import Optimum, Problem

_WORK_A_COHORT = 100_000
"""Nanoseconds a round. With less for each cohort, their messages cost more than their cores gain."""


def build_problem(description: dict[str, Any]) -> Problem:
    options = dict(description)
    with located("problem"):
        if not isinstance(name := options.pop("name", None), str):
            raise InputError('it needs a name, as in name = "logistic"')
        cls = Problem.find(name)
        return cls(**checked_options(cls, options))


@dataclass(frozen=True, kw_only=True)
class Plan:
    spec: RunSpec
    settings: dict[str, Any]
    """The method's settings, with every rule made a value."""
    space: Space
    x0: Array
    output: OutputKind
    constrained: bool
    optimum: Optimum | None
    bound: Bound | None
    constants: dict[str, float]
    """The problem's constants that the settings were derived from."""
    unchecked: list[str]
    """The formulas behind the settings that have not been checked against their papers."""
    data_hash: str
    plugins: dict[str, str]
    """The digest of each of the user's own files that the run needs."""
    work: float
    """About how many nanoseconds the workers' gradients take together in a round."""
    participants: int
    """How many workers take part in a round."""
    weights: Array | None
    """Each worker's rows of data over the mean, unless they are equal."""
    network: Profile | None
    asynchronous: bool
    memory: MemoryNeed
    history_gap: int | None
    """The rounds between the history's rows, where evaluating is too costly for the default schedule."""
    revision: str | None
    """A rule that has been corrected since format 1, and that changes this run."""
    coordinator_state: dict[str, Any]
    """See `Instance.coordinator_state`."""
    hints: list[str]
    """What about the problem could make a run stall."""

    def continuing(self, stored: dict[str, Any]) -> "Plan":
        """This run with the numbers that it began with, whose last bits can differ on another machine.

        `stored` is from `as_values`, perhaps of an earlier version, which lacked some of today's settings.
        """
        earlier = Plan.from_values({**self.as_values(), **stored})
        settings = {key: earlier.settings.get(key, value) for key, value in self.settings.items()}
        return replace(
            self, settings=settings, optimum=earlier.optimum, bound=earlier.bound, constants=earlier.constants
        )

    def method(self) -> Method:
        return rebuild(self.spec.method, self.settings, self.space)

    def problem(self) -> Problem:
        return build_problem(self.spec.problem)

    @property
    def samples_workers(self) -> bool:
        return self.participants < self.space.workers or self.asynchronous or self.selects_workers

    @property
    def selects_workers(self) -> bool:
        """Whether a round may go on without some of those who were drawn for it."""
        if self.network is None:
            return False
        return bool(self.settings["deadline"] or self.settings["wait_for"] or self.network.drops_out)

    @property
    def useful_cohorts(self) -> int:
        """How many have enough work to repay their messages."""
        work = self.work + 2 * self.space.size * self.participants
        # A sampled round costs each cohort that is in it more than a full one does.
        overhead = 4 if self.samples_workers else Method.find(self.spec.method).theory.uploads_a_round
        return int(max(1, min(self.space.workers, work / _WORK_A_COHORT / overhead)))

    @property
    def x_star(self) -> Array | None:
        return self.optimum.x if self.optimum and self.optimum.unique else None

    def as_values(self) -> dict[str, Any]:
        """The plan as msgpack can hold it."""
        return _values(self)  # type: ignore[no-any-return]

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> "Plan":
        spec, space, optimum, bound = (values[key] for key in ("spec", "space", "optimum", "bound"))
        parts = {
            "spec": RunSpec(**{**spec, "stop": Stop(**spec["stop"])}),
            "space": Space(**{**space, "shapes": tuple(map(tuple, space["shapes"]))}),
            "optimum": optimum and Optimum(**optimum),
            "network": values["network"] and Profile(**values["network"]),
            "memory": MemoryNeed(**values["memory"]),
            "bound": bound and Bound(**bound),
        }
        return cls(**{**values, **parts})


def _values(node: Any) -> Any:
    # Unlike `dataclasses.asdict`, this copies no array.
    return {field.name: _values(getattr(node, field.name)) for field in fields(node)} if is_dataclass(node) else node
