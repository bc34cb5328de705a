"""One end of some streams of messages. A codec only describes them: the state that they build up is kept here."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fedsim.compressors.base import Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.form import Form
from fedsim.core import state
from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws
from fedsim.core.rows import Rows, RowTable
from fedsim.wire.frames import Frames, Reader


class Channels:
    """A stream is one worker's messages, or the broadcasts, by one of a method's codecs. `draws.workers` says whose."""

    def __init__(self) -> None:
        self.tables: dict[str, RowTable] = defaultdict(RowTable)
        """The compressors' state, by codec and side. A stream has none before its first message."""
        self.journal: list[tuple[RowTable, Array, Rows]] | None = None
        """If it is a list, it gets the state that each message was encoded from, for `take_back`."""

    @contextmanager
    def _memory(self, form: Form, side: str, workers: Array) -> Iterator[Memory]:
        table, own = self.tables[f"{form.name} {side}"], form.compressor.start(form.space, workers.size)
        state.restore(own, table.load(workers, state.flatten(own)))
        if self.journal is not None and side == "sent":
            self.journal.append((table, workers, {path: rows.copy() for path, rows in state.flatten(own).items()}))
        yield Memory(own, np.arange(workers.size))
        table.save(workers, state.flatten(own))

    def take_back(self, unheard: Array) -> None:
        """Put these workers' state back to what it was before the journal's messages, and empty the journal."""
        while self.journal:
            table, workers, before = self.journal.pop()
            lost = np.isin(workers, unheard)
            table.save(workers[lost], {path: rows[lost] for path, rows in before.items()})

    def encode(self, form: Form, rows: Array, draws: Draws) -> tuple[Array, Entries]:
        """The rows' messages in one buffer, and what they decode to."""
        if not form.has_state:
            return form.encode(rows, draws)
        with self._memory(form, "sent", draws.workers) as memory:
            return form.encode(rows, draws, memory)

    def decode(self, form: Form, source: Reader, draws: Draws) -> Entries:
        if not form.remembers:
            return form.decode(source, draws)
        with self._memory(form, "received", draws.workers) as memory:
            return form.decode(source, draws, memory)

    def decode_one(self, form: Form, message: Array, draws: Draws) -> Array:
        if not form.remembers:
            return form.decode_one(message, draws)
        vector: Array = self.decode(form, Frames(message, 1).reader(), draws).dense(form.space.size)[0]
        return vector
