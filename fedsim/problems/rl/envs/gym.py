"""A user's Gymnasium environment as a fleet."""

import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.problems.extras import require, users_function
from fedsim.problems.rl.fleet import Fleet
from fedsim.problems.rl.robots import Robots


@dataclass(frozen=True, kw_only=True)
class GymFleet(Fleet):
    """Any Gymnasium environment. With a `budget`, each step must report its cost as info["cost"]."""

    environment: str
    """A registered id, or "file.py:name" of a function or class that makes one environment.

    It is given those of `worker`, `rng` and `render_mode` that it names. `rng` starts alike for a worker's copies.
    """

    def _make(self, worker: int, pictured: bool = False) -> Any:
        require("rl", "gymnasium")
        import gymnasium

        mode = {"render_mode": "rgb_array"} if pictured else {}
        if ".py:" not in self.environment:
            try:
                return gymnasium.make(self.environment, **mode)
            except (gymnasium.error.Error, ModuleNotFoundError) as error:
                raise InputError(f"environment: {error}") from None
        maker = users_function(self.environment)
        offered = {"worker": worker, "rng": self.stream(worker), **mode}
        made = maker(**{key: value for key, value in offered.items() if key in inspect.signature(maker).parameters})
        if not isinstance(made, gymnasium.Env):
            raise InputError(f"{self.environment} gave a {type(made).__name__}, not a gymnasium.Env")
        return made

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        first, second = self._make(0), self._make(0)
        from fedsim.problems.rl.envs.gym_robots import inspected

        return inspected(first, second, self.budget is not None)

    def sizes(self) -> tuple[int, int]:
        return self._sizes

    def build(self, workers: Array, copies: int, pictured: bool = False) -> Robots:
        environments = [[self._make(worker, pictured) for _ in range(copies)] for worker in workers.tolist()]
        from fedsim.problems.rl.envs.gym_robots import GymRobots

        return GymRobots(environments, self.horizon, self.budget is not None)
