"""Messages that are a bare msgpack float or boolean."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError

_MARKERS = {"float32": 0xCA, "float64": 0xCB}
_LAYOUTS = {name: np.dtype([("marker", np.uint8), ("value", np.dtype(name).newbyteorder(">"))]) for name in _MARKERS}
_FALSE, _TRUE = 0xC2, 0xC3


def pack_floats(values: Array, dtype: str) -> Array:
    """One message a value. The msgpack library would take a Python call for each."""
    messages = np.empty(len(values), _LAYOUTS[dtype])
    messages["marker"] = _MARKERS[dtype]
    messages["value"] = values
    return messages.view(np.uint8)


def unpack_floats(buffer: Array, count: int, dtype: str) -> Array:
    if buffer.size != count * _LAYOUTS[dtype].itemsize:
        raise PayloadError(f"{buffer.size} bytes are not {count} msgpack float(s)")
    return buffer.view(_LAYOUTS[dtype])["value"].astype(dtype)


def pack_flag(flag: bool) -> Array:
    return np.array([_TRUE if flag else _FALSE], np.uint8)


def pack_flags(flags: Array) -> Array:
    return np.where(flags, _TRUE, _FALSE).astype(np.uint8)


def unpack_flags(buffer: Array, count: int) -> Array:
    if buffer.size != count:
        raise PayloadError(f"{buffer.size} bytes are not {count} msgpack boolean(s)")
    return buffer == _TRUE  # type: ignore[no-any-return]


def unpack_flag(buffer: Array) -> bool:
    return bool(buffer[0] == _TRUE)
