"""PowerSGD as the workers run it together, which is linear: their mean is what one would send of the mean matrix.

1. Q, the last mean made orthonormal, goes down.    2. Each P_i = M_i·Q goes up.
3. P, their mean made orthonormal, goes down.       4. Each Q_i = M_iᵀP goes up, and stands for P·Q_iᵀ.

Each of the four is a message of an ordinary codec. Only whoever takes the means has state.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fedsim.compressors.base import Compressor
from fedsim.compressors.channels import Channels
from fedsim.compressors.codec import Codec
from fedsim.compressors.operators.floats import Float32
from fedsim.compressors.operators.per_layer import Layer, PerLayer
from fedsim.compressors.operators.power_sgd import PowerSGD, factors_of
from fedsim.core.arrays import Array
from fedsim.core.randomness import SHARED, Draws, Purpose
from fedsim.core.space import Space

_ALL = np.array([SHARED])


@lru_cache(64)
def _reduced_layers(compressor: PerLayer, space: Space) -> list[Layer]:
    layers, start = [], 0
    for shape in space.shapes:
        option = "matrices" if len(shape) == 2 else "others"
        own = Space(shape[-1], space.dtype, space.workers, (shape,))
        layers.append(Layer(option, getattr(compressor, option), own, slice(start, start + own.size)))
        start += own.size
    return layers


@dataclass(frozen=True)
class _Reduced(PerLayer):
    """`per_layer` on a reduced vector, in whose space what is left of a matrix has the shape (1, n)."""

    def on(self, space: Space) -> list[Layer]:
        return _reduced_layers(self, space)

    def omega(self, space: Space) -> None:
        """The whole is biased, so `others` takes its contractive form."""


class Joint:
    """The steps, and the codecs of the messages that follow them."""

    def __init__(self, codec: Codec, power: PowerSGD) -> None:
        self._power, self._space, self._table = power, codec.space, f"{codec.forms[0].name} joint"
        self._factors = factors = factors_of(codec.space, power.rank)
        reduced = replace(codec.space, size=sum(factors.reduced_sizes), shapes=())
        compressor: Compressor = Float32()
        if isinstance(whole := codec.forms[0].compressor, PerLayer):
            layers = zip(whole.on(codec.space), factors.reduced_sizes, strict=True)
            shapes = tuple((1, size) if layer.option == "matrices" else (size,) for layer, size in layers)
            compressor, reduced = _Reduced(Float32(), whole.others), replace(reduced, shapes=shapes)
        p, q = (replace(reduced, size=size, shapes=()) for size in (factors.p_size, factors.q_size))
        self.q_down = Codec(Float32(), q, name=f"{codec.name}_factors")
        self.p_up = Codec(Float32(), p, name=codec.name)
        self.p_down = Codec(Float32(), p, name=f"{codec.name}_factors")
        self.reduced_up = Codec(compressor, reduced, name=codec.name, variant=f" {self._table} ")

    def _last_q(self, channels: Channels) -> Array:
        return channels.tables[self._table].load(_ALL, self._power.start(self._space, 1))["q"]

    def first_q(self, channels: Channels, seed: int, round: int) -> Array:
        return self._factors.first_q(self._last_q(channels), Draws(seed, Purpose.UPLINK, round, 0, _ALL))[0]  # type: ignore[no-any-return]

    def p_of(self, rows: Array, q: Array) -> Array:
        return self._factors.p_of(rows, q[None])

    def orthonormal(self, p: Array) -> Array:
        return self._factors.orthonormal(p[None])[0]  # type: ignore[no-any-return]

    def reduce(self, rows: Array, p: Array) -> Array:
        return self._factors.reduce(rows, p[None])

    def keep_q(self, channels: Channels, mean: Array) -> None:
        """From the mean, or the sum, of the reduced vectors."""
        last = self._last_q(channels)
        self._factors.keep_q(mean[None], last)
        channels.tables[self._table].save(_ALL, {"q": last})

    def expand(self, reduced: Array, p: Array) -> Array:
        return self._power.products(self._factors.joined(p[None], reduced), self._space).values


@lru_cache(64)
def joint_of(codec: Codec) -> Joint | None:
    """For `power_sgd`, whole or as `per_layer`'s matrices, if all workers use it and it factors anything."""
    whole = codec.forms[0].compressor
    power = whole.matrices if isinstance(whole, PerLayer) else whole
    if codec.uniform and isinstance(power, PowerSGD) and factors_of(codec.space, power.rank).p_size:
        return Joint(codec, power)
    return None
