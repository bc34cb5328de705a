"""A PyTorch problem in a run. A cohort has one module, into which each worker's buffers are loaded in its turn."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.launched import rank_on_this_host
from fedsim.core.randomness import Draws
from fedsim.core.recycling import recycled
from fedsim.core.rows import Rows
from fedsim.core.space import Space
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink
from fedsim.problems.extras import users_function
from fedsim.problems.neural.pytorch.coordinator import WEIGHT, Averaged, Sharing
from fedsim.problems.neural.pytorch.model import Model, dense_gradients, find_device, flat
from fedsim.problems.neural.pytorch.problem import Findings, Torch
from fedsim.problems.neural.pytorch.rows import batch_of
from fedsim.problems.neural.pytorch.scoring import Mean, Scorer
from fedsim.problems.neural.pytorch.shortcuts import Shortcuts
from fedsim.problems.neural.pytorch.steps import TORCH_HAS, Walk
from fedsim.problems.neural.supervised import Part, SupervisedOracle
from fedsim.problems.training import Trainer, Training


class Resident:
    """What a process builds once, whichever of its workers it computes."""

    def __init__(self, problem: Torch, findings: Findings, space: Space) -> None:
        torch.set_num_threads(problem.threads)
        self.findings = findings
        self.device = find_device(problem.device, rank_on_this_host())
        self.model = model = Model(problem, self.device)
        model.allow_lone_rows()
        self.scorer = Scorer(problem, model.module)
        self.shortcuts = Shortcuts(model.module)
        if findings.takes_shortcuts and self.device.type == "cpu":
            self.shortcuts.take()
        self.collate = users_function(problem.collate) if problem.collate else None
        self.first_statistics = model.statistics()
        buffers = {name: model.module.get_buffer(name) for name in model.local_buffers}
        self.first_buffers = {name: flat([own]) for name, own in buffers.items() if name not in findings.constants}
        self.constants = {name: buffers[name].clone() for name in findings.constants}
        self.sharing = Sharing(problem.share_buffers_every, self.first_statistics.size, space)

    def check_constants(self) -> None:
        for name, first in self.constants.items():
            if not torch.equal(first, self.model.module.get_buffer(name)):
                raise InputError(
                    f"the buffer {name} has changed, but the first step left it alone, so the workers share one copy. "
                    "Write to it in every training step, if only by adding 0."
                )


@dataclass
class Buffers(Averaged):
    own_statistics: PerWorker
    local: dict[str, PerWorker]


class TorchOracle(SupervisedOracle, Trainer):
    state: Buffers
    problem: Torch

    def __init__(self, workers: Array, problem: Torch, shard: dict[str, Any], resident: Resident) -> None:
        super().__init__(workers, problem, shard)
        self.resident, self.model, self.sharing = resident, resident.model, resident.sharing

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

    def _become(self, worker: int, training: bool) -> None:
        module = self.model.module
        if module.training != training:
            module.train(training)
            module.zero_grad()  # an evaluation may have run backward passes of its own
        if self.model.shared_buffers:
            self.model.load_statistics(self.state.own_statistics[worker] if training else self.state.statistics)
        for name, values in self.state.local.items():
            buffer = module.get_buffer(name)
            buffer.copy_(torch.tensor(values[worker]).view(buffer.shape))

    def _keep_buffers(self, worker: int) -> None:
        if self.model.shared_buffers:
            self.state.own_statistics[worker] = self.model.statistics()
        for name, values in self.state.local.items():
            values[worker] = flat([self.model.module.get_buffer(name)])

    def _batch(self, part: Part, rows: Array, key: int | None) -> Any:
        """`key` seeds what `collate` and the module draw."""
        device, shard = self.resident.device, self.parts[part]
        if key is not None:
            torch.default_generator.manual_seed(key)
            if device.type == "cuda":
                torch.cuda.default_generators[device.index].manual_seed(key)
        return batch_of(shard.inputs, shard.targets, rows, self.resident.collate, device)

    def mean_gradient(self, worker: int, part: Part, rows: Array, key: int) -> Array:
        self._become(worker, True)
        loss = self.resident.scorer.loss(part, self._batch(part, rows, key))
        gradient = flat(dense_gradients(loss, self.model.parameters))
        self._keep_buffers(worker)
        return gradient

    def trains_with(self, training: Training) -> bool:
        return type(training.optimizer) in TORCH_HAS

    def train(
        self, x: Array, training: Training, memory: Rows | None, drift: Array | None, adding_to: Array | None
    ) -> Array:
        steps, scorer, shortcuts = list(self.local_batches(training)), self.resident.scorer, self.resident.shortcuts
        total = adding_to
        if total is None:
            total = recycled(self.workers.size * x.shape[-1] * x.itemsize).view(x.dtype).reshape(self.workers.size, -1)
        for worker, result in enumerate(total):
            start = x if x.ndim == 1 else x[worker]
            stored, place = (memory, worker) if memory else (training.optimizer.blank_memory(1, start.size, x.dtype), 0)
            own = {name: rows[place] for name, rows in stored.items()}
            own_drift = drift if drift is None or drift.ndim == 1 else drift[worker]
            self._become(worker, True)
            walk = Walk(self.model.parameters, start, training, self.problem.l2, own, own_drift)
            for rows, keys in steps:
                if rows[worker].size:
                    batch = self._batch("objective", rows[worker], keys[worker])
                    walk.step(scorer.loss("objective", batch), shortcuts.factors)
            walk.finish(result, adds=adding_to is not None)
            self._keep_buffers(worker)
        return total

    def _means(self, worker: int, part: Part, rows: Array, all_metrics: bool) -> dict[str, Mean]:
        self._become(worker, False)
        sums: dict[str, Array] = defaultdict(lambda: np.zeros(2))
        at_once = self.resident.findings.measured_rows
        for start in range(0, rows.size, at_once):
            some = rows[start : start + at_once]
            batch = self._batch(part, some, None if start else 0)
            for name, (value, weight) in self.resident.scorer.scores(part, batch, some.size, all_metrics).items():
                sums[name] += (value * weight, weight) if weight else 0
        return {name: Mean(total / (weight or 1), weight) for name, (total, weight) in sums.items()}

    def mean_scores(self, worker: int, part: Part, rows: Array) -> dict[str, float]:
        return {"loss": self._means(worker, part, rows, False)["loss"].value}

    def measure(self, x: Array, draws: Draws) -> dict[str, Array]:
        """Each worker's means, and what they weigh: its rows or, as for a language model, its tokens."""
        self.resident.check_constants()
        measures: dict[str, Array] = {}
        for part, columns in self.resident.findings.columns.items():
            measures |= {name + end: np.zeros(self.workers.size) for name in columns.values() for end in ("", WEIGHT)}
            most = self.problem.evaluate_rows if part == "objective" else None
            for worker, rows, _ in self._each(x, part, self._rows(part)):
                some = rows[:: math.ceil(rows.size / most)] if most else rows
                for name, mean in self._means(worker, part, some, len(columns) > 1).items():
                    if name not in columns:
                        raise InputError(f"metrics must give the same names for every batch, and '{name}' is new")
                    measures[columns[name]][worker] = mean.value
                    measures[columns[name] + WEIGHT][worker] = mean.weight * rows.size / some.size
        measures["objective"] += self._penalty(x)
        if "constraint" in self.parts:
            measures["constraint"] = self._excess(x, self._rows("constraint"))
        return measures
