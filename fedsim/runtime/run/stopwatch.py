"""A run's `seconds`. Compiling or loading a kernel is start-up, though it falls in the round that first calls it."""

from time import perf_counter

from numba.core import event

_COMPILING = event.TimingListener()
event.register("numba:compiler_lock", _COMPILING)


def compile_seconds() -> float:
    """How long this process has spent compiling and loading kernels."""
    return _COMPILING.duration if _COMPILING.done else 0.0


class Stopwatch:
    def __init__(self, seconds: float = 0.0) -> None:
        self.seconds = seconds
        self._read_at = perf_counter()
        self._own, self._workers = compile_seconds(), 0.0

    def read(self, workers_compile_seconds: float = 0.0) -> float:
        """The time so far, less compiling here and on the slowest of the workers, who count from the run's start."""
        now, own, workers = perf_counter(), compile_seconds(), max(self._workers, workers_compile_seconds)
        # The longer of the two, and not their sum, since they may have compiled at the same time.
        self.seconds += max(0.0, now - self._read_at - max(own - self._own, workers - self._workers))
        self._read_at, self._own, self._workers = now, own, workers
        return self.seconds
