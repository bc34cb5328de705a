"""A cohort's side of a run whose rounds may go on without some of their workers.

Such a worker's state is put back to what it was before the messages that were not used, whatever the method. So its
error buffer or shift is that of a worker who sat the round out. Its samples, and its problem's state, stay as they are.
"""

from contextlib import suppress

import numpy as np

from fedsim.core import state
from fedsim.core.arrays import Mask
from fedsim.core.rows import Rows
from fedsim.runtime.links.selective import DismissedError, SelectiveCohortEnd
from fedsim.runtime.run.sampled_cohort import SampledCohortRun


class SelectiveCohortRun(SampledCohortRun):
    link: SelectiveCohortEnd

    def _rows(self) -> Rows:
        return state.split(self._state(), self.link.workers.size)[1]

    def _on_receipt(self, leaving: Mask) -> None:
        for path, rows in self._rows().items():
            # The method's rows count for those who stay, and the others' for those who leave.
            settled = self.link.present if path.startswith("method/") else leaving
            self._kept.setdefault(path, np.zeros_like(rows))[settled] = rows[settled]

    def _work(self) -> None:
        link = self.link
        link.present, link.on_receipt, link.channels.journal = np.ones(link.workers.size, bool), self._on_receipt, []
        self._kept = {path: rows.copy() for path, rows in self._rows().items()}
        with suppress(DismissedError):
            super()._work()
        if not link.present.all():
            for path, rows in self._rows().items():
                rows[~link.present] = self._kept[path][~link.present] if path in self._kept else 0
