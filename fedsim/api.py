"""Running a study from Python. The command line is a thin layer over this."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedsim.launch.events import Listener
from fedsim.study.files import Source, read_study
from fedsim.study.objects import handing_over, refuse_inside_a_plugin, spelt
from fedsim.study.request import Request
from fedsim.study.submit import refusing_together, submit

if TYPE_CHECKING:
    from fedsim.report.results import Results

Folder = str | os.PathLike[str]


@contextmanager
def _progress() -> Iterator[Listener]:
    """Unless someone is watching, the display loads with the first event, while the ranks are already at work."""
    with ExitStack() as stack:

        @cache
        def display() -> Listener:
            from fedsim.report.progress import progress_display

            return stack.enter_context(progress_display())

        if sys.stderr.isatty():
            display()
        yield lambda event: display()(event)


def run_to_folder(
    source: Source,
    out: Folder | None,
    ranks: int | None,
    flags: Iterable[str],
    overwrite: bool,
    tuning: dict[str, Any] | None = None,
) -> Path | None:
    """The result folder, with its report. Under mpiexec, ranks but 0 get None."""
    refuse_inside_a_plugin()
    with refusing_together():
        study = read_study(spelt(source), flags)
    task, suffix, options = ("run", "", {}) if tuning is None else ("tune", "-tuned", tuning)
    folder = Path(out or Path("results", study.name + suffix)).absolute()
    request = Request(study, str(folder), overwrite, task=task, options=options)
    with _progress() as listener:
        if not submit(request, ranks, listener):
            return None
    from fedsim.report.writing import write_report

    # The report judges by what the tuner minimised. Figures take longer than many studies, so they wait to be asked.
    weight, link = options.get("downlink_weight", 1.0), options.get("link")
    write_report(folder, downlink_weight=weight, links=link or (), figures=())
    return folder


def _opened(folder: Path | None) -> "Results | None":
    if folder is None:
        return None
    from fedsim.report.results import load

    return load(folder)


def run(
    study: Source = "quickstart", out: Folder | None = None, *, ranks: int | None = None, overwrite: bool = False
) -> "Results | None":
    """Run a study (a TOML file, a bundled study's name or a dict), write its report and open its results.

    In a script started by mpiexec, rank 0 gets the results and the other ranks None.
    """
    with handing_over(study) as named:
        return _opened(run_to_folder(named, out, ranks, (), overwrite))


def tune(
    study: Source, out: Folder | None = None, *, ranks: int | None = None, overwrite: bool = False, **options: Any
) -> "Results | None":
    """Search each run's step and lists, and open the winners' results on fresh seeds.

    `options` are those of `fedsim tune`: minimise, link, downlink_weight, seeds, trials, each, fix and patient.
    """
    options |= {key: [options[key]] for key in ("each", "fix") if isinstance(options.get(key), str)}
    with handing_over(study) as named:
        return _opened(run_to_folder(named, out, ranks, (), overwrite, options))
