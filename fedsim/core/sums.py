"""Sums over workers. They add row after row, so they round alike however the rows are split among ranks."""

from fedsim.core.arrays import Array
from fedsim.core.jit import kernel


@kernel
def add_rows(total: Array, rows: Array) -> None:
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            total[column] += rows[row, column]
