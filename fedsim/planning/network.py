"""A run's simulated network, and whether its method can run on it."""

import math

from fedsim.core.errors import InputError
from fedsim.methods.base import Method
from fedsim.network.profile import Profile
from fedsim.planning.resolve import check_absences
from fedsim.planning.spec import RunSpec

_FOR_ASYNCHRONY = {"name": "broadband"}
"""The order of arrivals takes a clock, so an asynchronous method has a network even if the study gives none."""


def network_of(spec: RunSpec, cls: type[Method]) -> Profile | None:
    table = spec.network or (_FOR_ASYNCHRONY if cls.asynchronous else None)
    return Profile.of(table, spec.workers) if table else None


def check_network(spec: RunSpec, method: Method, profile: Profile | None) -> None:
    cuts = [key for key in ("deadline", "wait_for") if getattr(method, key)]
    if profile is None:
        if needing := [*cuts, *(["stop.seconds"] if spec.stop.seconds else [])]:
            raise InputError(f'{needing[0]} needs simulated time. Add a [network], or network = "mobile".')
        return
    invited = method.participants(spec.workers)
    if method.asynchronous:
        if cuts:
            raise InputError(f"{cuts[0]} is for synchronous methods. An asynchronous one waits for nobody.")
        check_absences(method, "asynchronous")
    if (method.wait_for or 0) > invited:
        raise InputError(f"wait_for = {method.wait_for} is more than the {invited} workers of a round")
    if cuts or profile.drops_out:
        check_absences(method, cuts[0] if cuts else "network.dropout")
    # Only round 0 needs nothing from the server. What the messages' lengths add shows once they are sent.
    least = float(profile.row("latency").min()) * min(2, spec.rounds)
    if (method.deadline or math.inf) < least:
        raise InputError(
            f"no worker can meet deadline = {method.deadline:g}: the latency alone takes {least:.3g} s a round. "
            "Give a longer deadline, in seconds."
        )
