"""msgpack with NumPy arrays, for control messages and stored files."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgpack
import numpy as np

from fedsim.core.arrays import Array

_ARRAY = 1
"""An extension type: a byte for the header's length, the header (dtype and shape, in msgpack), the entries."""
_APART = 2
"""The same without the entries."""
_LARGE_BYTES = 1 << 18
_NUMPY = (np.ndarray, np.generic)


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


def pack(value: Any, apart: list[Array] | None = None) -> bytes:
    """Given `apart`, large arrays are left out and appended to it as bytes: uncopied, and past msgpack's 4 GiB."""

    def from_numpy(value: Any) -> Any:
        if not isinstance(value, _NUMPY):
            raise TypeError(f"cannot serialise a {type(value).__name__}")
        header = _header(value.dtype, value.shape)
        if apart is not None and value.nbytes > _LARGE_BYTES:
            apart.append(value.ravel().view(np.uint8))
            return msgpack.ExtType(_APART, header)
        return tuple.__new__(msgpack.ExtType, (_ARRAY, header + value.tobytes()))  # skips ExtType's checks

    return msgpack.Packer(default=from_numpy, buf_size=4096).pack(value)  # type: ignore[no-any-return]


def unpack(buffer: Any, next_apart: Callable[[], Array] | None = None) -> Any:
    """`next_apart` gives the bytes of the arrays that `pack` left out, in turn."""

    def to_numpy(code: int, data: bytes) -> Any:
        start = 1 + data[0]
        dtype, shape = _layout(data[1:start])
        if code == _APART and next_apart:
            return np.ndarray(shape, dtype, next_apart().data)
        array = np.ndarray(shape, dtype, data, start)
        return array.copy() if shape else array[()]

    return msgpack.unpackb(buffer, ext_hook=to_numpy, strict_map_key=False)
