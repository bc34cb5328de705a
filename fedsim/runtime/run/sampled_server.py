"""The server's side of a run that samples workers."""

from typing import Any

from fedsim.runtime.links.ends import ends_of
from fedsim.runtime.links.sampled import SampledServerEnd
from fedsim.runtime.run.assignment import Row
from fedsim.runtime.run.server import ServerRun


class SampledServerRun(ServerRun):
    links: SampledServerEnd

    def _connect(self) -> SampledServerEnd:
        end: type[SampledServerEnd] = ends_of(self.plan)[0]
        return end(self.transport, self.cohorts, self.plan, self.assignment.first_new_round, self.method)

    def _briefing(self) -> dict[str, Any]:
        of_problem = {f"problem/{path}": value for path, value in self.coordinator.briefing().items()}
        return self.links.replica_state() | of_problem

    def _speaker(self) -> int:
        return self.links.last_active

    def _start(self) -> None:
        super()._start()
        self.links.s = self.s
        self.links.flush()

    def _restore(self, head: Row) -> None:
        super()._restore(head)
        self.links.resume()

    def _round(self, round: int) -> None:
        links = self.links
        self._count_iterate(round)
        links.begin_round(round)
        self.coordinator.begin_round(links)
        self.method.server_round(self.s, links)
        links.flush()
        self.coordinator.end_round(links)
        links.flush()
