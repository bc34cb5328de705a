"""Which rounds the history records."""

import math

from fedsim.planning.plan import Plan
from fedsim.runtime.run.assignment import Row

_SPACING = 0.045
"""By default rows are this share apart, in rounds and in bytes, so that they resolve a run wherever it stops."""
_NEAR_BUDGET = 1.5
"""Within so many mean rounds of a budget every round is recorded, since runs are compared at the last."""


class HistorySchedule:
    """It depends only on the last row, so that a resumed run records what an unbroken one does."""

    def __init__(self, plan: Plan) -> None:
        self._every, self._gap = plan.spec.evaluate_every, plan.history_gap
        self._budget = plan.spec.stop.bytes or math.inf
        self._seconds = plan.spec.stop.seconds or math.inf
        self.dense = not (self._every or self._gap)
        self.next_round = 0
        self._next_bytes = math.inf

    def recorded(self, row: Row) -> None:
        round = row["round"]
        if self._every:
            self.next_round = round - round % self._every + self._every
            return
        gap = max(1, int(_SPACING * round))
        if self._gap:
            # Shorter at first, where most happens.
            gap = max(gap, min(self._gap, max(round, self._gap // 8)))
        else:
            self._next_bytes = (1 + _SPACING) * (row["uplink_bytes"] + row["downlink_bytes"])
        self.next_round = round + gap

    def bytes_limit(self, round: int) -> float:
        """From `round` on, no row is due before `next_round` until the bytes pass this."""
        return min(self._next_bytes, self._budget * (round or 1) / ((round or 1) + _NEAR_BUDGET))

    def due(self, round: int, total_bytes: int, seconds: float) -> bool:
        near_the_end = seconds * (round + _NEAR_BUDGET) > self._seconds * (round or 1)
        return round >= self.next_round or total_bytes > self.bytes_limit(round) or near_the_end
