"""A thread on each rank that notices frozen ranks and a dead launcher, and passes stop signals on.

It costs the rounds nothing, and a slow round cannot trip it, since the thread goes on answering meanwhile.
Rank 0 watches all the others, and rank 1 watches rank 0.
"""

import os
import sys
import threading
from pathlib import Path

from fedsim.launch.signals import Interruption
from fedsim.runtime.faults import Ending
from fedsim.runtime.mpi.transport import SideLine, Transport, allows_threads

_TICK_SECONDS = 0.2
_ALIVE, _LEAVING = 100, 101
"""Any other word is the number of a stop signal."""


def _unlink_shared_memory(prefix: bytes) -> None:
    """Of the segments that this rank has mapped. They stay mapped, and a crash then leaves no file behind."""
    if sys.platform == "linux":
        for word in set(Path("/proc/self/maps").read_bytes().split()):
            if word.startswith(b"/dev/shm/" + prefix):
                Path(os.fsdecode(word)).unlink(missing_ok=True)


class Watchdog:
    def __init__(
        self, transport: Transport, ending: Ending, interruption: Interruption, deadline_seconds: float
    ) -> None:
        self.hosts: dict[int, str] = {}
        self._transport = transport
        self._ending = ending
        self._interruption = interruption
        self._deadline_seconds = deadline_seconds
        self._line = SideLine()
        _unlink_shared_memory(b"mpich_")
        self._peers = set(range(1, transport.size)) if transport.rank == 0 else {0}
        self._heard_by = [1] if transport.rank == 0 else [0]
        # Ticks, not clock time: none pass while the whole machine or job is suspended.
        self._last_heard = dict.fromkeys(self._peers if transport.rank <= 1 else (), 0)
        self._left: set[int] = set()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="watchdog", daemon=True)
        if allows_threads():
            self._thread.start()

    def _listen(self, tick: int) -> None:
        for peer, word in self._line.news():
            if word == _LEAVING:
                self._left.add(peer)
                self._last_heard.pop(peer, None)
            elif word == _ALIVE:
                self._last_heard[peer] = tick
            else:
                self._interruption.pass_on(word)

    def _watch(self) -> None:
        parent, tick, passed_on = os.getppid(), 0, False
        patience = self._deadline_seconds / _TICK_SECONDS
        while not self._closing.wait(_TICK_SECONDS):
            tick += 1
            if os.getppid() != parent:
                _unlink_shared_memory(b"sm_segment.")  # Open MPI leaves that to its launcher
                os._exit(1)
            self._listen(tick)
            if self._interruption.signal and not passed_on:
                passed_on = True
                for peer in self._peers:
                    self._line.tell(peer, self._interruption.signal)
            if tick % max(1, int(patience / 10)) == 0:
                for peer in self._heard_by:
                    self._line.tell(peer, _ALIVE)
            for peer, heard in self._last_heard.items():
                if tick - heard > patience:
                    where = f" on {self.hosts[peer]}" if peer in self.hosts else ""
                    self._ending.end_the_job(
                        f"rank {peer}{where} is frozen or cut off: it has given no sign of life for "
                        f"{self._deadline_seconds:g} s. To wait longer, raise deadline_seconds.",
                    )

    def close(self) -> None:
        """Every rank calls this, so that no message is left on the way."""
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()
        for peer in self._peers:
            self._line.tell(peer, _LEAVING)

        def all_left() -> bool:
            self._listen(0)
            return self._left == self._peers

        self._transport.wait(all_left)
        self._line.close()
