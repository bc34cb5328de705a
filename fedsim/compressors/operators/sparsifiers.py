"""Compressors that keep k entries: which entries × how their values are coded."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fedsim.compressors.base import Compressor, Contraction, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.kernels.masks import dealt_hands, random_masks
from fedsim.compressors.operators.floats import Float32
from fedsim.core.arrays import Array
from fedsim.core.components import Count, Fraction
from fedsim.core.errors import InputError, located
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.frames import Reader, Writer


class Fit(NamedTuple):
    """What a sparsifier needs for every message on `space`."""

    space: Space | None
    kept: Space
    gain: float


@dataclass(frozen=True, kw_only=True)
class Sparsifier(Compressor):
    values: Compressor = Float32()  # noqa: RUF009
    _latest = Fit(None, Space(0), 1.0)

    def check(self, space: Space) -> None:
        super().check(space)
        with located("values"):
            if self.values.sparse:
                raise InputError(f"use a dense compressor, such as float32, sign or natural, not {self.values}")
            self.values.check(self.kept(space))

    @property
    def sparse(self) -> bool:
        return True

    @property
    def independent(self) -> bool:
        return self.values.independent

    def kept(self, space: Space) -> Space:
        """The space of the kept values."""
        return Space(self.entries(space), space.dtype, space.workers)

    def gain(self, space: Space) -> float:
        """What the kept values are multiplied by."""
        return 1.0

    def fit(self, space: Space) -> Fit:
        # Remembered by identity, since hashing a space takes as long as coding a short message's values.
        if (fit := self._latest).space is not space:
            object.__setattr__(self, "_latest", fit := Fit(space, self.kept(space), self.gain(space)))
        return fit

    def start(self, space: Space, senders: int) -> object:
        return self.values.start(self.kept(space), senders)

    def max_bits(self, space: Space) -> int:
        return self.values.max_bits(self.kept(space))

    def nominal_bits(self, space: Space) -> float:
        return self.values.nominal_bits(self.kept(space))


@dataclass(frozen=True, kw_only=True)
class Counted(Compressor):
    """Keeps `k` entries, or the share `ratio` of them."""

    k: Count | None = None
    ratio: Fraction | None = None
    needs_count: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if (self.k and self.ratio) or (self.needs_count and not (self.k or self.ratio)):
            raise InputError("give either k or ratio, as in (k=30) or (ratio=0.1)")

    def check(self, space: Space) -> None:
        if self.entries(space) > space.size:
            raise InputError(f"k = {self.k} is more than the dimension, {space.size}")

    @property
    def sparse(self) -> bool:
        return True

    def count_of(self, size: int) -> int:
        return self.k or max(1, round((self.ratio or 1) * size))

    def entries(self, space: Space) -> int:
        return self.count_of(space.size)


class Drawn(Sparsifier):
    """Keeps each entry with probability 1/`spread`. Unbiased values are multiplied by it; biased ones are not."""

    @abstractmethod
    def spread(self, space: Space) -> float: ...

    @abstractmethod
    def mask_omega_mean(self, space: Space) -> float:
        """`omega_mean` with exact values."""

    def gain(self, space: Space) -> float:
        return 1.0 if self.values.omega(self.kept(space)) is None else self.spread(space)

    def omega(self, space: Space) -> float | None:
        omega = self.values.omega(self.kept(space))
        return None if omega is None else self.spread(space) * (1 + omega) - 1

    def omega_mean(self, space: Space) -> float | None:
        omega = self.values.omega_mean(self.kept(space))
        return None if omega is None else self.mask_omega_mean(space) + self.spread(space) * omega

    def delta(self, space: Space) -> float | None:
        delta = self.values.delta(self.kept(space))
        return None if delta is None or self.omega(space) is not None else delta / self.spread(space)

    def contraction(self, space: Space) -> Contraction:
        if self.omega(space) is not None:
            return super().contraction(space)
        divisor, delta = self.values.contraction(self.kept(space))
        return Contraction(divisor, delta / self.spread(space))


@dataclass(frozen=True, kw_only=True)
class RandK(Drawn, Counted):
    """k entries drawn without replacement, times d/k. Both ends draw them, so no index is sent. ω = d/k − 1."""

    shared: bool = False

    @property
    def independent(self) -> bool:
        return not self.shared and self.values.independent

    def spread(self, space: Space) -> float:
        return space.size / self.entries(space)

    def mask_omega_mean(self, space: Space) -> float:
        return (self.spread(space) - 1) / (1 if self.shared else space.workers)

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        _, kept, gain = self.fit(space)
        indices, values = random_masks(draws, space.size, kept.size, self.shared, rows)
        entries = self.values.write(values, out, kept, draws, memory)
        entries.indices = indices
        entries.scale *= gain
        return entries

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        _, kept, gain = self.fit(space)
        entries = self.values.read(source, kept, draws)
        entries.indices, _ = random_masks(draws, space.size, kept.size, self.shared)
        entries.scale *= gain
        return entries


@dataclass(frozen=True, kw_only=True)
class PermK(Drawn):
    """The entries are shuffled and dealt among the n workers, times n (Szlendak et al., 2022). ω = n − 1.

    With more workers than entries, the pack holds c = ⌊n/d⌋ copies of each, and n/c takes the place of n. Blanks fill
    it to a multiple of n. Either way, workers who all hold x send exactly x on average.
    """

    broadcasts = False

    @property
    def independent(self) -> bool:
        return False

    def copies(self, space: Space) -> int:
        return max(1, space.workers // space.size)

    def entries(self, space: Space) -> int:
        return -(-space.size // space.workers)

    def spread(self, space: Space) -> float:
        return space.workers / self.copies(space)

    def mask_omega_mean(self, space: Space) -> float:
        return (self.spread(space) - 1) / max(1, space.workers - 1)

    def _deal(self, space: Space, draws: Draws) -> tuple[Array, Array]:
        """Each worker's positions, and which of them are blanks."""
        cards = dealt_hands(draws, space.workers, self.entries(space))
        blanks = cards >= self.copies(space) * space.size
        cards %= space.size
        return cards, blanks

    def _placed(self, entries: Entries, indices: Array, blanks: Array, space: Space) -> Entries:
        entries.values[blanks] = 0
        return Entries(entries.values, indices, entries.scale * self.fit(space).gain)

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        indices, blanks = self._deal(space, draws)
        values = rows[np.arange(len(rows))[:, None], indices]
        values[blanks] = 0
        entries = self.values.write(values, out, self.fit(space).kept, draws, memory)
        return self._placed(entries, indices, blanks, space) if out.decodes else entries

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        return self._placed(self.values.read(source, self.fit(space).kept, draws), *self._deal(space, draws), space)
