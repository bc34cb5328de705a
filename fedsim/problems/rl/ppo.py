"""The workers' side of a fleet: PPO's rollouts and minibatches behind an ordinary oracle."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Count, Fraction, NonNegative
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.space import Space
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink
from fedsim.problems.base import Constrain, Oracle, Problem
from fedsim.problems.rl.agent import COST, REWARD, Agent, Surrogates
from fedsim.problems.rl.robots import Robots
from fedsim.problems.rl.rollouts import Episodes, Policy, advantages
from fedsim.problems.rl.statistics import Statistics, means, scale

Discount: TypeAlias = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Trace: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class PPO(Problem):
    """A round is one minibatch. Every `epochs` × `minibatches` rounds each worker makes a new rollout."""

    budget: NonNegative | None = None
    """For the mean cost of an episode."""
    constrain: Constrain = "mean"
    horizon: Count = 1000
    """The most steps in an episode."""
    robots: Count = 8
    """Each worker's copies of its robot."""
    unroll: Count = 64
    """Each copy's steps in a rollout."""
    epochs: Count = 4
    minibatches: Count = 4
    discount: Discount = 0.99
    cost_discount: Discount = 0.97
    gae_lambda: Trace = 0.95
    clip: Fraction = 0.2
    entropy: NonNegative = 0.0
    saturation: NonNegative = 0.0
    """The penalty on mean actions beyond their limits, where the noise no longer explores."""
    base_reward: float = 0.0
    """The reward critic learns only how values differ from that of earning this in every step."""
    fall_weight: NonNegative = 0.0
    """In the cost's advantages a termination weighs as so much cost, so that steps on the cost do not seek one."""
    episodes: Count = 4
    """Each worker's episodes in an evaluation."""
    evaluation: Literal["sampled", "mean"] = "sampled"
    """The actions in an evaluation: drawn as in training, which is the policy that the budget binds, or their mean."""

    @property
    def minibatch_size(self) -> int:
        return self.robots * self.unroll // self.minibatches

    @property
    def rounds_together(self) -> int:  # type: ignore[override]
        """Those that learn from one rollout."""
        return self.epochs * self.minibatches

    def shares_statistics(self, round: int) -> bool:
        """They change only here, just before a new rollout, and so stay frozen while one is learnt from.

        Sampled workers may not return, so they report as the round before ends, and here fetch the statistics whole.
        """
        return round > 0 and round % self.rounds_together == 0


@dataclass
class FleetState:
    robots: Any
    episodes: Episodes
    statistics: Statistics
    report: PerWorker
    """The last rollout's moments, which go to the server before the next."""
    samples: PerWorker
    order: PerWorker
    """This epoch's shuffle of the samples."""
    cost: PerWorker
    """The episode cost of the policy that made the rollout."""
    cost_slope: PerWorker
    """The change in that for a unit change in the cost's surrogate."""
    stale: bool = True


