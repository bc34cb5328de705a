"""Checking a study's runs against the invariants, in one launch."""

from tempfile import TemporaryDirectory

from fedsim.launch.events import Event
from fedsim.study.files import Source, read_study
from fedsim.study.objects import refuse_inside_a_plugin, spelt
from fedsim.study.request import Request
from fedsim.study.submit import submit

WORKERS = 5


def violations(study: Source) -> dict[str, list[str]]:
    """For each run of a short study, by label: how its iterates or bytes depend on what they must not.

    Each run is repeated with five workers on 2, 3 and 6 ranks, resumed on 4, and evaluated less often.
    """
    refuse_inside_a_plugin()
    found = {}

    def listen(event: Event) -> None:
        if event["event"] == "checked":
            found[event["label"]] = event["violations"]

    with TemporaryDirectory() as out:
        request = Request(read_study(spelt(study), [f"workers={WORKERS}"]), out, task="conform")
        submit(request, WORKERS + 1, listen)
    return found
