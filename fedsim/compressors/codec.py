"""A compressor fitted to a link: to its vectors, and to the class of operator that the method needs."""

from collections.abc import Iterator
from enum import Enum
from typing import Annotated, Any, TypeAlias

import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.core.arrays import Array
from fedsim.core.errors import InputError, located
from fedsim.core.notation import Call, listed, spell
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.frames import MAX_PAYLOAD_BYTES, Frames, Reader, Writer


class Role(Enum):
    UNBIASED = "unbiased"
    CONTRACTIVE = "contractive"
    EXACT = "exact"
    ANY = "any"
    """The unbiased form where there is one."""


class Form:
    """One compressor in one role."""

    def __init__(self, compressor: Compressor, space: Space, role: Role) -> None:
        with located(str(compressor)):
            compressor.check(space)
        omega, delta = compressor.omega(space), compressor.delta(space)
        if role is Role.EXACT and not compressor.exact:
            raise InputError(f"this message is sent uncompressed, so use float32 or float64, not {compressor}")
        if role is Role.UNBIASED and omega is None:
            raise InputError(
                f"{compressor} is biased, and this method needs an unbiased compressor. Use one such as rand_k, "
                f"or make it unbiased with induced(biased={compressor}, unbiased=rand_k(…))."
            )
        self.divisor = 1.0
        if role is Role.CONTRACTIVE and delta is None:
            if omega is None:
                raise InputError(f"{compressor} declares neither δ nor ω")
            self.divisor = 1 + omega
            omega, delta = 0.0 if omega == 0 else None, 1 / self.divisor
        self.compressor = compressor
        self.space = space
        self.omega = np.nan if omega is None else omega
        self.delta = np.nan if delta is None else delta
        self.entries = compressor.entries(space)
        self.nominal_bits = compressor.nominal_bits(space)
        self.max_bytes = (compressor.max_bits(space) + 7) // 8
        if self.max_bytes > MAX_PAYLOAD_BYTES:
            raise InputError(f"a message of {compressor} could pass msgpack's limit of 4 GiB")

    def encode(self, rows: Array, draws: Draws, memory: Memory | None = None) -> tuple[Array, Entries]:
        """The rows' messages in one buffer, and what they decode to."""
        out = Writer(len(rows), self.max_bytes)
        entries = self.compressor.write(np.ascontiguousarray(rows, self.space.dtype), out, self.space, draws, memory)
        entries.scale /= self.divisor
        entries.index_bits = out.index_bits
        return out.framed(), entries

    def decode(self, source: Reader, draws: Draws) -> Entries:
        entries = self.compressor.read(source, self.space, draws)
        source.finish()
        entries.index_bits = source.index_bits
        entries.scale /= self.divisor
        return entries

    def decode_one(self, message: Array, draws: Draws) -> Array:
        return self.decode(Frames(message, 1).reader(slice(None)), draws).dense(self.space.size)[0]  # type: ignore[no-any-return]


class Codec:
    """What a method holds and hands to a link: a compressor for all workers, or one for each."""

    def __init__(self, description: Any, space: Space, role: Role = Role.ANY) -> None:
        each = listed(description)
        if each and len(each.items or ()) != space.workers:
            raise InputError(f"per_worker needs {space.workers} compressors, one a worker")
        compressors = [Compressor.create(item) for item in (each and each.items) or [description]]
        distinct = {compressor: Form(compressor, space, role) for compressor in dict.fromkeys(compressors)}
        self.space = space
        self.forms = [distinct[compressor] for compressor in compressors]
        self.uniform = len(distinct) == 1
        self.exact = all(compressor.exact for compressor in distinct)
        self.omegas = np.broadcast_to([form.omega for form in self.forms], space.workers)
        self.deltas = np.broadcast_to([form.delta for form in self.forms], space.workers)
        self.omega = float(self.omegas.max())
        """The largest ω of any worker; NaN if one is biased."""
        self.delta = float(self.deltas.min())
        """The smallest δ of any worker; NaN if one is not contractive."""

    def stretches(self, workers: Array, max_entries: int) -> Iterator[tuple[slice, Form]]:
        """Consecutive rows that share a form and decode to about `max_entries` entries at most."""
        start = 0
        while start < workers.size:
            form = self.forms[0 if self.uniform else workers[start]]
            stop = min(workers.size, start + max(1, max_entries // form.entries))
            if not self.uniform:
                stop = next((row for row in range(start, stop) if self.forms[workers[row]] is not form), stop)
            yield slice(start, stop), form
            start = stop

    def __str__(self) -> str:
        calls = [form.compressor.call() for form in self.forms]
        return spell(calls[0] if self.uniform else Call("per_worker", items=calls))


Unbiased: TypeAlias = Annotated[Codec, Role.UNBIASED]
Contractive: TypeAlias = Annotated[Codec, Role.CONTRACTIVE]
Exact: TypeAlias = Annotated[Codec, Role.EXACT]
