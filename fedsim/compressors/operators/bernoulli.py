"""Sending the whole vector, or nothing."""

from dataclasses import dataclass

import numpy as np

from fedsim.compressors.base import Compressor, Contraction, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.operators.floats import Float32
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction
from fedsim.core.errors import located
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.frames import Reader, Writer


@dataclass(frozen=True)
class Bernoulli(Compressor):
    """The vector, unscaled, with probability p, by a coin that both ends toss; else an empty payload. δ = p."""

    p: Fraction
    values: Compressor = Float32()  # noqa: RUF009

    def check(self, space: Space) -> None:
        with located("values"):
            self.values.check(space)

    @property
    def independent(self) -> bool:
        return self.values.independent

    def delta(self, space: Space) -> float | None:
        divisor, delta = self.contraction(space)
        return delta if divisor == 1 else None

    def contraction(self, space: Space) -> Contraction:
        divisor, delta = self.values.contraction(space)
        return Contraction(divisor, self.p * delta)

    def start(self, space: Space, senders: int) -> object:
        return self.values.start(space, senders)

    def max_bits(self, space: Space) -> int:
        return self.values.max_bits(space)

    def nominal_bits(self, space: Space) -> float:
        return self.p * self.values.nominal_bits(space)

    def _toss(self, draws: Draws) -> tuple[Array, Draws]:
        """The rows that are sent, and the draws for their values."""
        heads = np.flatnonzero(draws.child(0).uniform(1) < self.p)
        return heads, draws.child(1).of(draws.workers[heads])

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        heads, draws = self._toss(draws)
        decoded = np.zeros(rows.shape if out.decodes else 0, rows.dtype)
        if heads.size:
            part, chosen = out.part(heads), rows if heads.size == len(rows) else rows[heads]
            sent = self.values.write(chosen, part, space, draws, memory and Memory(memory.state, memory.rows[heads]))
            out.rejoin(heads, part)
            if out.decodes:
                decoded[heads] = sent.dense(space.size)
        return Entries(decoded)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        heads, draws = self._toss(draws)
        decoded = np.zeros((len(source.spans), space.size), space.dtype)
        if heads.size:
            part = source.part(heads)
            decoded[heads] = self.values.read(part, space, draws).dense(space.size)
            source.rejoin(heads, part)
        return Entries(decoded)
