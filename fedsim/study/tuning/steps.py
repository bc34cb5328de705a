"""The search along one candidate's step. It only proposes steps: the caller runs them."""

import math
from collections.abc import Callable

from fedsim.study.tuning.goals import Score, Tier

_STRIDES = (4,) * 15
"""The factors by which a step moves outwards while it improves: nine decades. From a good guess it begins with 2."""
_PROBES = 2
"""Smaller steps to try before giving up: steps that are all too large can oscillate, and look like a best one."""
_RESOLUTION = 1.2

Scores = dict[float, Score | None]
"""By step. None for one that the method refuses."""


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def best_step(scores: Scores) -> float:
    """Of steps that all diverge, the smallest is the best."""
    return min((score, step) for step, score in scores.items() if score)[1]


def _wider_side_first(best: float, tried: list[float]) -> list[float]:
    place = tried.index(best)
    neighbours = tried[place + 1 : place + 2] + tried[max(place - 1, 0) : place]
    return sorted(neighbours, key=lambda other: -round(abs(math.log(other / best)), 1))


class Line:
    def __init__(self, guided: bool, starts: int) -> None:
        """It is `guided` if it starts from a similar candidate's best step."""
        self.strides = [2, 2, *_STRIDES] if guided or starts > 1 else list(_STRIDES)
        self.probes = 0 if guided else _PROBES

    def propose(self, scores: Scores, may_pay: Callable[[Score, float], bool]) -> float | None:
        """Outwards until the best step has a worse one on each side, then between them while that may pay."""
        best, tried = best_step(scores), sorted(scores)
        score = scores[best]
        assert score is not None
        upwards = best == tried[-1] and score.tier != Tier.DIVERGED
        if self.strides and (upwards or best == tried[0]):
            stride = self.strides.pop(0)
            return rounded(best * stride if upwards else best / stride)
        for other in _wider_side_first(best, tried):
            ratio = max(other / best, best / other)
            if ratio > _RESOLUTION and may_pay(score, ratio):
                return rounded(math.sqrt(other * best))
        if self.probes and score.tier != Tier.MET:
            self.probes -= 1
            return rounded(tried[0] / 4)
        return None
