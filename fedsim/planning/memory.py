"""The least memory that a run needs, held against what it may have before round 0."""

from dataclasses import dataclass

import numpy as np

from fedsim.core.errors import InputError
from fedsim.core.machine import machine_limits, process_limits
from fedsim.core.space import Space
from fedsim.methods.base import Method
from fedsim.methods.theory.base import Theory
from fedsim.planning.spec import RunSpec

_PROCESS_BYTES = 150e6
"""Python and its libraries."""
_SERVER_VECTORS, _COHORT_VECTORS = 5, 3
"""Of the model's size: x⁰, the iterates, the sum of the messages and the broadcast."""


@dataclass(frozen=True)
class MemoryNeed:
    """In bytes. It leaves out the data and passing arrays, so that no run which would fit is refused."""

    server: float
    cohort: float
    """Whatever its size."""
    workers: float = 0.0
    advice: str = "Use a smaller model, or fewer features."

    @classmethod
    def of_model(cls, space: Space) -> "MemoryNeed":
        vector = space.size * np.dtype(space.dtype).itemsize
        return cls(_PROCESS_BYTES + _SERVER_VECTORS * vector, _PROCESS_BYTES + _COHORT_VECTORS * vector)

    @classmethod
    def of_run(cls, spec: RunSpec, space: Space, method: Method, theory: Theory) -> "MemoryNeed":
        model, active = cls.of_model(space), method.participants(space.workers)
        # A run that may stop at a target is sure of one round only.
        rounds = 1 if spec.stop.targets() else spec.rounds
        seen = space.workers * (1 if theory.starts_everyone() else 1 - (1 - theory.share) ** rounds)
        kept = theory.kept_vectors()
        vectors = kept * (seen + active if active < space.workers else seen) + active * theory.working_vectors
        advice = f"Use fewer workers, or a smaller model than {space.size:,} entries."
        if method.updated_vectors() and method.samples_workers:
            stateless = ", with a method that keeps nothing for a worker, such as fedavg" if kept else ""
            advice = f"Use fewer workers_per_round{stateless}, or a smaller model than {space.size:,} entries."
        return cls(model.server, model.cohort, vectors * space.size * np.dtype(space.dtype).itemsize, advice)

    def check(self, cohorts: int = 0, cohorts_here: int = 0) -> None:
        """For a job with these many cohorts, of which some share the server's machine."""
        cohort = self.cohort + self.workers / cohorts if cohorts else 0
        needs = [(self.server + cohorts_here * cohort, limit, "", name) for limit, name in machine_limits()]
        needs += [(max(self.server, cohort), limit, " in one process", name) for limit, name in process_limits()]
        for need, limit, where, name in needs:
            if need > limit:
                spread = f" More {'ranks' if where else 'machines'} would share the workers." if self.workers else ""
                raise InputError(
                    f"it needs at least {need / 1e9:,.1f} GB of memory{where}, and {name} {limit / 1e9:,.1f} GB. "
                    f"{self.advice}{spread}"
                )
