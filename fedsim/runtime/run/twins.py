"""A checkpoint's large vectors that all but equal an earlier one, such as the two sides' models, stored as the rest."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fedsim.core.arrays import Array

Value = dict[str, Any]
_SECTIONS = ("server", "shared")
_LEAST_ENTRIES = 1 << 12
_MOST_DIFFERENT = 0.2


def _is_large(value: Any) -> bool:
    is_vector = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "f"
    return is_vector and value.size >= _LEAST_ENTRIES


def _as_twin(vector: Array, whole: list[Array]) -> Any:
    for number, other in enumerate(whole):
        if other.shape == vector.shape and other.dtype == vector.dtype:
            # By bits, since −0 equals 0 and NaN does not equal itself.
            differs = vector.view(f"u{vector.itemsize}") != other.view(f"u{vector.itemsize}")
            if np.count_nonzero(differs) <= _MOST_DIFFERENT * vector.size:
                places = np.flatnonzero(differs).astype(np.min_scalar_type(vector.size))
                return {"twin of": number, "places": places, "values": vector[places]}
    whole.append(vector)
    return vector


def folded(values: Iterable[Value]) -> Iterator[Value]:
    whole: list[Array] = []
    for value in values:
        yield value | {
            section: {path: _as_twin(own, whole) if _is_large(own) else own for path, own in value[section].items()}
            for section in _SECTIONS
            if section in value
        }


def unfolded(values: Iterable[Value]) -> Iterator[Value]:
    """The vectors that it gives must stay unchanged until it has ended."""
    whole: list[Array] = []
    for value in values:
        for section in filter(value.__contains__, _SECTIONS):
            for path, own in value[section].items():
                if _is_large(own):
                    whole.append(own)
                elif isinstance(own, dict) and "twin of" in own:
                    value[section][path] = vector = whole[own["twin of"]].copy()
                    vector[own["places"]] = own["values"]
        yield value
