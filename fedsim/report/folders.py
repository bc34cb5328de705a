"""The result folders that a report is asked for."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from fedsim.core.errors import InputError
from fedsim.results.reading import Results

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def as_paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def _prefixes(folders: Sequence[Path]) -> list[str]:
    """What tells the folders apart, from their paths as the user typed them."""
    if len(folders) == 1:
        return [""]
    for depth in range(1, 1 + max(len(folder.parts) for folder in folders)):
        endings = [str(Path(*folder.parts[-depth:])) for folder in folders]
        if len(set(endings)) == len(folders):
            break
    return [f"{ending}: " for ending in endings]


def open_folders(folders: Paths, all_runs: bool = False) -> dict[str, Results]:
    """By what their runs' names begin with."""
    if not (paths := list({folder.resolve(): folder for folder in as_paths(folders)}.values())):
        raise InputError("a report needs at least one result folder")
    return {prefix: Results(folder, all_runs) for folder, prefix in zip(paths, _prefixes(paths), strict=True)}
