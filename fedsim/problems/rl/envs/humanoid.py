"""Gymnasium's Humanoid on MuJoCo, which should run without straining its joints."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from fedsim.core.arrays import Array
from fedsim.core.components import Count, NonNegative
from fedsim.problems.neural.extras import require
from fedsim.problems.neural.options import Discount
from fedsim.problems.rl.fleet import Fleet
from fedsim.problems.rl.robots import Robots


@dataclass(frozen=True, kw_only=True)
class Humanoid(Fleet):
    """Run forward on MuJoCo. A step costs 1 if it leaves any joint more than 2.5° outside its range."""

    default_step = 1.2e-3
    step_nanoseconds = 20_000

    budget: NonNegative = 100.0
    robots: Count = 16
    unroll: Count = 32
    epochs: Count = 3
    cost_discount: Discount = 0.9
    entropy: NonNegative = 0.002
    episodes: Count = 2
    substeps: Annotated[int, msgspec.Meta(ge=3, le=100)] = 3
    """MuJoCo's steps in the 15 ms between actions."""

    def sizes(self) -> tuple[int, int]:
        require("rl", "mujoco", "gymnasium")
        return 45, 17

    def build(self, workers: Array, copies: int, pictured: bool = False) -> Robots:
        require("rl", "mujoco", "gymnasium")
        from fedsim.problems.rl.envs.humanoid_physics import Humanoids, perturbed_model

        return Humanoids([perturbed_model(self.stream(worker), self.substeps, pictured) for worker in workers], copies)
