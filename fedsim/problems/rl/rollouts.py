"""Running a policy on robots: stretches of steps to learn from, and whole episodes to judge it by."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedsim.core.arrays import Array, Mask
from fedsim.core.jit import kernel
from fedsim.core.state import PerWorker
from fedsim.problems.rl.agent import Agent
from fedsim.problems.rl.robots import Robots
from fedsim.problems.rl.statistics import Statistics

_SEEDS = 2**63
_NOISE_STEPS = 64
"""Episodes draw their noise so many steps at a time."""


@dataclass
class Episodes:
    age: PerWorker
    """The steps that each robot's episode has lasted; 0 if it is yet to start."""
    last_length: PerWorker

    def length(self) -> Array:
        """Each worker's mean episode length: a robot's last episode counts until the present one outlasts it."""
        return np.maximum(self.age, self.last_length).mean(axis=1)  # type: ignore[no-any-return]


class Rollout(NamedTuple):
    """Each field is (workers, steps, robots, …)."""

    observations: Array
    """As the robots gave them, with one more step for those after the last action."""
    deviations: Array
    actions: Array
    signals: Array
    terminated: Mask
    ended: Mask


@dataclass(frozen=True)
class Policy:
    agent: Agent
    x: Array
    statistics: Statistics

    def _deviations(self, streams: list[np.random.Generator], steps: int, robots: int) -> Array:
        return np.stack([rng.standard_normal((steps, robots, self.agent.actions), np.float32) for rng in streams])

    def _act(self, observations: Array, deviations: Array) -> Array:
        actions = self.agent.mean_actions(self.x, self.statistics.normalise(observations))
        actions += np.exp(self.agent.log_noise(self.x)) * deviations
        return actions

    def unroll(
        self, robots: Robots, episodes: Episodes, steps: int, horizon: int, streams: list[np.random.Generator]
    ) -> Rollout:
        """Go on with the robots' episodes for some steps, and start new ones as they end."""
        workers, count = episodes.age.shape
        deviations = self._deviations(streams, steps, count)
        seeds = np.stack([rng.integers(_SEEDS, size=(steps + 1, count)) for rng in streams], axis=1)
        observations = np.empty((workers, steps + 1, count, self.agent.observations))
        actions, signals = np.empty_like(deviations), np.empty((workers, steps, count, 2))
        terminated, ended = np.empty((2, workers, steps, count), bool)
        everyone, starting = np.ones((workers, count), bool), episodes.last_length + episodes.age == 0
        for step in range(steps + 1):
            if starting.any():
                robots.reset(starting, seeds[step][starting])
                episodes.last_length[starting] = episodes.age[starting]
                episodes.age[starting] = 0
            observations[:, step] = robots.observe()
            if step == steps:
                break
            actions[:, step] = self._act(observations[:, step], deviations[:, step])
            signals[:, step], terminated[:, step], truncated = robots.step(actions[:, step], everyone)
            episodes.age += 1
            starting = ended[:, step] = terminated[:, step] | truncated | (episodes.age >= horizon)
        return Rollout(observations, deviations, actions, signals, terminated, ended)

    def play(
        self,
        robots: Robots,
        count: int,
        horizon: int,
        streams: list[np.random.Generator],
        sampled: bool,
        watch: Callable[[int], None] = lambda step: None,
    ) -> tuple[Array, Array]:
        """One episode on each robot: its return and cost, side by side, and its length."""
        going = np.ones((len(streams), count), bool)
        robots.reset(going, np.concatenate([rng.integers(_SEEDS, size=count) for rng in streams]))
        totals, lengths = np.zeros((*going.shape, 2)), np.zeros(going.shape, np.int64)
        for step in range(horizon):
            watch(step)
            if step % _NOISE_STEPS == 0:
                deviations = self._deviations(streams, _NOISE_STEPS, count) * sampled
            actions = self._act(robots.observe(), deviations[:, step % _NOISE_STEPS])
            signals, terminated, truncated = robots.step(actions, going)
            totals += signals
            lengths += going
            going &= ~(terminated | truncated)
            if not going.any():
                break
        return totals, lengths


@kernel
def advantages(signals: Array, values: Array, terminated: Mask, ended: Mask, discounts: Array, trace: float) -> Array:
    """Generalised advantage estimates (Schulman et al., 2016). `values` has one more step than the rest.

    Where a time limit ends an episode, the value of its last state stands in for that of the next.
    """
    result = np.empty(signals.shape)
    workers, steps, robots, kinds = signals.shape
    for worker in range(workers):
        for step in range(steps - 1, -1, -1):
            for robot in range(robots):
                for kind in range(kinds):
                    value = values[worker, step, robot, kind]
                    ahead = values[worker, step + 1, robot, kind] + 0.0
                    if ended[worker, step, robot]:
                        ahead = 0.0 if terminated[worker, step, robot] else value
                    elif step + 1 < steps:
                        ahead += trace * result[worker, step + 1, robot, kind]
                    signal = signals[worker, step, robot, kind]
                    result[worker, step, robot, kind] = signal + discounts[kind] * ahead - value
    return result
