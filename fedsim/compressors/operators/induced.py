"""An unbiased compressor made from a biased one."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.core.arrays import Array
from fedsim.core.errors import InputError, located
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.frames import Reader, Writer


@cache
def _divisor(compressor: Compressor, space: Space) -> float:
    return compressor.contraction(space).divisor


@dataclass(frozen=True)
class Induced(Compressor):
    """C(x) + Q(x − C(x)), with both parts sent (Horváth and Richtárik, 2021). ω is Q's times 1 − δ."""

    biased: Compressor
    unbiased: Compressor

    def check(self, space: Space) -> None:
        with located("biased"):
            self.biased.check(space)
        with located("unbiased"):
            self.unbiased.check(space)
            if self.unbiased.omega(space) is None:
                raise InputError(f"{self.unbiased} is biased. Use one such as rand_k or natural.")

    @property
    def sparse(self) -> bool:
        return self.biased.sparse and self.unbiased.sparse

    @property
    def independent(self) -> bool:
        return self.unbiased.independent

    @property
    def deterministic(self) -> bool:
        return self.biased.deterministic and self.unbiased.deterministic

    @property
    def keeps_non_finite(self) -> bool:
        return self.biased.keeps_non_finite

    def _on_residual(self, omega: float | None, space: Space) -> float | None:
        return None if omega is None else omega * (1 - self.biased.contraction(space).delta)

    def omega(self, space: Space) -> float | None:
        return self._on_residual(self.unbiased.omega(space), space)

    def omega_mean(self, space: Space) -> float | None:
        return self._on_residual(self.unbiased.omega_mean(space), space)

    def start(self, space: Space, senders: int) -> object:
        states = {"biased": self.biased.start(space, senders), "unbiased": self.unbiased.start(space, senders)}
        return {part: state for part, state in states.items() if state is not None} or None

    def entries(self, space: Space) -> int:
        return self.biased.entries(space) + self.unbiased.entries(space) if self.sparse else space.size

    def max_bits(self, space: Space) -> int:
        return self.biased.max_bits(space) + self.unbiased.max_bits(space)

    def nominal_bits(self, space: Space) -> float:
        return self.biased.nominal_bits(space) + self.unbiased.nominal_bits(space)

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        memories = {part: Memory(state, memory.rows) for part, state in memory.state.items()} if memory else {}
        decodes, out.decodes = out.decodes, True
        first = self.biased.write(rows, out, space, draws.child(0), memories.get("biased"))
        first.scale /= _divisor(self.biased, space)
        out.decodes = decodes
        residual = first.dense(space.size)
        residual = np.subtract(rows, residual, out=None if residual is first.values and decodes else residual)
        second = self.unbiased.write(residual, out, space, draws.child(1), memories.get("unbiased"))
        return first.plus(second, space.size) if decodes else first

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        first = self.biased.read(source, space, draws.child(0))
        first.scale /= _divisor(self.biased, space)
        return first.plus(self.unbiased.read(source, space, draws.child(1)), space.size)
