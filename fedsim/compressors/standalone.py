"""The codecs on their own, without MPI."""

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedsim.compressors.base import Compressor
from fedsim.compressors.channels import Channels
from fedsim.compressors.form import Form, Role
from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.space import Space

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_UPLINK = int(Purpose.UPLINK)


def _whole(name: str, value: Any, least: int, most: int = 2**63 - 1) -> int:
    try:
        if least <= (number := operator.index(value)) <= most:
            return number
    except TypeError:
        pass
    raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")


def _is_tensor(x: Any) -> bool:
    # Whoever holds a tensor has imported torch.
    return (torch := sys.modules.get("torch")) is not None and isinstance(x, torch.Tensor)


def _as_row(x: Any) -> Array:
    if type(x) is not np.ndarray and _is_tensor(x):
        narrow = x.is_floating_point() and x.itemsize < 4
        x = (x.float() if narrow else x).to_dense().numpy(force=True)
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise InputError(f"x must be an array of real numbers: {error}") from None
    if array.dtype is not _FLOAT64 and array.dtype is not _FLOAT32:
        if array.dtype.kind not in "fiub":
            raise InputError(f"x must be an array of real numbers, not of {array.dtype}")
        array = array.astype(_FLOAT64)
    if not array.size:
        raise InputError("x is empty")
    return array.ravel()[None]


class Standalone:
    """A compressor, in its unbiased form where it has one. Both ends need the same `seed`; use each for one vector.

    A compressor with state keeps one for what this object encodes, and one for what it decodes.
    """

    def __init__(self, compressor: Compressor, shapes: Sequence[Sequence[int]], workers: int, worker: int) -> None:
        if not all(isinstance(shape, Sequence) for shape in shapes):
            raise InputError(f"shapes must be a list of shapes, such as [(64, 32), (64,)], not {shapes!r}")
        self.compressor = compressor
        self._shapes = tuple(tuple(_whole("a shape's side", side, 1) for side in shape) for shape in shapes)
        self._workers = _whole("workers", workers, 1, 2**30)
        self._worker = np.array([_whole("worker", worker, 0, workers - 1)])
        self._forms: dict[tuple[int, np.dtype[Any]], Form] = {}
        self._channels = Channels()

    def _form(self, size: int, dtype: np.dtype[Any] = _FLOAT64) -> Form:
        if (form := self._forms.get((size, dtype))) is None:
            if self._shapes and (total := sum(map(math.prod, self._shapes))) != size:
                raise InputError(f"the shapes hold {total} entries, and the vector {size}")
            space = Space(size, dtype.name, self._workers, self._shapes)
            form = self._forms[size, dtype] = Form(self.compressor, space, Role.ANY, str(size))
        return form

    def _draws(self, seed: int) -> Draws:
        return Draws(_whole("seed", seed, 0), _UPLINK, 0, 0, self._worker)

    def encode(self, x: Any, seed: int = 0) -> bytes:
        """One whole message for the entries of `x`, an array or a tensor, in row-major order."""
        row = _as_row(x)
        form, draws = self._form(row.size, row.dtype), self._draws(seed)
        return (self._channels.encode(form, row, draws)[0] if form.has_state else form.encode_one(row, draws)).tobytes()

    def decode(self, payload: bytes, size: int | None = None, seed: int = 0, *, like: Any = None) -> Any:
        """The flat float64 vector of `size` entries, or else one `like` a tensor or array in shape, type and device.

        Raises `PayloadError` if `payload` is no message of this codec.
        """
        if like is None:
            return self._decoded(payload, size, seed, _FLOAT64)
        tensor = _is_tensor(like)
        if not (like.is_floating_point() if tensor else isinstance(like, np.ndarray) and like.dtype.kind == "f"):
            raise InputError(f"like must be a tensor or an array of floats, not {getattr(like, 'dtype', type(like))}")
        if size is not None:
            raise InputError("give size or like, not both. With like, pass the seed by name.")
        dtype = _FLOAT64 if like.itemsize >= 8 else _FLOAT32
        array = self._decoded(payload, math.prod(like.shape), seed, dtype).reshape(like.shape)
        if tensor:
            return sys.modules["torch"].from_numpy(array).to(like.device, like.dtype)
        return array.astype(like.dtype, copy=False)

    def _decoded(self, payload: bytes, size: Any, seed: int, dtype: np.dtype[Any]) -> Array:
        if not isinstance(payload, bytes | bytearray | memoryview):
            raise InputError(f"payload must be the bytes that encode returned, not {type(payload).__name__}")
        form = self._form(_whole("size", size, 1), dtype)
        with np.errstate(all="ignore"):
            return self._channels.decode_one(form, np.frombuffer(bytearray(payload), np.uint8), self._draws(seed))

    def omega(self, size: int) -> float | None:
        """ω for vectors of `size` entries, or None if it is biased."""
        return self.compressor.omega(self._form(_whole("size", size, 1)).space)

    def delta(self, size: int) -> float | None:
        """δ for vectors of `size` entries, or None if it is contractive only when scaled down."""
        return self.compressor.delta(self._form(_whole("size", size, 1)).space)

    def __repr__(self) -> str:
        return f"compressor({str(self.compressor)!r})"


def compressor(
    description: str | Compressor, *, shapes: Sequence[Sequence[int]] = (), workers: int = 1, worker: int = 0
) -> Standalone:
    """The codec that a study would name as `description`, such as "top_k(k=30)".

    `shapes` lists the arrays that a vector holds, for `low_rank`, `power_sgd` and `per_layer`. Each `worker` of
    `workers` draws its own randomness from a seed, and gets its own share of `perm_k`.
    """
    return Standalone(Compressor.create(description), shapes, workers, worker)
