"""Whether a run got nowhere, and why that may be."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.report.numbers import count
from fedsim.results.reading import Run

_NEAR_THE_START, _LITTLE_CLOSED, _NO_LONGER_CLOSING = 0.95, 0.5, 0.02
"""Shares of the first error: what is left at the end, twice, and what the run's second half closed."""
_MUCH_LEFT = 0.25
"""A run that is only slow counts too, where its problem names a likely cause."""
_ROUNDING = 1e-9
_FEW_EXCHANGES, _MANY_ROUNDS = 6, 100


def _spent_its_budget(run: Run) -> bool:
    return bool(run.record["stop"].keys() & {"bytes", "seconds"}) and not run.record["cut_short"]


def _errors(run: Run) -> Array:
    """By row: how far the model is from solved. Without f*, the size of the first loss stands for the first gap."""
    history = run.history
    constrained = run.record["constrained"] and not run.record.get("ignore_constraint")
    violation = history["constraint"].to_numpy(float).clip(min=0) if constrained else np.zeros(len(history))
    if run.record["last"].get("gap") is not None:
        return np.maximum(history["gap"].to_numpy(float), violation)  # type: ignore[no-any-return]
    if violation[0] > 0:
        # On the way to a feasible point the objective may rightly rise.
        return violation
    losses = -history["return"].to_numpy(float) if "return" in history else history["objective"].to_numpy(float)
    return losses - losses[0] + abs(losses[0])  # type: ignore[no-any-return]


def _silence(run: Run) -> str | None:
    first, last = run.history.iloc[0], run.record["last"]
    exchanges = last["exchanges"] - first["exchanges"]
    if last["uplink_bytes"] == first["uplink_bytes"]:
        return f"its workers sent nothing in {count(last['round'])} rounds"
    if exchanges <= _FEW_EXCHANGES and last["round"] >= _MANY_ROUNDS:
        return f"it had only {count(exchanges)} exchanges in {count(last['round'])} rounds"
    return None


def stall(run: Run) -> str | None:
    """For a run that went on to its end without reaching a target: what is wrong, and its likely cause."""
    errors, rounds = _errors(run), run.history["round"].to_numpy()
    if rounds[-1] == 0 or not errors[0] > _ROUNDING * abs(run.history["objective"].iloc[0]):
        return None
    left = errors[-1] / errors[0]
    lately = (errors[np.searchsorted(rounds, rounds[-1] / 2, "right") - 1] - errors[-1]) / errors[0]
    # Without f*, a loss that has settled at half of its start may well be the least there is.
    knows_optimum = run.record["last"].get("gap") is not None
    stepped = "step" in run.record
    if left > 0.1 and (silence := _silence(run)):
        return f"{silence}. Let it communicate more often, as with a larger p or fewer local steps, or give more rounds"
    if left > 1 + _ROUNDING:
        return "it ends above its start" + (". The step may be too large" if stepped else "")
    if left > _NEAR_THE_START:
        if _spent_its_budget(run) and lately > 0:
            return None
        if knows_optimum or left > 1 - _NO_LONGER_CLOSING / 2:
            cause = "The step may be too small, or the rounds too few" if stepped else "The rounds may be too few"
            return f"it ends near its start. {cause}"
    if knows_optimum and left > _LITTLE_CLOSED and lately < _NO_LONGER_CLOSING:
        other = "step" if stepped else "method"
        return f"{left:.0%} of its first gap is left, and it is no longer closing it. Another {other} may do better"
    if knows_optimum and left > _MUCH_LEFT and run.record.get("hints") and not _spent_its_budget(run):
        return f"{left:.0%} of its first gap is left"
    return None
