"""A PyTorch problem in a run. A cohort has one module, into which each worker's buffers are loaded in its turn."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array
from fedsim.core.space import Space
from fedsim.core.state import PerWorker, Shared
from fedsim.links import ServerLink, WorkerLinks
from fedsim.problems.base import Coordinator
from fedsim.problems.neural.pytorch.model import Model, find_device, find_loss, flat
from fedsim.problems.neural.pytorch.problem import Torch
from fedsim.problems.neural.supervised import Part, SupervisedOracle

BUFFERS = "buffers"
"""The file of shared statistics that is stored beside the model."""
_MEASURED_ROWS = 512


class Sharing:
    """When, and how, batch-norm statistics cross the wire."""

    def __init__(self, problem: Torch, size: int, space: Space) -> None:
        self._every = problem.share_buffers_every if size else 0
        self.codec = Codec("float32", replace(space, size=max(size, 1), shapes=()))

    def due(self, round: int) -> bool:
        return bool(self._every and round > 0 and round % self._every == 0)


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
        if self.sharing.due(workers.round):
            self.state.statistics = workers.send(workers.mean(self.sharing.codec), self.sharing.codec).copy()

    def artifacts(self) -> dict[str, Array]:
        return {BUFFERS: self.state.statistics} if self.state.statistics.size else {}


class TorchOracle(SupervisedOracle):
    state: Buffers

    def __init__(self, workers: Array, problem: Torch, shard: dict[str, Any], space: Space) -> None:
        super().__init__(workers, problem, shard)
        torch.set_num_threads(1)
        self.device = find_device(problem.device, int(workers[0]) // workers.size)
        self.model = model = Model(problem, self.device)
        self.losses = {"objective": find_loss(problem.loss), "test": find_loss(problem.loss)}
        labels = self.parts["objective"].targets
        self.classifies = problem.loss == "cross_entropy" and labels.dtype.kind == "i"
        if problem.constraint:
            self.losses["constraint"] = find_loss(problem.constraint)

        def copies(values: Array) -> Array:
            return np.repeat(values[None], workers.size, axis=0)

        local = {name: copies(flat([model.module.get_buffer(name)])) for name in model.local_buffers}
        self.state = Buffers(model.statistics(), copies(model.statistics()), local)
        self.sharing = Sharing(problem, self.state.statistics.size, space)

    def begin_round(self, server: ServerLink) -> None:
        super().begin_round(server)
        if self.sharing.due(server.round):
            server.send(self.state.own_statistics, self.sharing.codec)
            self.state.statistics = server.receive(self.sharing.codec).copy()
            self.state.own_statistics[:] = self.state.statistics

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
