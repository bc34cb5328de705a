"""msgpack with NumPy arrays, for control messages and stored files."""

from collections.abc import Iterator
from typing import IO, Any

import msgpack
import numpy as np

_ARRAY = "__array__"


def _from_numpy(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.hasobject:
        raise TypeError(f"cannot serialise a {type(value).__name__}")
    return {_ARRAY: value.dtype.str, "shape": value.shape, "data": np.ravel(value).view(np.uint8).data}


def _to_numpy(mapping: dict[str, Any]) -> Any:
    if _ARRAY not in mapping:
        return mapping
    return np.frombuffer(mapping["data"], mapping[_ARRAY]).reshape(mapping["shape"]).copy()[()]


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_from_numpy)  # type: ignore[no-any-return]


def unpack(buffer: Any) -> Any:
    return msgpack.unpackb(buffer, object_hook=_to_numpy)


def unpack_all(file: IO[bytes]) -> Iterator[Any]:
    """The values of a file that holds one after another."""
    yield from msgpack.Unpacker(file, object_hook=_to_numpy, max_buffer_size=0)
