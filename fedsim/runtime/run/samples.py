"""How many samples the busiest worker used in each round: what a synchronous round waits for."""

from array import array

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import kernel


@kernel
def _largest_growth(samples: Array, before: Array) -> int:
    """It brings `before` up to date."""
    most = 0
    for row in range(samples.size):
        most = max(most, samples[row] - before[row])
        before[row] = samples[row]
    return most


class Busiest:
    """A cohort's log, which it hands to the server when that evaluates or checkpoints."""

    def __init__(self) -> None:
        self._pairs = array("q")

    def note(self, round: int, samples: Array, before: Array) -> None:
        self._pairs.append(round)
        self._pairs.append(_largest_growth(samples, before))

    def take(self) -> Array:
        """Rounds and their largest counts in turn, since the last time."""
        pairs, self._pairs = np.array(self._pairs, np.int64), array("q")
        return pairs


def sum_over_rounds(pairs: Array) -> int:
    """Of the largest count that any cohort's log has for each."""
    if not pairs.size:
        return 0
    rounds = pairs[::2] - pairs[::2].min()
    most = np.zeros(rounds.max() + 1, np.int64)
    np.maximum.at(most, rounds, pairs[1::2])
    return int(most.sum())
