"""Running a study from Python. The command line is a thin layer over this."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from fedsim.core.errors import LaunchError
from fedsim.report.terminal import progress_display
from fedsim.study.files import Source, read_study
from fedsim.study.request import Request, submit

if TYPE_CHECKING:
    from fedsim.results.reading import Results

Folder = str | os.PathLike[str]


def run_to_folder(
    source: Source, out: Folder | None, ranks: int | None, flags: Iterable[str], overwrite: bool
) -> Path | None:
    """The result folder, with its report. Under mpiexec, ranks but 0 get None."""
    study = read_study(source, flags)
    folder = Path(out or Path("results", study.name)).absolute()
    with progress_display() as listener:
        signal = submit(Request(study, str(folder), overwrite), ranks, listener)
    if signal is None:
        return None
    if signal:
        raise LaunchError("interrupted, with a checkpoint saved. The same command resumes.", 128 + signal)
    from fedsim.report.page import write_report

    write_report([folder], folder)
    return folder


def run(
    study: Source = "quickstart", out: Folder | None = None, *, ranks: int | None = None, overwrite: bool = False
) -> "Results | None":
    """Run a study (a TOML file, a bundled study's name or a dict) and open its results.

    In a script started by mpiexec, rank 0 gets the results and the other ranks None.
    """
    folder = run_to_folder(study, out, ranks, (), overwrite)
    from fedsim.results.reading import load

    return load(folder) if folder else None
