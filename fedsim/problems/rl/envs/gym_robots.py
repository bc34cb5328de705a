"""Gymnasium environments as robots. Their insides cannot be stored, so a resumed run replays each episode so far."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import DependencyNotInstalled

from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError
from fedsim.core.state import PerWorker
from fedsim.problems.rl.robots import Robots, Step

_TRIAL_STEPS = 20
_STEP = "It must give observation, reward, terminated, truncated and info, perhaps with the cost after the reward."
_NOT_REPEATABLE = (
    "the environment does not repeat an episode given the same seed and actions, so its runs could be neither "
    "reproduced nor resumed. Call super().reset(seed=seed), draw from self.np_random, and reset all state."
)


def _action_size(space: Any) -> int:
    if not isinstance(space, spaces.Box | spaces.Discrete):
        raise InputError(f"the environment's actions must be a Box or Discrete, not {space}")
    return int(spaces.flatdim(space))


def _action(space: Any, values: Array) -> Any:
    """±1 are a Box's bounds, where it has both. Of Discrete actions, that with the largest value is taken."""
    if isinstance(space, spaces.Discrete):
        return int(space.start + values.argmax())
    values, bounded = values.reshape(space.shape), space.bounded_below & space.bounded_above
    # Halved, since high − low can overflow.
    low, high = np.where(bounded, space.low / 2, -0.5), np.where(bounded, space.high / 2, 0.5)
    with np.errstate(over="ignore"):
        action = np.clip(2 * (low + (values + 1) / 2 * (high - low)), space.low, space.high)
    return (action if space.dtype.kind == "f" else action.round()).astype(space.dtype)


@dataclass
class Replay:
    seeds: PerWorker
    actions: PerWorker
    steps: PerWorker
    """How many of `actions` the episode has taken; −1 before the first episode."""
    observations: PerWorker


class GymRobots(Robots):
    state: Replay

    def __init__(self, environments: list[list[Any]], horizon: int, needs_cost: bool) -> None:
        self.environments, self.needs_cost = environments, needs_cost
        first, shape = environments[0][0], (len(environments), len(environments[0]))
        self._action_spaces = [copies[0].action_space for copies in environments]
        self._observation_spaces = [copies[0].observation_space for copies in environments]
        if not first.observation_space.is_np_flattenable:
            raise InputError(f"the environment's observations, {first.observation_space}, have no fixed size")
        self.state = Replay(
            seeds=np.zeros(shape, np.int64),
            actions=np.zeros((*shape, horizon, _action_size(first.action_space)), np.float32),
            steps=np.full(shape, -1),
            observations=np.zeros((*shape, spaces.flatdim(first.observation_space))),
        )
        self._live = self.state.actions

    def _see(self, worker: int, copy: int, observation: Any) -> None:
        self.state.observations[worker, copy] = spaces.flatten(self._observation_spaces[worker], observation)

    def _start(self, worker: int, copy: int) -> None:
        self._see(worker, copy, self.environments[worker][copy].reset(seed=int(self.state.seeds[worker, copy]))[0])

    def _advance(self, worker: int, copy: int, values: Array) -> list[float]:
        action = _action(self._action_spaces[worker], values)
        outcome = self.environments[worker][copy].step(action)
        if len(outcome) not in (5, 6):
            raise InputError(f"the environment's step gave {len(outcome)} values. {_STEP}")
        observation, reward, *cost, terminated, truncated, info = outcome
        info = {"cost": cost[0]} if cost else info
        self._see(worker, copy, observation)
        if self.needs_cost and "cost" not in info:
            raise InputError('the problem has a budget, so every step of the environment must report info["cost"]')
        signals = (reward, info.get("cost", 0.0), terminated, truncated)
        try:
            return [
                signal if isinstance(signal, int | float) else np.asarray(signal, float).item() for signal in signals
            ]
        except (TypeError, ValueError):
            raise InputError(
                f"the environment's reward, cost and two flags must be one number each: {signals}"
            ) from None

    def _catch_up(self) -> None:
        """Replay the episodes if a checkpoint has replaced the state."""
        s = self.state
        if self._live is s.actions:
            return
        self._live, stored = s.actions, s.observations.copy()
        for worker, copy in np.argwhere(s.steps >= 0):
            self._start(worker, copy)
            for values in s.actions[worker, copy, : s.steps[worker, copy]]:
                self._advance(worker, copy, values)
        if not np.allclose(stored, s.observations, rtol=1e-4, atol=1e-6):
            raise InputError(_NOT_REPEATABLE)

    def reset(self, where: Mask, seeds: Array) -> None:
        self._catch_up()
        # Many simulators take no larger seed.
        self.state.seeds[where], self.state.steps[where] = seeds % 2**31, 0
        for worker, copy in np.argwhere(where):
            self._start(worker, copy)

    def observe(self) -> Array:
        return self.state.observations

    def step(self, actions: Array, where: Mask) -> Step:
        self._catch_up()
        s, outcomes = self.state, np.zeros((*where.shape, 4))
        s.actions[where, s.steps[where]] = actions[where]
        s.steps += where
        for worker, copy in np.argwhere(where).tolist():
            outcomes[worker, copy] = self._advance(worker, copy, actions[worker, copy])
        if not (np.isfinite(outcomes).all() and np.isfinite(s.observations).all()) and np.isfinite(actions).all():
            raise InputError("the environment gave an observation, reward or cost that is NaN or infinite")
        return Step(outcomes[..., :2], outcomes[..., 2] != 0, outcomes[..., 3] != 0)

    def picture(self) -> Array:
        environment = self.environments[0][0]
        if environment.render_mode != "rgb_array":
            raise InputError('the environment cannot be drawn: its maker must take and pass on render_mode="rgb_array"')
        try:
            return np.asarray(environment.render())
        except DependencyNotInstalled as error:
            raise InputError(f"the environment cannot be drawn: {error}") from None

    @property
    def step_seconds(self) -> float:
        return 1 / float(self.environments[0][0].metadata.get("render_fps", 30))

    def close(self) -> None:
        for copies in self.environments:
            for environment in copies:
                environment.close()


def inspected(first: Any, second: Any, needs_cost: bool) -> tuple[int, int]:
    """The sizes of an observation and an action, once two copies of an environment have been seen to agree.

    The first has an episode behind it, as it would in a run that was never resumed.
    """
    robots, rng = GymRobots([[first, second]], _TRIAL_STEPS, needs_cost), np.random.default_rng(0)
    size = robots.state.actions.shape[-1]
    for seed, where in enumerate(np.array([[[True, False]], [[True, True]]])):
        robots.reset(where, np.full(where.sum(), seed))
        for values in rng.uniform(-1, 1, (_TRIAL_STEPS, size)).astype(np.float32):
            step = robots.step(np.tile(values, (1, 2, 1)), where)
            if where.all() and not all(np.array_equal(*pair[0]) for pair in (robots.observe(), step.signals)):
                raise InputError(_NOT_REPEATABLE)
            if np.any(step.terminated | step.truncated):
                break
    robots.close()
    return robots.observe().shape[-1], size
