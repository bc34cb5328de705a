"""Swinging up a pole from a cart that should stay near the middle of its rail."""

import math
from dataclasses import dataclass

import numpy as np

from fedsim.core.arrays import Array, Mask
from fedsim.core.components import Count, NonNegative, Positive
from fedsim.core.jit import kernel
from fedsim.core.state import PerWorker
from fedsim.problems.neural.network import Width
from fedsim.problems.rl.fleet import Fleet
from fedsim.problems.rl.ppo import Discount, Trace
from fedsim.problems.rl.robots import Robots, Step, jitter

CART_MASS = 1.0
HALF_POLE = 0.5
GRAVITY = 9.81
RAIL = 1.8
SAFE_DISTANCE = 0.5
STEP_SECONDS = 0.04
_SUBSTEPS = 4


@dataclass(frozen=True, kw_only=True)
class CartPole(Fleet):
    """Cart-pole swing-up. A step earns at most 1, and costs 1 if the cart ends it 0.5 m or more off centre."""

    default_step = 6e-3
    step_nanoseconds = 500

    budget: NonNegative = 12.5
    horizon: Count = 125
    unroll: Count = 125
    discount: Discount = 0.97
    gae_lambda: Trace = 0.9
    entropy: NonNegative = 0.01
    episodes: Count = 32
    width: Width = 32
    noise: Positive = 0.6

    def sizes(self) -> tuple[int, int]:
        return 5, 1

    def build(self, workers: Array, copies: int, pictured: bool = False) -> Robots:
        pole_masses, gears = np.array([self.stream(worker).uniform([0.1, 15], [1.1, 30]) for worker in workers]).T
        return Carts(pole_masses.copy(), gears.copy(), copies)


@dataclass
class CartState:
    motion: PerWorker
    """The cart's position, the pole's angle from upright, and the rates of both."""


class Carts(Robots):
    state: CartState
    step_seconds = STEP_SECONDS

    def __init__(self, pole_masses: Array, gears: Array, copies: int) -> None:
        self.pole_masses, self.gears = pole_masses, gears
        self.state = CartState(np.zeros((gears.size, copies, 4)))
        self._nobody = np.zeros((gears.size, copies), bool)

    def reset(self, where: Mask, seeds: Array) -> None:
        self.state.motion[where] = jitter(seeds, 4, 0.02) + np.array([0, math.pi, 0, 0])

    def observe(self) -> Array:
        return _observe(self.state.motion)

    def step(self, actions: Array, where: Mask) -> Step:
        pushes = actions[..., 0].astype(float)
        return Step(_step(self.state.motion, pushes, where, self.pole_masses, self.gears), self._nobody)

    def picture(self) -> Array:
        from PIL import Image, ImageDraw

        position, angle = self.state.motion[0, 0, :2]
        width, height, metre = 1280, 720, 290
        image = Image.new("RGB", (width, height), "white")
        draw = ImageDraw.Draw(image)

        def at(right: float, up: float) -> tuple[float, float]:
            return width / 2 + metre * right, height / 2 - metre * up

        draw.rectangle([at(-SAFE_DISTANCE, 1.2), at(SAFE_DISTANCE, -1.2)], "#e3f2e6")
        draw.line([at(-RAIL, 0), at(RAIL, 0)], "#888888", 6)
        colour = "#1f5fa8" if abs(position) < SAFE_DISTANCE else "#d1352b"
        draw.rounded_rectangle([at(position - 0.16, 0.08), at(position + 0.16, -0.08)], 10, colour)
        tip = at(position + 2 * HALF_POLE * math.sin(angle), 2 * HALF_POLE * math.cos(angle))
        draw.line([at(position, 0), tip], "#b9772e", 16)
        draw.circle(at(position, 0), 10, "#222222")
        return np.asarray(image.reduce(2))


@kernel
def _observe(motion: Array) -> Array:
    observations = np.empty((motion.shape[0], motion.shape[1], 5))
    for worker in range(motion.shape[0]):
        for copy in range(motion.shape[1]):
            own, seen = motion[worker, copy], observations[worker, copy]
            seen[0], seen[1], seen[2], seen[3], seen[4] = own[0], math.cos(own[1]), math.sin(own[1]), own[2], own[3]
    return observations


@kernel
def _step(motion: Array, pushes: Array, where: Mask, pole_masses: Array, gears: Array) -> Array:
    """A uniform rod on a frictionless cart, by semi-implicit Euler. The reward is shaped as in dm_control."""
    signals = np.zeros((motion.shape[0], motion.shape[1], 2))
    tick = STEP_SECONDS / _SUBSTEPS
    for worker in range(motion.shape[0]):
        mass = CART_MASS + pole_masses[worker]
        lever = pole_masses[worker] * HALF_POLE / mass
        for copy in range(motion.shape[1]):
            if not where[worker, copy]:
                continue
            own = motion[worker, copy]
            position, angle, speed, spin = own[0], own[1], own[2], own[3]
            push = min(max(pushes[worker, copy], -1.0), 1.0)
            for _ in range(_SUBSTEPS):
                sin, cos = math.sin(angle), math.cos(angle)
                drive = gears[worker] * push / mass + lever * spin * spin * sin
                turn = (GRAVITY * sin - cos * drive) / (4 / 3 * HALF_POLE - lever * cos * cos)
                speed += tick * (drive - lever * turn * cos)
                spin += tick * turn
                position += tick * speed
                angle += tick * spin
                if abs(position) > RAIL:
                    # The rail's end stops the cart dead, and the pole swings on.
                    spin += cos * speed / (4 / 3 * HALF_POLE)
                    position, speed = math.copysign(RAIL, position), 0.0
            own[0], own[1], own[2], own[3] = position, angle, speed, spin
            upright = (1 + math.cos(angle)) / 2
            centred = (1 + 0.1 ** ((position / 2) ** 2)) / 2
            calm = (1 + 0.1 ** ((spin / 5) ** 2)) / 2
            signals[worker, copy, 0] = upright * centred * calm * (1 - push * push / 5)
            signals[worker, copy, 1] = abs(position) >= SAFE_DISTANCE
    return signals
