"""A run whose server is not rank 0. Its checkpoints and results pass through rank 0, which alone has the files."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from fedsim.planning.plan import Plan
from fedsim.runtime.mpi.transport import Transport
from fedsim.runtime.run.assignment import Assignment, Outcome
from fedsim.runtime.run.snapshots import received


def send_series(transport: Transport, peer: int, values: Iterable[dict[str, Any]]) -> None:
    for value in values:
        transport.send_value(peer, value, "checkpoint")
        transport.flush()
    transport.send_value(peer, None, "checkpoint")


class Relay:
    """The server's end."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def assignment(self, plan: Plan, order: dict[str, Any]) -> Assignment:
        return Assignment(
            plan,
            self if order["checkpoints"] else None,
            lambda round: self._transport.send_value(0, ["progress", round], "control"),
            store=partial(self.report, "store") if order["store"] else None,
            stored_round=order["stored_round"],
        )

    def report(self, what: str, outcome: Outcome) -> None:
        self._transport.send_value(0, [what, {**vars(outcome), "plan": None}], "control")
        self._transport.flush()

    def save(self, head: dict[str, Any], blocks: Iterable[dict[str, Any]]) -> None:
        self._transport.send_value(0, ["save", head], "checkpoint")
        send_series(self._transport, 0, blocks)

    def load(self) -> Iterator[dict[str, Any]]:
        return received(self._transport, 0)


def attend(transport: Transport, server: int, assignment: Assignment) -> Outcome | None:
    """Rank 0's end: act on the server's next message. Returns the outcome once the run has ended."""
    what, content = transport.receive_value(server)
    if what == "progress":
        assignment.progress(content)
    elif what == "save":
        assert assignment.checkpoints is not None
        assignment.checkpoints.save(content, received(transport, server))
    elif what == "store":
        assert assignment.store is not None
        assignment.store(Outcome(**{**content, "plan": assignment.plan}))
    else:
        return Outcome(**{**content, "plan": assignment.plan})
    return None
