"""PowerSGD (Vogels, Karimireddy and Jaggi, 2019): one step of subspace iteration a message, from where the last ended.

P = orthonormal(M·orthonormal(Q));  Q ← MᵀP;  C(M) = P·Qᵀ

Here a sender is on its own. `compressors/joint.py` takes the same steps with P and Q averaged over the workers.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fedsim.compressors.base import Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.operators.low_rank import Block, LowRank, blocks_of
from fedsim.core.arrays import Array
from fedsim.core.jit import kernel
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.floats import write_float32
from fedsim.wire.frames import Writer

_DEPENDENT = 1e-20
"""The share of its energy below which a direction is only the rounding of those before it."""


@kernel
def _orthonormalise(factors: Array, start: int, rank: int, length: int) -> None:
    """Gram and Schmidt, twice. Not LAPACK, whose rounding differs between machines that must agree."""
    basis = np.empty((rank, length))
    for row in range(len(factors)):
        for new in range(rank):
            stored, before, after = factors[row, start + new * length :], 0.0, 0.0
            for i in range(length):
                basis[new, i] = stored[i]
                before += basis[new, i] ** 2
            for turn in range(2 * new):
                old, overlap = turn % new, 0.0
                for i in range(length):
                    overlap += basis[old, i] * basis[new, i]
                for i in range(length):
                    basis[new, i] -= overlap * basis[old, i]
            for i in range(length):
                after += basis[new, i] ** 2
            scale = 0.0 if after <= _DEPENDENT * before else 1 / np.sqrt(after)
            for i in range(length):
                basis[new, i] *= scale
                stored[i] = basis[new, i]


def _matrices(rows: Array, block: Block) -> Array:
    entries = rows[:, block.start : block.stop]
    if missing := block.rows * block.columns - entries.shape[1]:
        entries = np.pad(entries, [(0, 0), (0, missing)])
    return entries.reshape(len(rows), block.rows, block.columns)


def _places(sizes: list[int]) -> list[slice]:
    stops = np.cumsum(sizes).tolist()
    return [slice(stop - size, stop) for size, stop in zip(sizes, stops, strict=True)]


class Factors:
    """The method's steps on all of a model's matrices. Arrays have a row a sender, or one row for all.

    A row of `p` or `q` holds every matrix's Pᵀ or Qᵀ, in float32. A *reduced* vector has Qᵀ in place of each matrix.
    """

    def __init__(self, space: Space, rank: int) -> None:
        self.space, self.rank = space, rank
        self.blocks = blocks_of(space, rank)
        self.reduced_sizes = [rank * block.columns if block.factored else block.floats for block in self.blocks]
        p_sizes = [rank * block.rows * block.factored for block in self.blocks]
        q_sizes = [rank * block.columns * block.factored for block in self.blocks]
        self.p_size, self.q_size = sum(p_sizes), sum(q_sizes)
        self._places = list(zip(self.blocks, *map(_places, (p_sizes, q_sizes, self.reduced_sizes)), strict=True))
        self._factored = [place for place in self._places if place[0].factored]

    def _stack(self, rows: Array, place: slice) -> Array:
        return rows[:, place].reshape(len(rows), self.rank, -1)

    def first_q(self, last: Array, draws: Draws) -> Array:
        """The last Q, made orthonormal. A direction that is zero, as at the start, would stay so, and is drawn anew."""
        q, generators = last.copy(), None
        for block, _, in_q, _ in self._factored:
            directions = self._stack(q, in_q)
            for row, number in zip(*np.nonzero(~directions.any(axis=2)), strict=True):
                generators = generators or draws.generators()
                directions[row, number] = generators[row].standard_normal(block.columns)
            _orthonormalise(q, in_q.start, self.rank, block.columns)
        return q

    def p_of(self, rows: Array, q: Array) -> Array:
        # NumPy calls BLAS once for each matrix of a stack, so the rounding does not depend on the cohort.
        p = np.empty((len(rows), self.p_size), np.float32)
        for block, in_p, in_q, _ in self._factored:
            self._stack(p, in_p)[:] = (_matrices(rows, block) @ self._stack(q, in_q).astype(rows.dtype).mT).mT
        return p

    def orthonormal(self, p: Array) -> Array:
        p = p.astype(np.float32)
        for block, in_p, _, _ in self._factored:
            _orthonormalise(p, in_p.start, self.rank, block.rows)
        return p

    def reduce(self, rows: Array, p: Array) -> Array:
        reduced = np.empty((len(rows), sum(self.reduced_sizes)), rows.dtype)
        for block, in_p, _, own in self._places:
            if block.factored:
                self._stack(reduced, own)[:] = self._stack(p, in_p).astype(rows.dtype) @ _matrices(rows, block)
            else:
                reduced[:, own] = rows[:, block.start : block.stop]
        return reduced

    def keep_q(self, reduced: Array, last: Array) -> None:
        """Put each Q in `last`, unless it is not finite."""
        for _, _, in_q, own in self._factored:
            q = reduced[:, own].astype(np.float32)
            np.copyto(last[:, in_q], q, where=np.isfinite(q).all(axis=1, keepdims=True))

    def joined(self, p: Array, reduced: Array) -> Array:
        """The floats of a `low_rank` message."""
        floats = np.empty((len(reduced), self.p_size + reduced.shape[1]))
        for _, in_p, _, own in self._places:
            floats[:, in_p.start + own.start : in_p.stop + own.start] = p[:, in_p]
            floats[:, in_p.stop + own.start : in_p.stop + own.stop] = reduced[:, own]
        return floats


factors_of = lru_cache(256)(Factors)


@dataclass(frozen=True)
class PowerSGD(LowRank):
    """Its messages are `low_rank`'s, and so is δ. That holds for a first message on average, and for a steady matrix.

    A warm start may miss a matrix that has turned. C is a projection, so the error is never longer than the input.
    """

    deterministic = keeps_non_finite = guaranteed = False

    def start(self, space: Space, senders: int) -> dict[str, Array]:
        return {"q": np.zeros((senders, factors_of(space, self.rank).q_size), np.float32)}

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        state, own = memory or Memory(self.start(space, len(rows)), np.arange(len(rows)))
        factors, last = factors_of(space, self.rank), state["q"][own]
        with np.errstate(all="ignore"):
            p = factors.orthonormal(factors.p_of(rows, factors.first_q(last, draws)))
            reduced = factors.reduce(rows, p)
            factors.keep_q(reduced, last)
        state["q"][own] = last
        rounded = write_float32(out, factors.joined(p, reduced))
        return self.products(rounded, space) if out.decodes else Entries(rounded)
