"""The server's side of a PyTorch problem. It needs neither the module nor PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.space import Space
from fedsim.core.state import Shared
from fedsim.links import Link, WorkerLinks
from fedsim.problems.base import Coordinator
from fedsim.problems.extras import users_function

BUFFERS = "buffers"
"""The file of shared statistics that is stored beside the model."""
WEIGHT = "/weight"
"""Ends the name of a measure that says how much each worker's value of another weighs."""


class Sharing:
    """When, and how, batch-norm statistics cross the wire.

    They are averaged as a round begins. Sampled workers may not return, so they fetch them as each
    round begins and report as it ends.
    """

    def __init__(self, every: int, size: int, space: Space) -> None:
        self._every = every if size else 0
        self.codec = Codec("float32", replace(space, size=max(size, 1), shapes=()), name="statistics")

    def due(self, link: Link) -> bool:
        if link.share < 1:
            return bool(self._every)
        return bool(self._every and link.round > 0 and link.round % self._every == 0)


@dataclass
class Averaged:
    statistics: Shared
    """The workers' batch-norm statistics when last averaged. Evaluation, and g, use these."""


def with_summary(means: dict[str, float], summary: str | None) -> dict[str, float]:
    """The history's columns: the means, and what the user's function makes of them."""
    derived = users_function(summary)(dict(means)) if summary else {}
    if not isinstance(derived, Mapping):
        raise InputError("summary must return a dict of numbers by name")
    return means | {name: float(value) for name, value in derived.items() if name not in means}


class TorchCoordinator(Coordinator):
    state: Averaged

    def __init__(self, share_every: int, summary: str | None, space: Space) -> None:
        self._every, self._summary, self._space = share_every, summary, space
        self.state = Averaged(np.empty(0, np.float32))

    @cached_property
    def sharing(self) -> Sharing:
        return Sharing(self._every, self.state.statistics.size, self._space)

    def begin_round(self, workers: WorkerLinks) -> None:
        if self.sharing.due(workers):
            mean = workers.mean(self.sharing.codec) if workers.share == 1 else self.state.statistics
            self.state.statistics = workers.send(mean, self.sharing.codec).copy()

    def end_round(self, workers: WorkerLinks) -> None:
        if self.sharing.due(workers):
            self.state.statistics = workers.mean(self.sharing.codec, weights=workers.weights)

    def briefing(self) -> dict[str, Any]:
        return {"statistics": self.state.statistics}

    def summarise(self, measures: Mapping[str, Array]) -> dict[str, float]:
        means = super().summarise({name: values for name, values in measures.items() if not name.endswith(WEIGHT)})
        for name in means:
            if (weights := measures.get(name + WEIGHT)) is not None:
                means[name] = float((weights * measures[name]).sum() / weights.sum()) if weights.any() else np.nan
        return with_summary(means, self._summary)

    def artifacts(self) -> dict[str, Array]:
        return {BUFFERS: self.state.statistics} if self.state.statistics.size else {}
