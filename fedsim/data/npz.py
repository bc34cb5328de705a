"""NumPy archives: a matrix `X`, or the arrays of a CSR matrix, and a vector `y`."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError, located, unknown
from fedsim.data.dataset import LABEL_NAMES, Dataset, complete_rows, row_number
from fedsim.data.limits import check_bytes, check_size
from fedsim.data.options import DataOptions

_MATRIX_NAMES = ("x", "features", "data", "a")
_LABEL_NAMES = (*LABEL_NAMES, "targets", "b")
_CSR = ("data", "indices", "indptr", "shape")


def _array(archive: Any, names: tuple[str, ...], what: str) -> Array:
    if len(found := [key for key in archive if key.lower() in map(str.lower, names)]) != 1:
        raise InputError(f"it needs one array for {what}, called {' or '.join(names)}, and has: {', '.join(archive)}")
    return archive[found[0]]  # type: ignore[no-any-return]


def _named(archive: Any, option: str, name: str | int) -> tuple[str]:
    """An option names a whole array here, not a column of X."""
    if str(name).lower() not in map(str.lower, archive):
        others = [key for key in archive if key.lower() not in (*_MATRIX_NAMES, *_CSR, "format")]
        raise InputError(f"{option} must name an array beside the features: {unknown('array', str(name), others)}")
    return (str(name),)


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
    return values.ravel().astype(str) if values.dtype.kind in "US" else values.ravel()


def dataset(source: str, rows: Any, labels: Array, owners: Array | None, drop_missing: bool) -> Dataset:
    """From arrays of the right shapes. Labels and ids are numbers or words."""
    # A product with zeros is NaN just where a row has an entry that is not finite.
    with np.errstate(invalid="ignore"):
        faults = [(np.isnan(rows @ np.zeros(rows.shape[1])), "a feature is NaN or infinite")]
    for name, values in (("label", labels), ("worker", owners)):
        if values is not None:
            faults.append(
                (values == "" if values.dtype.kind == "U" else ~np.isfinite(values), f"the {name} is missing")
            )
    found = Dataset(source, rows, labels.astype(object if labels.dtype.kind == "U" else float), owners)
    return found.where(complete_rows(faults, row_number, drop_missing))


def _read(path: Path, options: DataOptions, training: bool) -> Dataset:
    owners = None
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            assert archive.zip is not None
            check_bytes("it", sum(member.file_size for member in archive.zip.infolist()))
            rows = _matrix(archive)
            count = rows.shape[0]
            names = _LABEL_NAMES if options.target is None else _named(archive, "target", options.target)
            labels = _vector(archive, names, "the labels", count)
            if options.worker_column is not None and training:
                owners = _vector(archive, _named(archive, "worker_column", options.worker_column), "the workers", count)
    except InputError:
        raise
    except (ValueError, TypeError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"it is damaged, or is not an .npz file of plain arrays: {error}") from None
    return dataset(str(path), rows, labels, owners, options.drop_missing)


def read(paths: list[Path], options: DataOptions) -> list[Dataset]:
    datasets: list[Dataset] = []
    for path in paths:
        with located(str(path)):
            datasets.append(_read(path, options, training=not datasets))
    return datasets
