"""A cohort's messages in one buffer. Each is a msgpack value, and they add up to exactly the buffer."""

from functools import lru_cache
from typing import Any

import msgpack
import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import inline, kernel
from fedsim.core.recycling import RECYCLED_BYTES, recycled
from fedsim.wire.bits import SLACK_BYTES, claim_bytes, move_bytes

NIL = 0xC0
"""The whole message of a vector that is not finite, where its compressor could have missed that."""
_BIN8 = 0xC4  # then bin 16 and bin 32
_LONGEST_FRAME = 5
_BYTE = np.dtype(np.uint8)
MAX_PAYLOAD_BYTES = 2**32 - 1
LENGTH_BYTES = 5
"""The most that `Writer.put_bytes` spends on a length."""


@inline
def _length_code(length: int) -> int:
    return (length >= 1 << 8) + (length >= 1 << 16)


@kernel
def _frame(data: Array, cursor: Array, stride: int) -> tuple[int, int]:
    """Close up the payloads in place, behind their frames. The first stays where it is."""
    first = at = 0
    for row in range(cursor.size):
        start = row * stride + _LONGEST_FRAME
        length = ((cursor[row] + 7) >> 3) - start
        code = _length_code(length)
        width = 1 << code
        if row == 0:
            first = at = start - 1 - width
        else:
            move_bytes(data, at + 1 + width, data, start, length)
        data[at] = _BIN8 + code
        for byte in range(width):
            data[at + width - byte] = (length >> (8 * byte)) & 0xFF
        at += 1 + width + length
    return first, at


@kernel
def _unframe(buffer: Array, spans: Array, sizes: Array) -> tuple[int, int]:
    at = payload_bytes = nils = 0
    for row in range(sizes.size):
        if at >= buffer.size:
            return -1, 0
        start, length = at + 1, 0
        if buffer[at] == NIL:
            nils += 1
        elif _BIN8 <= buffer[at] <= _BIN8 + 2:
            start += 1 << (buffer[at] - _BIN8)
        else:
            return -1, 0
        for byte in range(at + 1, min(start, buffer.size)):
            length = (length << 8) | buffer[byte]
        spans[row, 0], spans[row, 1], sizes[row] = 8 * start, 8 * (start + length), start + length - at
        payload_bytes += length
        at = start + length
    return payload_bytes if at == buffer.size else -1, nils


@kernel
def _put_bytes(data: Array, cursor: Array, rows: Array, count: int) -> None:
    for row in range(cursor.size):
        start = (cursor[row] + 7) >> 3
        move_bytes(data, start, rows, row * count, count)
        cursor[row] = 8 * (start + count)


@kernel
def _take_bytes(data: Array, spans: Array, rows: Array, count: int) -> bool:
    for row in range(len(spans)):
        start = claim_bytes(spans, row, count)
        if start < 0:
            return False
        move_bytes(rows, row * count, data, start, count)
    return True


@kernel
def _all_read(spans: Array) -> bool:
    unread = 0
    for row in range(len(spans)):
        unread |= (spans[row, 1] - spans[row, 0]) >> 3
    return unread == 0


def frame_for(length: int) -> bytes:
    """The frame of a payload of `length` bytes."""
    code = _length_code.py_func(length)  # type: ignore[attr-defined]
    return bytes([_BIN8 + code]) + length.to_bytes(1 << code, "big")


def frame_bytes(message: Array) -> int:
    """How much of a message is its frame."""
    marker = message.item(0)
    return 1 if marker == NIL else 1 + (1 << (marker - _BIN8))


@lru_cache(256)
def _layout(count: int, max_bytes: int) -> tuple[int, int, Array]:
    """The bytes that a message gets, the bytes for all, and the bit at which each payload starts."""
    stride = _LONGEST_FRAME + max_bytes + SLACK_BYTES
    return stride, count * stride, 8 * (_LONGEST_FRAME + stride * np.arange(count))