class FleetOracle(Oracle):
    state: FleetState

    def __init__(
        self, workers: Array, space: Space, settings: PPO, agent: Agent, training: Robots, testing: Robots
    ) -> None:
        super().__init__(workers)
        self.settings, self.agent, self.training, self.testing = settings, agent, training, testing
        count, steps = workers.size, settings.robots * settings.unroll
        statistics = Statistics.initial(agent.observations)
        self.codec = statistics.codec(space)
        self.state = FleetState(
            robots=training.state,
            episodes=Episodes(*np.zeros((2, count, settings.robots), np.int64)),
            statistics=statistics,
            report=np.zeros((count, statistics.report_size)),
            samples=np.zeros((count, steps, agent.sample_size), np.float32),
            order=np.zeros((count, steps), np.int64),
            cost=np.zeros(count),
            cost_slope=np.zeros(count),
        )
        self._surrogates: Surrogates | None = None
        # A method's start may ask for a gradient before any round has begun. It gets that of a whole rollout.
        self._draws = Draws(settings.seed, Purpose.START, 0, 0, workers)
        self._rows = np.arange(steps)

    def begin_round(self, server: ServerLink) -> None:
        s, settings = self.state, self.settings
        minibatch = server.round % settings.minibatches
        if settings.shares_statistics(server.round):
            if server.share == 1:
                server.upload(s.report, self.codec)
                s.statistics.absorb(server.receive(self.codec))
            else:
                s.statistics.adopt(server.receive(self.codec))
            s.stale = True
        self._draws = server.draws(Purpose.SAMPLE)
        if minibatch == 0:
            s.order = np.argsort(self._draws.child(0).uniform(s.order.shape[1]), axis=1)
        self._rows = s.order[:, minibatch * settings.minibatch_size :][:, : settings.minibatch_size]
        self._surrogates = None

    def end_round(self, server: ServerLink) -> None:
        if self.settings.shares_statistics(server.round + 1):
            server.upload(self.state.report, self.codec)

    def resample(self, draws: Draws | None = None) -> None:
        draws = draws or self.link.fresh_sample()
        self._rows = np.argsort(draws.uniform(self.state.order.shape[1]), axis=1)[:, : self.settings.minibatch_size]
        self._surrogates = None

    def _roll_out(self, x: Array) -> None:
        s, settings, agent = self.state, self.settings, self.agent
        policy = Policy(agent, x, s.statistics)
        rollout = policy.unroll(self.training, s.episodes, settings.unroll, settings.horizon, self._draws.generators())
        workers, steps = s.order.shape
        observations, deviations, actions, signals = (part.reshape(workers, -1, part.shape[-1]) for part in rollout[:4])
        inputs = s.statistics.normalise(observations)
        values = agent.values(x, inputs)

        # The critics work in a unit in which a discounted sum of unrelated signals has a size of about 1.
        discounts = np.array([settings.discount, settings.cost_discount])
        unit = scale(s.statistics.signal_squares, signals) / np.sqrt(1 - discounts)
        base = np.array([settings.base_reward, 0]) / (1 - discounts)
        by_step = (base + values * unit).reshape(workers, -1, settings.robots, 2)
        felt = rollout.signals + rollout.terminated[..., None] * np.array([0, settings.fall_weight])
        gains = advantages(felt, by_step, rollout.terminated, rollout.ended, discounts, settings.gae_lambda)
        gains = gains.reshape(workers, steps, 2)
        targets = values[:, :steps] + gains / unit
        gains -= means(gains)[:, None]
        spread = scale(s.statistics.advantage_squares, gains)

        columns = (inputs[:, :steps], actions, agent.log_density(x, deviations), gains / spread, targets)
        s.samples = np.concatenate(columns, axis=-1, dtype=np.float32)
        s.report = s.statistics.report(agent.with_images(observations[:, :steps]), signals, gains)
        s.cost = s.episodes.length() * means(signals)[:, COST]
        s.cost_slope = s.episodes.length() * spread[:, 0, COST]
        s.stale = False
        self.samples += steps

    def _at(self, x: Array) -> Surrogates:
        """The first call after a rollout is due makes it, with the policy that it is asked about."""
        if self.state.stale:
            self._roll_out(x)
        if self._surrogates is None or not np.array_equal(self._surrogates.x, x):
            table = self.state.samples[np.arange(self.workers.size)[:, None], self._rows]
            self._surrogates = Surrogates(self.agent, x.copy(), self.agent.samples(table), self.settings.clip)
        return self._surrogates

    def _gradient(self, x: Array, signal: int) -> Array:
        surrogates, self._surrogates = self._at(x), None
        return surrogates.gradient(signal, self.settings.entropy, self.settings.saturation)

    def grad_f(self, x: Array) -> Array:
        return self._gradient(x, REWARD)

    def grad_g(self, x: Array) -> Array:
        return self._gradient(x, COST)

    def g(self, x: Array) -> Array:
        change = self._at(x).value(COST)
        return self.state.cost + self.state.cost_slope * change - (self.settings.budget or 0)  # type: ignore[no-any-return]

    def measure(self, x: Array, draws: Draws) -> dict[str, Array]:
        settings, policy = self.settings, Policy(self.agent, x, self.state.statistics)
        sampled = settings.evaluation == "sampled"
        totals, lengths = policy.play(self.testing, settings.episodes, settings.horizon, draws.generators(), sampled)
        returns, costs = means(totals).T
        limit = {} if settings.budget is None else {"constraint": costs - settings.budget}
        return {
            "objective": -returns,
            **limit,
            "return": returns,
            "cost": costs,
            "episode_length": lengths.mean(axis=1),
        }
