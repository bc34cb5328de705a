"""A compressor for each of a model's arrays."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.operators.floats import Float32
from fedsim.core.arrays import Array
from fedsim.core.errors import located
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.indices import INDEX


class Layer(NamedTuple):
    option: str
    compressor: Compressor
    space: Space
    columns: slice
    """Its place in the vector."""


@lru_cache(64)
def _layers(matrices: Compressor, others: Compressor, space: Space) -> list[Layer]:
    shapes = [shape for shape in space.shapes if math.prod(shape)]
    is_matrix = [math.prod(shape) not in (1, *shape) for shape in shapes]
    if not any(is_matrix):
        return [Layer("matrices", matrices, space, slice(0, space.size))]
    layers, start = [], 0
    for shape, matrix in zip(shapes, is_matrix, strict=True):
        own = Space(math.prod(shape), space.dtype, space.workers, (shape,))
        option, compressor = ("matrices", matrices) if matrix else ("others", others)
        layers.append(Layer(option, compressor, own, slice(start, start + own.size)))
        start += own.size
    return layers


@lru_cache(64)
def _divisors(compressor: "PerLayer", space: Space) -> list[float]:
    """If one array's compressor is biased, all take their contractive form."""
    unbiased = compressor.omega(space) is not None
    return [1.0 if unbiased else layer.compressor.contraction(layer.space).divisor for layer in compressor.on(space)]


def _largest(constants: list[float | None]) -> float | None:
    known = [constant for constant in constants if constant is not None]
    return max(known) if len(known) == len(constants) else None


@dataclass(frozen=True)
class PerLayer(Compressor):
    """`matrices` on each array with two sides longer than 1, and `others` on each of the rest, such as biases.

    ω is the largest of the arrays', and δ the least. A model without a matrix goes to `matrices` whole.
    """

    matrices: Compressor
    others: Compressor = Float32()  # noqa: RUF009

    def on(self, space: Space) -> list[Layer]:
        return _layers(self.matrices, self.others, space)

    def check(self, space: Space) -> None:
        for layer in self.on(space):
            shape = " × ".join(map(str, layer.space.shapes[0] if len(layer.space.shapes) == 1 else [space.size]))
            with located(f"{layer.option}, on an array of {shape or 1}"):
                layer.compressor.check(layer.space)

    @property
    def sparse(self) -> bool:
        return self.matrices.sparse

    @property
    def independent(self) -> bool:
        return self.matrices.independent and self.others.independent

    @property
    def deterministic(self) -> bool:
        return self.matrices.deterministic and self.others.deterministic

    @property
    def keeps_non_finite(self) -> bool:
        return self.matrices.keeps_non_finite and self.others.keeps_non_finite

    def omega(self, space: Space) -> float | None:
        return _largest([layer.compressor.omega(layer.space) for layer in self.on(space)])

    def omega_mean(self, space: Space) -> float | None:
        return _largest([layer.compressor.omega_mean(layer.space) for layer in self.on(space)])

    def delta(self, space: Space) -> float | None:
        contractions = [layer.compressor.contraction(layer.space) for layer in self.on(space)]
        if self.omega(space) is not None and any(divisor != 1 for divisor, _ in contractions):
            return None
        return min(delta for _, delta in contractions)

    def start(self, space: Space, senders: int) -> object:
        states = [layer.compressor.start(layer.space, senders) for layer in self.on(space)]
        return {str(number): state for number, state in enumerate(states) if state is not None} or None

    def entries(self, space: Space) -> int:
        return sum(layer.compressor.entries(layer.space) for layer in self.on(space)) if self.sparse else space.size

    def max_bits(self, space: Space) -> int:
        return sum(layer.compressor.max_bits(layer.space) for layer in self.on(space))

    def nominal_bits(self, space: Space) -> float:
        return sum(layer.compressor.nominal_bits(layer.space) for layer in self.on(space))

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        memories = {part: Memory(state, memory.rows) for part, state in memory.state.items()} if memory else {}
        parts = (
            layer.compressor.write(
                np.ascontiguousarray(rows[:, layer.columns]),
                out,
                layer.space,
                draws.child(number),
                memories.get(str(number)),
            )
            for number, layer in enumerate(self.on(space))
        )
        if out.decodes:
            return self._joined(parts, len(rows), space)
        for _ in parts:
            pass
        return Entries(rows)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        layers = enumerate(self.on(space))
        parts = (layer.compressor.read(source, layer.space, draws.child(number)) for number, layer in layers)
        return self._joined(parts, len(source.spans), space)

    def _joined(self, parts: Iterator[Entries], count: int, space: Space) -> Entries:
        """The arrays' entries side by side. They come one at a time, so that no second copy of all is held."""
        values = np.empty((count, self.entries(space)), space.dtype)
        indices, at = np.empty(values.shape, INDEX) if self.sparse else None, 0
        for part, layer, divisor in zip(parts, self.on(space), _divisors(self, space), strict=True):
            part.scale /= divisor
            if indices is None:
                values[:, layer.columns] = part.dense(layer.space.size)
                continue
            slots = slice(at, at + part.values.shape[1])
            np.multiply(part.values, float(part.scale), out=values[:, slots])
            indices[:, slots] = np.arange(layer.space.size, dtype=INDEX) if part.indices is None else part.indices
            indices[:, slots] += layer.columns.start
            at = slots.stop
        return Entries(values, indices)
