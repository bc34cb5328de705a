"""A PyTorch problem in a run. A cohort has one module, into which each worker's buffers are loaded in its turn."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array
from fedsim.core.launched import launcher_rank
from fedsim.core.space import Space
from fedsim.core.state import PerWorker, Shared
from fedsim.links import Link, ServerLink, WorkerLinks
from fedsim.problems.base import Coordinator
from fedsim.problems.neural.pytorch.model import Model, find_device, find_loss, flat
from fedsim.problems.neural.pytorch.problem import Torch
from fedsim.problems.neural.supervised import Part, SupervisedOracle

BUFFERS = "buffers"
"""The file of shared statistics that is stored beside the model."""
_MEASURED_ROWS = 512


class Sharing:
    """When, and how, batch-norm statistics cross the wire.

    They are averaged as a round begins. Sampled workers may not return, so they fetch them as each
    round begins and report as it ends.
    """

    def __init__(self, problem: Torch, size: int, space: Space) -> None:
        self._every = problem.share_buffers_every if size else 0
        self.codec = Codec("float32", replace(space, size=max(size, 1), shapes=()), name="statistics")

    def due(self, link: Link) -> bool:
        if link.share < 1:
            return bool(self._every)
        return bool(self._every and link.round > 0 and link.round % self._every == 0)


class Resident:
    """What a process builds once, whichever of its workers it computes."""

    def __init__(self, problem: Torch, space: Space) -> None:
        torch.set_num_threads(1)
        self.device = find_device(problem.device, launcher_rank())
        self.model = model = Model(problem, self.device)
        self.losses = {"objective": find_loss(problem.loss), "test": find_loss(problem.loss)}
        if problem.constraint:
            self.losses["constraint"] = find_loss(problem.constraint)
        self.first_statistics = model.statistics()
        self.first_buffers = {name: flat([model.module.get_buffer(name)]) for name in model.local_buffers}
        self.sharing = Sharing(problem, self.first_statistics.size, space)


@dataclass
class Averaged:
    statistics: Shared
    """The workers' batch-norm statistics when last averaged. Evaluation, and g, use these."""


@dataclass
class Buffers(Averaged):
    own_statistics: PerWorker
    local: dict[str, PerWorker]


class BufferCoordinator(Coordinator):
    state: Averaged

    def __init__(self, problem: Torch, space: Space) -> None:
        self.state = Averaged(Model(problem).statistics())
        self.sharing = Sharing(problem, self.state.statistics.size, space)

    def begin_round(self, workers: WorkerLinks) -> None:
        if self.sharing.due(workers):
            mean = workers.mean(self.sharing.codec) if workers.share == 1 else self.state.statistics
            self.state.statistics = workers.send(mean, self.sharing.codec).copy()

    def end_round(self, workers: WorkerLinks) -> None:
        if self.sharing.due(workers):
            self.state.statistics = workers.mean(self.sharing.codec, weights=workers.weights)

    def briefing(self) -> dict[str, Any]:
        return {"statistics": self.state.statistics}

    def artifacts(self) -> dict[str, Array]:
        return {BUFFERS: self.state.statistics} if self.state.statistics.size else {}


class TorchOracle(SupervisedOracle):
    state: Buffers

    def __init__(self, workers: Array, problem: Torch, shard: dict[str, Any], resident: Resident) -> None:
        super().__init__(workers, problem, shard)
        self.device, self.model, self.losses = resident.device, resident.model, resident.losses
        self.sharing = resident.sharing
        self.classifies = problem.loss == "cross_entropy" and self.parts["objective"].targets.dtype.kind == "i"

        def copies(values: Array) -> Array:
            return np.repeat(values[None], workers.size, axis=0)

        local = {name: copies(values) for name, values in resident.first_buffers.items()}
        self.state = Buffers(resident.first_statistics, copies(resident.first_statistics), local)

    def begin_round(self, server: ServerLink) -> None:
        super().begin_round(server)
        if self.sharing.due(server):
            if server.share == 1:
                server.upload(self.state.own_statistics, self.sharing.codec)
            self.state.statistics = server.receive(self.sharing.codec).copy()
            self.state.own_statistics[:] = self.state.statistics

    def end_round(self, server: ServerLink) -> None:
        if self.sharing.due(server):
            server.upload(self.state.own_statistics, self.sharing.codec)

    def load(self, x: Array) -> None:
        self.model.load(x)

    def _become(self, worker: int, training: bool, key: int) -> None:
        module = self.model.module
        if module.training != training:
            module.train(training)
        torch.default_generator.manual_seed(key)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(key)
        if self.model.shared_buffers:
            self.model.load_statistics(self.state.own_statistics[worker] if training else self.state.statistics)
        for name, values in self.state.local.items():
            buffer = module.get_buffer(name)
            buffer.copy_(torch.tensor(values[worker]).view(buffer.shape))

    def _batch(self, part: Part, rows: Array) -> list[Any]:
        # Copied into PyTorch's own memory, since its kernels round differently at different alignments.
        return [torch.tensor(values[rows], device=self.device) for values in self.parts[part][:2]]

    def mean_gradient(self, worker: int, part: Part, rows: Array, key: int) -> Array:
        self._become(worker, True, key)
        inputs, targets = self._batch(part, rows)
        loss = self.losses[part](self.model.module(inputs), targets).mean()
        gradients = torch.autograd.grad(loss, self.model.parameters, materialize_grads=True)
        self.state.own_statistics[worker] = self.model.statistics()
        for name, values in self.state.local.items():
            values[worker] = flat([self.model.module.get_buffer(name)])
        return flat([gradient.to_dense() for gradient in gradients])

    def mean_scores(self, worker: int, part: Part, rows: Array) -> dict[str, float]:
        self._become(worker, False, 0)
        loss = accuracy = 0.0
        with torch.no_grad():
            for start in range(0, rows.size, _MEASURED_ROWS):
                inputs, targets = self._batch(part, rows[start : start + _MEASURED_ROWS])
                outputs, share = self.model.module(inputs), len(inputs) / rows.size
                loss += share * float(self.losses[part](outputs, targets).mean())
                if part == "test" and self.classifies:
                    accuracy += share * float((outputs.argmax(1) == targets).float().mean())
        return {"loss": loss, "accuracy": accuracy}
