"""A cohort's messages in one buffer. Each is a msgpack value, and they add up to exactly the buffer."""

from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import inline, kernel
from fedsim.wire.bits import SLACK_BYTES, copy_bytes

_BIN8 = 0xC4  # then bin 16 and bin 32
MAX_PAYLOAD_BYTES = 2**32 - 1


@inline
def _length_code(length: int) -> int:
    return (length >= 1 << 8) + (length >= 1 << 16)


@kernel
def _frame(data: Array, cursor: Array, stride: int) -> Array:
    total = 0
    for row in range(cursor.size):
        length = ((cursor[row] + 7) >> 3) - row * stride
        total += 1 + (1 << _length_code(length)) + length
    buffer = np.empty(total, np.uint8)
    at = 0
    for row in range(cursor.size):
        length = ((cursor[row] + 7) >> 3) - row * stride
        code = _length_code(length)
        width = 1 << code
        buffer[at] = _BIN8 + code
        for byte in range(width):
            buffer[at + width - byte] = (length >> (8 * byte)) & 0xFF
        copy_bytes(buffer, at + 1 + width, data, row * stride, length)
        at += 1 + width + length
    return buffer


@kernel
def _unframe(buffer: Array, cursor: Array, end: Array, sizes: Array) -> int:
    at = payload_bytes = 0
    for row in range(cursor.size):
        if at >= buffer.size or not _BIN8 <= buffer[at] <= _BIN8 + 2:
            return -1
        start = at + 1 + (1 << (buffer[at] - _BIN8))
        length = 0
        for byte in range(at + 1, min(start, buffer.size)):
            length = (length << 8) | buffer[byte]
        cursor[row], end[row], sizes[row] = 8 * start, 8 * (start + length), start + length - at
        payload_bytes += length
        at = start + length
    return payload_bytes if at == buffer.size else -1


@kernel
def _put_bytes(data: Array, cursor: Array, rows: Array) -> None:
    for row in range(cursor.size):
        start = (cursor[row] + 7) >> 3
        copy_bytes(data, start, rows[row], 0, rows.shape[1])
        cursor[row] = 8 * (start + rows.shape[1])


@kernel
def _take_bytes(data: Array, cursor: Array, end: Array, rows: Array) -> bool:
    for row in range(cursor.size):
        start = (cursor[row] + 7) >> 3
        cursor[row] = 8 * (start + rows.shape[1])
        if cursor[row] > end[row]:
            return False
        copy_bytes(rows[row], 0, data, start, rows.shape[1])
    return True


@kernel
def _all_read(cursor: Array, end: Array) -> bool:
    unread = 0
    for row in range(cursor.size):
        unread |= (end[row] - cursor[row]) >> 3
    return unread == 0


def frame_bytes(message: Array) -> int:
    """How much of a message is its frame."""
    return 1 + (1 << (int(message[0]) - _BIN8))


class Writer:
    """The payloads of `count` messages being written. `cursor[row]` is a bit position in `data`."""

    __slots__ = ("_stride", "cursor", "data", "index_bits")

    def __init__(self, count: int, max_bytes: int) -> None:
        self._stride = max_bytes + SLACK_BYTES
        self.data = np.empty(count * self._stride, np.uint8)
        self.cursor = np.arange(0, 8 * self.data.size, 8 * self._stride)
        self.index_bits = 0
        """How much of what was written says where entries are, for the ledger's breakdown."""

    def put_array(self, rows: Array) -> None:
        """Append each contiguous row's bytes to its message, from the next whole byte."""
        _put_bytes(self.data, self.cursor, rows.view(np.uint8))

    def framed(self) -> Array:
        return _frame(self.data, self.cursor, self._stride)


class Reader:
    """The payloads of messages being read: bits `cursor[row]` up to `end[row]` of `data`."""

    __slots__ = ("cursor", "data", "end", "index_bits")

    def __init__(self, data: Array, cursor: Array, end: Array) -> None:
        self.data = data
        self.cursor = cursor
        self.end = end
        self.index_bits = 0

    def take_array(self, count: int, dtype: Any) -> Array:
        """What `Writer.put_array` appended: `count` values a message."""
        rows = np.empty((self.cursor.size, count), dtype)
        if not _take_bytes(self.data, self.cursor, self.end, rows.view(np.uint8)):
            raise PayloadError("the payload ends before its values do")
        return rows

    def finish(self) -> None:
        if not _all_read(self.cursor, self.end):
            raise PayloadError("the payload's length does not fit its content")


class Frames:
    """A received buffer, split into its `count` messages."""

    __slots__ = ("_buffer", "_cursor", "_end", "payload_bytes", "sizes")

    def __init__(self, buffer: Array, count: int) -> None:
        self._buffer = buffer
        self._cursor = np.empty(count, np.int64)
        self._end = np.empty(count, np.int64)
        self.sizes = np.empty(count, np.int64)
        """Each message's length in bytes, frame included."""
        self.payload_bytes = _unframe(buffer, self._cursor, self._end, self.sizes)
        if self.payload_bytes < 0:
            raise PayloadError(f"{buffer.size} bytes are not {count} whole msgpack bin value(s)")

    def reader(self, rows: slice) -> Reader:
        return Reader(self._buffer, self._cursor[rows], self._end[rows])