class Writer:
    """The payloads of `count` messages being written. `cursor[row]` is a bit position in `data`."""

    __slots__ = ("_stride", "cursor", "data", "decodes", "index_bits")

    def __init__(self, count: int, max_bytes: int, decodes: bool = True) -> None:
        self._stride, room, starts = _layout(count, max_bytes)
        self.data = np.empty(room, _BYTE) if room < RECYCLED_BYTES else recycled(room)
        self.cursor = starts.copy()
        self.decodes = decodes
        """Whether the sender needs what the receiver will decode."""
        self.index_bits = 0
        """How much of what was written says where entries are, for the ledger's breakdown."""

    def decoded_like(self, rows: Array) -> Array:
        """Room for what `rows` decode to. It has no columns if the sender does not need them."""
        return np.empty(rows.shape if self.decodes else (len(rows), 0), rows.dtype)

    def put_array(self, rows: Array) -> None:
        """Append each row's bytes to its message, from the next whole byte."""
        _put_bytes(self.data, self.cursor, rows.ravel().view(np.uint8), rows.shape[1] * rows.itemsize)

    def put_bytes(self, row: int, payload: bytes | bytearray, last: bool) -> None:
        """Append bytes of any length to one message. Unless they come `last`, their length goes first."""
        whole = np.frombuffer((b"" if last else msgpack.packb(len(payload))) + payload, np.uint8)
        start = (self.cursor[row] + 7) >> 3
        self.data[start : start + whole.size] = whole
        self.cursor[row] = 8 * (start + whole.size)

    def part(self, rows: Any) -> "Writer":
        """A writer for some of the messages. Hand it to `rejoin` afterwards."""
        part = Writer(0, 0, self.decodes)
        part.data, part.cursor = self.data, self.cursor[rows]
        return part

    def rejoin(self, rows: Any, part: "Writer") -> None:
        self.cursor[rows] = part.cursor
        self.index_bits += part.index_bits

    def framed(self) -> Array:
        """The finished messages. Nothing can be appended after this."""
        start, stop = _frame(self.data, self.cursor, self._stride)
        return self.data[start:stop]


class Reader:
    """The payloads of messages being read: what is left of one is bits `spans[row, 0]` up to `spans[row, 1]`."""

    __slots__ = ("data", "index_bits", "nils", "spans")

    def __init__(self, data: Array, spans: Array, nils: Array | None = None) -> None:
        self.data = data
        self.spans = spans
        self.nils = nils
        """Which messages are `NIL`; None where none is."""
        self.index_bits = 0

    def take_array(self, count: int, dtype: Any) -> Array:
        """What `Writer.put_array` appended: `count` values a message."""
        rows = np.empty((len(self.spans), count), dtype)
        if not _take_bytes(self.data, self.spans, rows.ravel().view(np.uint8), count * rows.itemsize):
            raise PayloadError("the payload ends before its values do")
        return rows

    def take_bytes(self, row: int, last: bool) -> bytes:
        """What `Writer.put_bytes` appended."""
        start, stop = (self.spans[row] + 7) >> 3
        if not last:
            unpacker = msgpack.Unpacker()
            unpacker.feed(self.data[start : min(stop, start + LENGTH_BYTES)])
            length = next(unpacker, None)
            start += unpacker.tell()
            if not isinstance(length, int) or not 0 <= length <= stop - start:
                raise PayloadError("the payload ends before one of its parts does")
            stop = start + length
        self.spans[row, 0] = 8 * stop
        return self.data[start:stop].tobytes()

    def part(self, rows: Any) -> "Reader":
        """A reader for some of the messages. Hand it to `rejoin` afterwards."""
        return Reader(self.data, self.spans[rows])

    def rejoin(self, rows: Any, part: "Reader") -> None:
        self.spans[rows] = part.spans
        self.index_bits += part.index_bits

    def finish(self) -> None:
        if not _all_read(self.spans):
            raise PayloadError("the payload's length does not fit its content")


class Frames:
    """A received buffer, split into its `count` messages."""

    __slots__ = ("_buffer", "_nils", "_spans", "payload_bytes", "sizes")

    def __init__(self, buffer: Array, count: int) -> None:
        self._buffer = buffer
        self._spans = np.empty((count, 2), np.int64)
        self.sizes = np.empty(count, np.int64)
        """Each message's length in bytes, frame included."""
        self.payload_bytes, self._nils = _unframe(buffer, self._spans, self.sizes)
        if self.payload_bytes < 0:
            raise PayloadError(f"{buffer.size} bytes are not {count} whole msgpack bin value(s)")

    def reader(self, rows: slice = slice(None)) -> Reader:
        return Reader(self._buffer, self._spans[rows], self.sizes[rows] == 1 if self._nils else None)
