"""A stored run's model at work: a fleet's policy on film or on trial, and a PyTorch module with its weights."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import FORMERLY, option_fields
from fedsim.core.errors import InputError, unknown
from fedsim.planning.plan import build_problem
from fedsim.problems.base import Problem
from fedsim.problems.extras import require
from fedsim.problems.neural.pytorch.coordinator import BUFFERS
from fedsim.problems.neural.pytorch.problem import Torch
from fedsim.problems.rl.fleet import MEAN, VARIANCE, Fleet
from fedsim.problems.rl.rollouts import Policy
from fedsim.problems.rl.statistics import Statistics
from fedsim.results import owned
from fedsim.results.reading import Results, Run

if TYPE_CHECKING:
    import pandas as pd

Folder = str | os.PathLike[str]
_FRAME_SECONDS = 0.04
_STREAM = 3
"""Tells these episodes' randomness from that of the robots and the first model."""


def _stored(folder: Folder, label: str | None) -> tuple[Run, Any]:
    results = Results(folder)
    if label in results.leftovers:
        results = Results(folder, all_runs=True)
    if label is not None and label not in results:
        raise unknown("run", label, results)
    run = results[next(iter(results)) if label is None else label]
    options = {key: value for key, value in run.record["problem"].items() if value is not None}
    fields = option_fields(Problem.find(options["name"]))
    former = {key: field.metadata[FORMERLY] for key, field in fields.items() if FORMERLY in field.metadata}
    return run, build_problem(former | options)


def _policy(folder: Folder, label: str | None) -> tuple[Run, Fleet, Policy]:
    run, problem = _stored(folder, label)
    if not isinstance(problem, Fleet):
        raise InputError(f"run '{run.label}' trained no policy: its problem is {run.record['problem']['name']}")
    if not np.isfinite(run.x).all():
        raise InputError(f"run '{run.label}' diverged, so it has no policy")
    agent = problem.agent()
    statistics = Statistics.initial(agent.observations)
    statistics.mean, statistics.variance = (run.array(f"{name}.npy") for name in (MEAN, VARIANCE))
    return run, problem, Policy(agent, run.x, statistics)


def _streams(seed: int, workers: Array) -> list[np.random.Generator]:
    if seed < 0:
        raise InputError("seed must be 0 or more")
    return [np.random.default_rng([seed, _STREAM, worker]) for worker in workers]


def evaluate(folder: Folder, label: str | None = None, episodes: int = 10, seed: int = 0) -> "pd.DataFrame":
    """Fresh episodes of a run's policy on every worker's robot: a row each, with its return, cost and length."""
    import pandas as pd

    run, problem, policy = _policy(folder, label)
    if episodes < 1:
        raise InputError("episodes must be 1 or more")
    workers, sampled = np.arange(run.record["workers"]), problem.evaluation == "sampled"
    with closing(problem.build(workers, episodes)) as robots:
        totals, lengths = policy.play(robots, episodes, problem.horizon, _streams(seed, workers), sampled)
    returns, costs = totals.reshape(-1, 2).T
    return pd.DataFrame(
        {"worker": workers.repeat(episodes), "return": returns, "cost": costs, "length": lengths.ravel()}
    )


def _write_gif(file: Path, frames: list[Array], seconds: float) -> None:
    from PIL import Image

    first, *rest = map(Image.fromarray, frames)
    with owned.writing(file) as stream:
        first.save(stream, "GIF", save_all=True, append_images=rest, duration=round(1000 * seconds), loop=0)


def _write_mp4(file: Path, frames: list[Array], seconds: float) -> None:
    import imageio.v3

    with owned.writing(file) as stream:
        stream.write(imageio.v3.imwrite("<bytes>", frames, extension=".mp4", fps=1 / seconds, macro_block_size=2))


_WRITERS: dict[str, Callable[[Path, list[Array], float], None]] = {".gif": _write_gif, ".mp4": _write_mp4}


def render(
    folder: Folder, label: str | None = None, file: Folder | None = None, worker: int = 0, seed: int = 0
) -> tuple[Path, float, float]:
    """Film one episode of a run's policy on one worker's robot. Returns the file, and the episode's return and cost.

    By default the run is the folder's first, and the file is policy.gif in the run's folder.
    """
    run, problem, policy = _policy(folder, label)
    path = run.folder / "policy.gif" if file is None else Path(file)
    if (suffix := path.suffix.lower()) not in _WRITERS:
        raise InputError(f"{path} must end in {' or '.join(_WRITERS)}")
    if suffix == ".mp4":
        require("rl", "imageio", "imageio_ffmpeg")
    if not 0 <= worker < run.record["workers"]:
        raise InputError(f"worker must be from 0 to {run.record['workers'] - 1}")
    owned.check([path])
    workers, frames = np.array([worker]), []
    with closing(problem.build(workers, 1, pictured=True)) as robots:
        stride = max(1, round(_FRAME_SECONDS / robots.step_seconds))

        def watch(step: int) -> None:
            if step % stride == 0:
                frames.append(robots.picture())

        sampled = problem.evaluation == "sampled"
        totals, _ = policy.play(robots, 1, problem.horizon, _streams(seed, workers), sampled, watch)
        _WRITERS[suffix](path, frames, stride * robots.step_seconds)
    return path, float(totals[0, 0, 0]), float(totals[0, 0, 1])


def trained_module(folder: Folder, label: str | None = None) -> Any:
    """A torch run's `nn.Module` with its trained parameters and shared batch-norm statistics, in evaluation mode."""
    run, problem = _stored(folder, label)
    if not isinstance(problem, Torch):
        raise InputError(f"run '{run.label}' trained no module: its problem is {run.record['problem']['name']}")
    require("torch", "torch")
    import torch

    from fedsim.problems.neural.pytorch.model import Model

    try:
        with torch.random.fork_rng():
            model = Model(problem)
    except InputError as error:
        raise InputError(f"{error} (paths start at the working folder, which must be the study's)") from None
    model.load(run.x)
    if model.shared_buffers:
        model.load_statistics(run.array(f"{BUFFERS}.npy"))
    return model.module.eval()
