"""Per-worker arrays that have rows only for the workers who have needed them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fedsim.core.arrays import Array

Rows = dict[str, Array]
"""Arrays by name, each with a row for each of some workers."""
BLOCK_BYTES = 1 << 22


def in_blocks(workers: Array, rows: Rows, slots: Array | None = None) -> Iterator[dict[str, Any]]:
    """The workers' rows, some megabytes at a time. `slots` says which row is whose, unless they are in order."""
    step = max(1, BLOCK_BYTES // max(1, sum(array[:1].nbytes for array in rows.values())))
    for start in range(0, workers.size, step):
        part = slice(start, start + step)
        own = part if slots is None else slots[part]
        yield {"workers": workers[part], "rows": {name: array[own] for name, array in rows.items()}}


class RowTable:
    """Workers are numbered from −1, which stands for the server or for all alike."""

    def __init__(self) -> None:
        self._slots = np.zeros(0, np.int64)
        """By worker + 1: which row is the worker's, or −1."""
        self._arrays: Rows = {}
        self._count = 0

    def _slots_of(self, workers: Array) -> Array:
        if workers.size and (missing := workers[-1] + 2 - self._slots.size) > 0:
            self._slots = np.concatenate([self._slots, np.full(max(missing, self._slots.size), -1)])
        return self._slots.take(workers + 1)

    def holds_all(self, workers: Array) -> bool:
        return bool(self._slots_of(workers).min(initial=0) >= 0)

    def load(self, workers: Array, fresh: Rows) -> Rows:
        """The rows of `workers`, in rising order. Those who have none get theirs from `fresh`, or else zeros."""
        slots = self._slots_of(workers)
        known, rows = slots >= 0, dict(fresh)
        for name, array in self._arrays.items():
            rows[name] = array[slots]
            if not known.all():
                rows[name][~known] = fresh[name][~known] if name in fresh else 0
        return rows

    def save(self, workers: Array, rows: Rows) -> None:
        slots = self._slots_of(workers)
        if new := np.count_nonzero(unknown := slots < 0):
            slots[unknown] = np.arange(self._count, self._count + new)
            self._slots[workers + 1] = slots
            self._count += int(new)
        for name, own in rows.items():
            if name not in self._arrays:
                self._arrays[name] = np.zeros((0, *own.shape[1:]), own.dtype)
        for name, array in self._arrays.items():
            if len(array) < self._count:
                # In place and by little, so that a large table is never held twice.
                array.resize((self._count + self._count // 8, *array.shape[1:]), refcheck=False)
            array[slots] = rows.get(name, 0)

    def blocks(self) -> Iterator[dict[str, Any]]:
        """All that it holds, in the workers' order."""
        held = np.flatnonzero(self._slots >= 0)
        return in_blocks(held - 1, self._arrays, self._slots[held])
