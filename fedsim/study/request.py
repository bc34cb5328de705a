"""What a job is asked to do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fedsim.study.files import Study


@dataclass(frozen=True)
class Request:
    study: Study
    out: str
    """An absolute path."""
    overwrite: bool = False
    task: str = "run"
    """A key of `fedsim.study.mpi_main.TASKS`."""
    options: dict[str, Any] = field(default_factory=dict)
    """The task's own, as JSON can hold them."""
    chooses_ranks: bool = False
    """Whether the user left the number of ranks to fedsim."""

    def with_advice(self, cause: str) -> str:
        """Why the job ended early and, if it has stored work to go on from, how to resume."""
        from fedsim.results.records import can_resume

        if self.task == "doctor" or not can_resume(Path(self.out)):
            return cause
        return f"{cause}\nThe same command{', without --overwrite,' if self.overwrite else ''} resumes from here."
