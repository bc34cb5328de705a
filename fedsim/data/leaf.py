"""LEAF's JSON: `user_data` maps each user, who becomes a worker, to its rows `x` and labels `y`."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError, located
from fedsim.data import ids, npz, text
from fedsim.data.dataset import Dataset
from fedsim.data.limits import check_size
from fedsim.data.options import DataOptions


class _User(msgspec.Struct):
    x: msgspec.Raw
    """Parsed a user at a time, since Python's floats take four times an array's memory."""
    y: list[float | str | None]


class _File(msgspec.Struct):
    user_data: dict[str, _User]


def _users(path: Path, encoding: str) -> dict[str, _User]:
    try:
        return msgspec.json.decode(text.read(path, encoding), type=_File).user_data
    except msgspec.DecodeError as error:
        raise InputError(f"JSON is read in LEAF's layout only, and this is damaged or in another: {error}") from None


def _rows(user: _User) -> Array:
    try:
        rows = np.array(msgspec.json.decode(user.x), float, ndmin=1)
    except (ValueError, TypeError, OverflowError):
        raise InputError(
            "x must be rows of numbers, all of one length. Turn text or images into numbers first."
        ) from None
    if len(rows) != len(user.y):
        raise InputError(f"x has {len(rows)} rows and y has {len(user.y)}")
    return rows.reshape(len(rows), -1)


def _dataset(path: Path, options: DataOptions) -> Dataset:
    """LEAF splits a set over the files of a folder. A user without rows is no worker."""
    names: list[str] = []
    blocks: list[Array] = []
    labels: list[Any] = []
    for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
        with located(str(file)):
            for name, user in _users(file, options.encoding).items():
                if not user.y and not msgspec.json.decode(user.x):
                    continue
                with located(f"user '{name:.60}'"):
                    blocks.append(rows := _rows(user))
                    if rows.shape[1] != blocks[0].shape[1]:
                        raise InputError(f"its rows have {rows.shape[1]} features, and others {blocks[0].shape[1]}")
                names.append(name)
                labels += user.y
            check_size("it", len(labels), blocks[0].shape[1] if blocks else 0)
    with located(str(path)):
        if not blocks:
            raise InputError("it has no rows")
        try:
            targets = np.array(labels, float)
        except ValueError:
            targets = np.array(["" if label is None else label for label in labels], str)
        owners = np.repeat(ids.ranks(np.array(names, object), verbatim=True), list(map(len, blocks)))
        return npz.dataset(str(path), np.concatenate(blocks), targets, owners, options.drop_missing)


def read(paths: list[Path], options: DataOptions) -> list[Dataset]:
    return [_dataset(path, options) for path in paths]
