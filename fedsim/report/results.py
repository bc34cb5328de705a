"""The results that users get: a folder's runs, which can also draw themselves."""

import os
from typing import Any

import pandas as pd

from fedsim.report import paper
from fedsim.results import reading


class Results(reading.Results):
    """The runs of a result folder, by label."""

    def curves(self, y: str | list[str] | None = None, x: str | None = None, **keys: Any) -> pd.DataFrame:
        """What `plot` and `fedsim figure` draw: a row for each point, with its panel, run and settings."""
        return paper.curves(self, {"y": y, "x": x, **keys})

    def plot(self, y: str | list[str] | None = None, x: str | None = None, *, ax: Any = None, **keys: Any) -> Any:
        """Draw on Matplotlib axes, and return them. `keys` are those of a layout file, and `layout` is such a file.

        One `ax` gets all runs. A sequence gets a panel each, and so do the new axes that are made by default.
        """
        return paper.plot(self, ax, {"y": y, "x": x, **keys})


def load(folder: str | os.PathLike[str], *, all_runs: bool = False) -> Results:
    """Open a result folder. `all_runs` adds the runs that earlier studies left there."""
    return Results(folder, all_runs)
