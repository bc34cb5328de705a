"""A fleet of robots that learns one policy under a budget on its cost, as an ordinary constrained problem."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fedsim.core import state
from fedsim.core.arrays import Array
from fedsim.core.components import Positive
from fedsim.core.errors import InputError
from fedsim.core.space import Space
from fedsim.links import WorkerLinks
from fedsim.problems.base import Coordinator, Instance, Margin, Oracle
from fedsim.problems.neural.network import Activation, Depth, Width
from fedsim.problems.rl.agent import Agent
from fedsim.problems.rl.ppo import PPO, FleetOracle
from fedsim.problems.rl.robots import Robots
from fedsim.problems.rl.statistics import Statistics
from fedsim.problems.rl.symmetry import Mirror

MAX_ROLLOUT_STEPS = 2**24
"""The limit on one worker's steps in a rollout, or in an evaluation."""
MEAN, VARIANCE = "observation_mean", "observation_variance"
"""The files that are stored beside the policy."""


@dataclass(frozen=True, kw_only=True)
class Fleet(PPO):
    """Maximise the workers' mean return, with their mean episode cost, or that of each, within `budget`."""

    output = "last"
    default_step: ClassVar[float] = 1e-3
    step_nanoseconds: ClassVar[float] = 1e5
    """About what one robot's step takes."""

    margin: Margin = 0.2
    """By default methods switch to the cost this share below the budget, since the cost settles where they switch."""
    width: Width = 64
    depth: Depth = 2
    activation: Activation = "tanh"
    noise: Positive = 0.5
    """The actions' standard deviation at the start, where ±1 are their limits."""

    def __post_init__(self) -> None:
        steps = self.robots * self.unroll
        if steps < self.minibatches:
            raise InputError(f"minibatches = {self.minibatches} is more than robots × unroll = {steps}")
        if max(steps, self.episodes * self.horizon) > MAX_ROLLOUT_STEPS:
            raise InputError(f"robots × unroll and episodes × horizon are limited to {MAX_ROLLOUT_STEPS:,} steps")

    @property
    def method_defaults(self) -> Mapping[str, Any]:  # type: ignore[override]
        # One worker's cost is noisier than the fleet's, so it gets the margin twice.
        margin = 1 - (1 - self.margin) ** 2 if self.binds_each_worker else self.margin
        threshold = -margin * (self.budget or 0)
        return {"optimizer": "adam", "step": self.default_step, "schedule": "linear", "threshold": threshold}

    @property
    def local_defaults(self) -> Mapping[str, Any]:  # type: ignore[override]
        return {"step": 0.05, "schedule": "linear"}

    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """How many numbers an observation has, and how many an action."""

    @abstractmethod
    def build(self, workers: Array, copies: int, pictured: bool = False) -> Robots:
        """These workers' robots. Each worker's are alike, and drawn from `self.stream(worker)`."""

    def mirrors(self) -> tuple[Mirror, Mirror] | None:
        """Of an observation and of an action, if the agent is to treat left and right alike."""
        return None

    def stream(self, worker: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, 2, worker])

    def agent(self) -> Agent:
        return Agent(*self.sizes(), self.width, self.depth, self.activation, self.mirrors())

    def prepare(self, workers: int) -> Instance:
        return FleetInstance(self, workers)

    def oracle(self, shard: dict[str, Any], workers: Array, space: Space) -> Oracle:
        training, testing = self.build(workers, self.robots), self.build(workers, self.episodes)
        return FleetOracle(workers, space, self, self.agent(), training, testing)

    def select(self, shard: dict[str, Any], places: Array) -> dict[str, Any]:
        return shard

    def coordinator(self, space: Space) -> Coordinator:
        # The first layer's weights tell the observations' size without a robot being built on the server.
        return FleetCoordinator(self, Statistics.initial(space.shapes[0][0]), space)


class FleetInstance(Instance):
    convex = False

    def __init__(self, problem: Fleet, workers: int) -> None:
        self.problem = problem
        self.agent = problem.agent()
        self.space = Space(self.agent.size, "float32", workers, self.agent.shapes)
        self.constrained = problem.budget is not None
        learning = self.agent.size / 5 + problem.step_nanoseconds / problem.epochs
        self.work = workers * problem.robots * problem.unroll / problem.minibatches * learning
        self.evaluation_work = (
            workers * problem.episodes * problem.horizon * (self.agent.size / 20 + problem.step_nanoseconds)
        )

    def start(self) -> Array:
        return self.agent.initial(np.random.default_rng([self.problem.seed, 1]), self.problem.noise)

    def shard(self, workers: range) -> dict[str, Any]:
        return {}


class FleetCoordinator(Coordinator):
    state: Statistics

    def __init__(self, settings: PPO, statistics: Statistics, space: Space) -> None:
        self.settings = settings
        self.state = statistics
        self.codec = statistics.codec(space)

    def begin_round(self, workers: WorkerLinks) -> None:
        if self.settings.shares_statistics(workers.round):
            if workers.share == 1:
                self.state.absorb(workers.send(workers.mean(self.codec), self.codec))
            else:
                self.state.adopt(workers.send(self.state.as_vector(), self.codec))

    def end_round(self, workers: WorkerLinks) -> None:
        if self.settings.shares_statistics(workers.round + 1):
            self.state.absorb(workers.mean(self.codec))

    def briefing(self) -> dict[str, Any]:
        return state.flatten({"statistics": self.state})

    def summarise(self, measures: Mapping[str, Array]) -> dict[str, float]:
        worst = {"worst_return": float(measures["return"].min()), "worst_cost": float(measures["cost"].max())}
        return super().summarise(measures) | worst

    def artifacts(self) -> dict[str, Array]:
        return {MEAN: self.state.mean, VARIANCE: self.state.variance}
