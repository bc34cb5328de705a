"""The ids that say which worker holds a row. An id is text, exactly as typed."""

from itertools import takewhile
from math import isfinite

import numpy as np
import pandas as pd

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.data.cells import MISSING, MISSING_NUMBER, PLAIN, Notation


def ranks(cells: Array, verbatim: bool = False, drop_missing: bool = False, notation: Notation = PLAIN) -> Array:
    """Each row's place among the sorted ids, or NaN. They sort as numbers if all are.

    NA is a missing id among numbers. Among words it is a region or a name, unless missing values are expected.
    """
    codes, typed = pd.factorize(cells)
    which, ids = pd.factorize(pd.Index(typed, "string").str.strip().str.normalize("NFC"), sort=True)
    if not verbatim and (rounded := ids[ids.str.fullmatch(r"\d([.,]\d{1,5})?E\+\d\d")]).size:
        raise InputError(
            f"the worker's id '{rounded[0]}' is a long number that a spreadsheet has rounded, so workers may have "
            "merged. Export the ids as text or, if they are right, list their column in text_columns."
        )
    present = ~ids.str.lower().isin(MISSING_NUMBER)
    numbers = list(takewhile(isfinite, map(notation.number, ids[present].tolist())))
    worded = len(numbers) < present.sum()
    if worded and drop_missing and not verbatim and "NA" in ids:
        raise InputError(
            "the worker's id 'NA' may be a name or a gap. For a name, list its column in text_columns. "
            "For a gap, empty those cells."
        )
    spellings = {""} if verbatim or (worded and not drop_missing) else MISSING if worded else MISSING_NUMBER
    keys = np.full(ids.size, np.inf)
    keys[present] = np.inf if worded else numbers
    # The sort is stable, so words, and ids that are one number as floats, stay in the order of their text.
    places = keys.argsort(kind="stable").argsort().astype(float)
    places[ids.str.lower().isin(spellings)] = np.nan
    return places[which][codes]  # type: ignore[no-any-return]
