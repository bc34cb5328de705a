"""The short way to write a compressor: one vector to bytes, and back."""

import copy
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.core.arrays import Array
from fedsim.core.errors import InputError, PayloadError
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.frames import LENGTH_BYTES, Reader, Writer


class VectorCompressor(Compressor):
    """Subclass it as a frozen dataclass of its options. Write `encode`, `decode`, and `omega` or `delta`.

    Both ends get a generator in the same state, so what `encode` draws first, `decode` can draw again and need not be
    sent. The sender continues with `decode`'s result. `encode` sees only finite vectors in a run.

    With an `initial_state`, both take that stream's state as a last argument. The sender runs `decode` too, so what
    `decode` changes in it stays the same at both ends.
    """

    _alone = False

    def as_message(self) -> Self:
        alone = copy.copy(self)
        object.__setattr__(alone, "_alone", True)
        return alone

    @abstractmethod
    def encode(self, x: Array, rng: np.random.Generator) -> bytes:
        """The payload for one vector, which is read-only."""

    @abstractmethod
    def decode(self, payload: bytes, size: int, rng: np.random.Generator) -> Array:
        """The vector of `size` entries that `payload` stands for."""

    def initial_state(self, size: int) -> Array | None:
        """What each end remembers of a stream of messages before the first."""
        return None

    @property
    def remembers(self) -> bool:
        return type(self).initial_state is not VectorCompressor.initial_state

    def start(self, space: Space, senders: int) -> dict[str, Array] | None:
        if not self.remembers:
            return None
        first = self.initial_state(space.size)
        if not isinstance(first, np.ndarray) or not first.ndim:
            raise InputError(f"{self}: initial_state must return an array, so that it can be changed in place")
        return {"state": np.repeat(first[None], senders, axis=0)}

    def max_bytes(self, size: int) -> int:
        """The longest payload. By default, room for a float64 and a 64-bit index an entry, and a header."""
        return 16 * size + 1024

    def max_bits(self, space: Space) -> int:
        return 8 * (LENGTH_BYTES + self.max_bytes(space.size)) + 7

    def nominal_bits(self, space: Space) -> float:
        return 32 * space.size

    def _arguments(self, draws: Draws, memory: Memory | None) -> list[tuple[Any, ...]]:
        """For each message, its generator and any state."""
        states = [[memory.state["state"][row] for row in memory.rows]] if memory else []
        return list(zip(draws.generators(), *states, strict=True))

    def _decoded(self, payloads: list[bytes], space: Space, draws: Draws, memory: Memory | None) -> Entries:
        decoded = np.empty((len(payloads), space.size), space.dtype)
        for row, (payload, rest) in enumerate(zip(payloads, self._arguments(draws, memory), strict=True)):
            vector = self.decode(payload, space.size, *rest)
            if np.shape(vector) != (space.size,):
                raise InputError(f"{self}: decode must return {space.size} entries, not shape {np.shape(vector)}")
            decoded[row] = vector
        return Entries(decoded)

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        frozen, room = rows.view(), self.max_bytes(space.size)
        frozen.flags.writeable = False
        arguments = self._arguments(draws, memory)
        payloads: list[Any] = [self.encode(x, *rest) for x, rest in zip(frozen, arguments, strict=True)]
        for row, payload in enumerate(payloads):
            if not isinstance(payload, bytes | bytearray):
                raise InputError(f"{self}: encode must return bytes, not {type(payload).__name__}. Try .tobytes().")
            if len(payload) > room:
                raise InputError(f"{self}: a payload of {len(payload)} bytes is past the {room} that max_bytes allows")
            out.put_bytes(row, payload, self._alone)
        return self._decoded(list(map(bytes, payloads)), space, draws, memory) if out.decodes else Entries(rows)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        return self.read_remembering(source, space, draws, None)

    def read_remembering(self, source: Reader, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        try:
            payloads = [source.take_bytes(row, self._alone) for row in range(len(source.spans))]
            return self._decoded(payloads, space, draws, memory)
        except Exception as error:
            raise PayloadError(f"{self} cannot decode the payload: {error}") from error
