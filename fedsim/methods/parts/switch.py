"""Follow the objective's subgradient while mean g_i(x) ≤ c, and otherwise the constraint's."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

import msgspec

from fedsim.methods.descent import DescentState

Slack: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]
"""An iterate may pass c by this share of what the iterates in a mean output have left unused."""
Risk: TypeAlias = Annotated[float, msgspec.Meta(gt=0, lt=0.5)]
"""β: with noisy oracles, the theorem holds with probability 1 − 2β."""


@dataclass
class Switch(DescentState):
    spare: float = 0.0
    """Σ weight·(c − g) over the iterates in the output. While it is not negative, convexity gives g(output) ≤ c."""

    def admits(self, g: float, threshold: float, slack: float) -> bool:
        """Whether x, at which the constraint is `g`, counts as feasible."""
        if not slack or self.output.kind == "last":
            return g <= threshold
        excess = self.output.weight * (g - threshold)
        if feasible := excess <= slack * self.spare:
            self.spare -= excess
        return feasible
