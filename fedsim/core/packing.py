"""msgpack with NumPy arrays, for control messages and stored files."""

from functools import lru_cache
from typing import Any

import msgpack
import numpy as np

_ARRAY = 1
"""An extension type: a byte for the header's length, the header (dtype and shape, in msgpack), the entries."""


@lru_cache(1024)
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    if dtype.hasobject:
        raise TypeError("cannot serialise an array of objects")
    header: bytes = msgpack.packb([dtype.str, shape])
    return bytes([len(header)]) + header


@lru_cache(1024)
def _layout(header: bytes) -> tuple[np.dtype[Any], tuple[int, ...]]:
    dtype, shape = msgpack.unpackb(header)
    if np.dtype(dtype).hasobject:
        raise ValueError("an array of objects is not data")
    return np.dtype(dtype), tuple(shape)


def _from_numpy(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"cannot serialise a {type(value).__name__}")
    return tuple.__new__(msgpack.ExtType, (_ARRAY, _header(value.dtype, value.shape) + value.tobytes()))


def _to_numpy(code: int, data: bytes) -> Any:
    start = 1 + data[0]
    dtype, shape = _layout(data[1:start])
    array = np.ndarray(shape, dtype, data, start)
    return array.copy() if shape else array[()]


def pack(value: Any) -> bytes:
    return msgpack.Packer(default=_from_numpy, buf_size=4096).pack(value)  # type: ignore[no-any-return]


def unpack(buffer: Any) -> Any:
    return msgpack.unpackb(buffer, ext_hook=_to_numpy, strict_map_key=False)
