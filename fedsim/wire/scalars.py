"""Messages that are a bare msgpack float or boolean."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import kernel

_FLOAT32, _FLOAT64 = 0xCA, 0xCB
_FALSE, _TRUE = 0xC2, 0xC3
_FLAGS = [np.array([marker], np.uint8) for marker in (_FALSE, _TRUE)]


@kernel
def _pack(values: Array) -> Array:
    width, little = values.itemsize, values.view(np.uint8)
    messages = np.empty(values.size * (1 + width), np.uint8)
    for row in range(values.size):
        messages[row * (1 + width)] = _FLOAT32 if width == 4 else _FLOAT64
        for byte in range(width):
            messages[row * (1 + width) + width - byte] = little[row * width + byte]
    return messages


@kernel
def _unpack(messages: Array, values: Array) -> None:
    width, little = values.itemsize, values.view(np.uint8)
    for row in range(values.size):
        for byte in range(width):
            little[row * width + byte] = messages[row * (1 + width) + width - byte]


def pack_floats(values: Array, dtype: str) -> Array:
    """One message a value. The msgpack library would take a Python call for each."""
    return _pack(np.ascontiguousarray(values, dtype))


def unpack_floats(buffer: Array, count: int, dtype: str) -> Array:
    values = np.empty(count, dtype)
    if buffer.size != count + values.nbytes:
        raise PayloadError(f"{buffer.size} bytes are not {count} msgpack float(s)")
    _unpack(buffer, values)
    return values


def pack_flag(flag: bool) -> Array:
    return _FLAGS[flag]


def pack_flags(flags: Array) -> Array:
    return np.where(flags, _TRUE, _FALSE).astype(np.uint8)


def unpack_flags(buffer: Array, count: int) -> Array:
    if buffer.size != count:
        raise PayloadError(f"{buffer.size} bytes are not {count} msgpack boolean(s)")
    return buffer == _TRUE  # type: ignore[no-any-return]


def unpack_flag(buffer: Array) -> bool:
    return buffer.item(0) == _TRUE  # type: ignore[no-any-return]
