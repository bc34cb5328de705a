"""Preparing a PyTorch problem on rank 0: try the module on its rows, before any worker does."""

import gc
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from fedsim.core.errors import InputError
from fedsim.core.space import Space
from fedsim.problems.extras import users_function
from fedsim.problems.neural.pytorch.coordinator import with_summary
from fedsim.problems.neural.pytorch.dealing import dealt_rows
from fedsim.problems.neural.pytorch.model import Model, find_device, flat, gradients
from fedsim.problems.neural.pytorch.problem import Findings, Torch
from fedsim.problems.neural.pytorch.rows import batch_of
from fedsim.problems.neural.pytorch.scoring import Scorer
from fedsim.problems.neural.pytorch.shortcuts import Shortcuts
from fedsim.problems.neural.supervised import Part, SupervisedInstance

_MOST_MEASURED_ROWS, _MOST_MEASURED_OUTPUTS = 512, 1 << 24
_SMALL_BUFFER = 1024
"""Entries. A smaller buffer is kept for each worker whether or not it changes."""


class TorchInstance(SupervisedInstance):
    """It builds the module once, for x⁰ and to try it, and then lets it go."""

    def __init__(self, problem: Torch, workers: int) -> None:
        find_device(problem.device, 0)
        train, test, digest = dealt_rows(problem, workers)
        self.problem, self.parts = problem, {"objective": train}
        if problem.constraint:
            self.parts["constraint"] = train
        if test:
            self.parts["test"] = test
        model = Model(problem)
        x0, self._statistics = flat(model.parameters), model.statistics()
        shapes = tuple(tuple(parameter.shape) or (1,) for parameter in model.parameters)
        findings = self._try(model)
        del model
        gc.collect()
        super().__init__(self.parts, x0, Space(x0.size, "float32", workers, shapes), digest, asdict(findings))

    def _sample(self, part: Part) -> Any:
        """Two rows, among them those with the extreme targets."""
        inputs, targets, _ = self.parts[part]
        labels = targets.reshape(len(targets), -1)
        some = np.array([labels.min(axis=1).argmin(), len(labels) - 1 - labels.max(axis=1)[::-1].argmax()])
        collate = users_function(self.problem.collate) if self.problem.collate else None
        return batch_of(inputs, targets, some, collate, "cpu")

    def _misfit(self, part: Part, error: Exception) -> InputError:
        inputs, targets, _ = self.parts[part]
        shapes = f"inputs of shape {inputs.shape[1:]} and targets of shape {targets.shape[1:]}"
        loss = self.problem.constraint if part == "constraint" else self.problem.loss
        rows = "a batch of two rows" if inputs.dtype == object else shapes
        return InputError(f"the module and {loss} fail on {rows}: {type(error).__name__}: {error}")

    def _try(self, model: Model) -> Findings:
        """A module that does not fit its data is bad input, not a failed run."""
        scorer, columns, outputs = Scorer(self.problem, model.module.eval()), dict[Part, dict[str, str]](), 1
        measured, self._by_tokens = "test" if "test" in self.parts else "objective", False
        for part, rows in self.parts.items():
            try:
                batch = self._sample(part)
                if part != "test":
                    gradients(scorer.loss(part, batch), model.parameters)
                scores = scorer.scores(part, batch, 2, part == measured)
                outputs = max(outputs, scorer.output_entries(batch) // 2)
            except InputError:
                raise
            except (RuntimeError, ValueError, LookupError, TypeError, AttributeError) as error:
                raise self._misfit(part, error) from None
            if part != "constraint":
                columns[part] = {name: f"{'test' if part == 'test' else 'train'}_{name}" for name in scores}
                if rows.inputs.dtype != object and scores["loss"].weight not in (2, 2 * rows.targets[0].size):
                    self._by_tokens = True
        columns["objective"]["loss"] = "objective"
        self._try_summary([column for own in columns.values() for column in own.values()])
        measured_rows = min(_MOST_MEASURED_ROWS, max(1, _MOST_MEASURED_OUTPUTS // outputs))
        model.allow_lone_rows()
        model.module.train()
        return Findings(columns, measured_rows, self._constants(model, scorer), self._shortcuts_agree(model, scorer))

    def _shortcuts_agree(self, model: Model, scorer: Scorer) -> bool:
        shortcuts = Shortcuts(model.module)
        if not (self.problem.shortcuts and shortcuts.exist):
            return False
        return shortcuts.agree(lambda: scorer.loss("objective", self._sample("objective")), model.parameters)

    def _try_summary(self, columns: list[str]) -> None:
        names = [*columns, "constraint"] if self.problem.constraint else columns
        try:
            with_summary(dict.fromkeys(names, 0.5), self.problem.summary)
        except KeyError as error:
            raise InputError(f"summary asks for {error}, and the means are {', '.join(columns)}") from None

    def _constants(self, model: Model, scorer: Scorer) -> list[str]:
        """The large buffers, such as causal masks, that a training step does not write to."""
        buffers = {name: model.module.get_buffer(name) for name in model.local_buffers}
        large = {name: (own, own._version, own.clone()) for name, own in buffers.items() if own.numel() > _SMALL_BUFFER}
        if large:
            scorer.loss("objective", self._sample("objective"))
        return [
            name
            for name, (own, version, first) in large.items()
            if model.module.get_buffer(name) is own and own._version == version and torch.equal(own, first)
        ]

    def check_sampling(self) -> None:
        if self._statistics.size and self.problem.share_buffers_every > 1:
            raise InputError(
                "share_buffers_every must be 0 or 1 unless every worker is in every round, "
                "since a worker may not be there when the statistics are next due"
            )

    def coordinator_state(self) -> dict[str, Any]:
        return {"statistics": self._statistics}

    def revision(self) -> str | None:
        return "a loss that is a mean over tokens is pooled by tokens" if self._by_tokens else None

    def shard(self, workers: range) -> dict[str, Any]:
        shard = super().shard(workers)
        for part in shard["parts"].values():
            if part["inputs"].dtype == object:
                part["inputs"] = part["inputs"].tolist()
        return shard
