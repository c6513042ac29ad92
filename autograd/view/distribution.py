"""What stands for an array that is too large to list: a histogram, and a coarse map."""

import numpy as np

from ..operands import Array

BINS = 14
MOST_ROWS = 64


def histogram(x: Array) -> list[int]:
    """How many finite entries lie in each equal part of their range. Empty if all are equal."""
    finite = x[np.isfinite(x)].astype(float) / 2  # halved, so that the range cannot overflow
    if not finite.size or (span := np.ptp(finite)) == 0:
        return []
    bins = np.minimum(((finite - finite.min()) / span * BINS).astype(int), BINS - 1)
    return list(np.bincount(bins, minlength=BINS).tolist())


def coarse(x: Array, side: int) -> tuple[Array, int, int]:
    """x as a matrix of at most `side`² cells, and the height and width of its cells.

    A cell has its entry of the largest size, so that a NaN or a spike is not averaged away.
    """
    matrix = x.reshape(-1, x.shape[-1]).astype(float)
    # A narrow array spends its cells on rows, so that a stack of attention maps keeps its pattern.
    rows = max(side, min(MOST_ROWS, side * side // matrix.shape[1]))
    height, width = -(-matrix.shape[0] // rows), -(-matrix.shape[1] // side)
    for axis, step in enumerate((height, width)):
        starts = np.arange(0, matrix.shape[axis], step)
        low, high = (f.reduceat(matrix, starts, axis) for f in (np.minimum, np.maximum))
        matrix = np.where(-low > high, low, high)
    return matrix, height, width
