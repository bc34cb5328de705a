"""NumPy archives: a matrix `X`, or the arrays of a CSR matrix, and a vector `y`."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.data.dataset import Dataset, without_missing
from fedsim.data.limits import check_bytes, check_size
from fedsim.data.options import DataOptions
from fedsim.data.tables import LABEL_NAMES

_MATRIX_NAMES = ("x", "features", "data", "a")
_CSR = ("data", "indices", "indptr", "shape")


def _array(archive: Any, names: tuple[str, ...], what: str) -> Array:
    if len(found := [key for key in archive if key.lower() in map(str.lower, names)]) != 1:
        raise InputError(f"it needs one array for {what}, called {' or '.join(names)}, and has: {', '.join(archive)}")
    return archive[found[0]]  # type: ignore[no-any-return]


def _matrix(archive: Any) -> Any:
    if all(key in archive for key in _CSR):
        if "format" in archive and archive["format"].item() not in ("csr", b"csr"):
            raise InputError("its sparse matrix is not in CSR format")
        rows = sparse.csr_array(tuple(archive[key] for key in _CSR[:3]), tuple(archive["shape"]))
        rows.check_format()
        rows.sort_indices()
        if not rows.has_canonical_format:
            raise InputError("an index is repeated within a row")
    else:
        rows = _array(archive, _MATRIX_NAMES, "the features")
    if rows.ndim != 2 or rows.dtype.kind not in "biuf" or 0 in rows.shape:
        raise InputError(f"the features must be rows × columns of real numbers, not {rows.dtype} of shape {rows.shape}")
    count, width = rows.shape
    check_size("it", count, width, rows.size / (count * width))
    return rows.astype(float) if sparse.issparse(rows) else np.ascontiguousarray(rows, float)


def _vector(archive: Any, names: tuple[str, ...], what: str, count: int) -> Array:
    values = _array(archive, names, what)
    if values.shape not in ((count,), (count, 1)) or values.dtype.kind not in "biufUS":
        raise InputError(f"{what} must be {count} numbers or words, not {values.dtype} of shape {values.shape}")
    return values.ravel().astype(str).astype(object) if values.dtype.kind in "US" else values.ravel().astype(float)


def _read(path: Path, options: DataOptions, training: bool) -> Dataset:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            assert archive.zip is not None
            check_bytes("it", sum(member.file_size for member in archive.zip.infolist()))
            rows = _matrix(archive)
            names = (*LABEL_NAMES, "targets", "b") if options.target is None else (str(options.target),)
            vectors = {"the label": _vector(archive, names, "the labels", rows.shape[0])}
            if options.worker_column is not None and training:
                vectors["the worker"] = _vector(archive, (str(options.worker_column),), "the workers", rows.shape[0])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, TypeError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or is not an .npz file of plain arrays: {error}") from None
    # A product with zeros is NaN just where a row has an entry that is not finite.
    with np.errstate(invalid="ignore"):
        faults = [(np.isnan(rows @ np.zeros(rows.shape[1])), "a feature is NaN or infinite")]
    for name, values in vectors.items():
        absent = values == "" if values.dtype == object else ~np.isfinite(values)
        faults.append((absent, f"{name} is missing"))
    return without_missing(Dataset(str(path), rows, *vectors.values()), faults, None, options.drop_missing)


def read(paths: list[Path], options: DataOptions) -> list[Dataset]:
    train, *tests = (_read(path, options, training=not number) for number, path in enumerate(paths))
    for test in tests:
        if (width := test.features.shape[1]) != train.features.shape[1]:
            raise InputError(f"{test.source} has {width} features, and {train.source} has {train.features.shape[1]}")
        if sparse.issparse(test.features) != sparse.issparse(train.features):
            raise InputError(f"of {train.source} and {test.source}, one is sparse and one dense. Save them alike.")
    return [train, *tests]
