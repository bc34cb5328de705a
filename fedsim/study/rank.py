"""What each rank of a job does with a request. As a module, it is the program that the launcher starts."""

import contextlib
import json
import sys
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

from fedsim.core.errors import InputError
from fedsim.results import layout, writing
from fedsim.runtime import events
from fedsim.runtime.job import JobReport, take_part
from fedsim.runtime.session import Session
from fedsim.study.files import Study
from fedsim.study.request import Request

TASKS = {
    "run": "fedsim.study.execution:run_study",
    "tune": "fedsim.study.tuning:tune_study",
    "conform": "fedsim.study.conformance:check_study",
}
"""What rank 0 can be asked to do. Each takes (session, request, listener), and only rank 0 imports it."""


def carry_out(request: Request, listener: events.Listener) -> JobReport | None:
    """Rank 0 gets the report, and the other ranks None."""

    def lead(session: Session) -> None:
        session.spare_rank = request.spare_rank
        module, _, name = TASKS[request.task].partition(":")
        getattr(import_module(module), name)(session, request, listener)

    with contextlib.chdir(request.study.folder), threadpool_limits(1):
        report = take_part(lead)
    if report:
        writing.write_json(Path(request.out) / layout.LEDGER, report.ledger)
    return report


def main() -> None:
    values = json.loads(Path(sys.argv[1]).read_bytes())
    try:
        if report := carry_out(Request(**{**values, "study": Study(**values["study"])}), events.emit):
            events.emit({"event": "done", "signal": report.signal})
    except InputError as error:
        events.emit({"event": "refused", "message": str(error)})


if __name__ == "__main__":
    main()
