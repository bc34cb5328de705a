"""Gymnasium's Humanoid on MuJoCo, which should run without straining its joints."""

from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from fedsim.core.arrays import Array
from fedsim.core.components import FORMERLY, Count, NonNegative
from fedsim.problems.extras import require
from fedsim.problems.neural.network import Activation, Width
from fedsim.problems.rl.envs import humanoid_senses
from fedsim.problems.rl.fleet import Fleet
from fedsim.problems.rl.ppo import Discount, Trace
from fedsim.problems.rl.robots import Robots
from fedsim.problems.rl.symmetry import Mirror


@dataclass(frozen=True, kw_only=True)
class Humanoid(Fleet):
    """Run forward on MuJoCo. A step costs 1 if it leaves any joint more than 2.5° outside its range."""

    step_nanoseconds = 20_000

    budget: NonNegative = 100.0
    robots: Count = 16
    unroll: Count = 32
    epochs: Count = 3
    cost_discount: Discount = 0.9
    gae_lambda: Trace = 0.9
    entropy: NonNegative = 0.002
    saturation: NonNegative = field(default=0.1, metadata={FORMERLY: 0.0})
    base_reward: float = field(default=5.0, metadata={FORMERLY: 0.0})
    fall_weight: NonNegative = field(default=5.0, metadata={FORMERLY: 0.0})
    episodes: Count = 2
    width: Width = 96
    activation: Activation = field(default="relu", metadata={FORMERLY: "tanh"})
    symmetric: bool = field(default=True, metadata={FORMERLY: False})
    """The policy and critics treat left and right alike, which halves their parameters."""
    senses_balance: bool = field(default=True, metadata={FORMERLY: False})
    """Observations include where the feet are, whether they touch, and how the centre of mass moves."""
    substeps: Annotated[int, msgspec.Meta(ge=3, le=100)] = 3
    """MuJoCo's steps in the 15 ms between actions."""

    def sizes(self) -> tuple[int, int]:
        require("rl", "mujoco", "gymnasium")
        return humanoid_senses.observation_mirror(self.senses_balance).order.size, 17

    def mirrors(self) -> tuple[Mirror, Mirror] | None:
        mirrors = humanoid_senses.observation_mirror(self.senses_balance), humanoid_senses.ACTION_MIRROR
        return mirrors if self.symmetric else None

    def build(self, workers: Array, copies: int, pictured: bool = False) -> Robots:
        require("rl", "mujoco", "gymnasium")
        from fedsim.problems.rl.envs.humanoid_physics import Humanoids, perturbed_model

        models = [perturbed_model(self.stream(worker), self.substeps, pictured) for worker in workers]
        return Humanoids(models, copies, self.senses_balance)
