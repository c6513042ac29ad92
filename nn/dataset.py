"""The rows that `fit` trains and validates on: checked, split and cut into batches."""

from __future__ import annotations

from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

import autograd as ag

from .arrays import as_array
from .seeding import generator

SPLIT_SEED = 2_718_281_828  # not 0 or 42, which may have made the user's data


class Dataset(NamedTuple):
    """Inputs and targets, row for row."""

    x: npt.NDArray[Any]
    y: npt.NDArray[Any]

    def take(self, rows: npt.NDArray[Any]) -> Dataset:
        """The given rows, in the given order."""
        return Dataset(self.x.take(rows, axis=0), self.y.take(rows, axis=0))

    def shuffled(self) -> Dataset:
        """All the rows, in a new random order."""
        return self.take(generator.permutation(len(self.x)))


def as_dataset(x: Any, y: Any, name: str) -> Dataset:
    """Arrays, tensors, lists or pandas objects, as finite arrays with as many rows each."""
    data = Dataset(_finite_rows(x, f"{name} x"), _finite_rows(y, f"{name} y"))
    if len(data.x) != len(data.y):
        raise ValueError(f"{name} x has {len(data.x)} rows and y has {len(data.y)}")
    return data


def _finite_rows(data: Any, name: str) -> npt.NDArray[Any]:
    array = as_array(data, name)
    if not array.ndim or not array.size:
        raise ValueError(f"{name} must have a row for each sample, got shape {array.shape}")
    ag.require(np.isfinite(array), array, name + ": the {} is not a finite number")
    return array.astype(np.float32) if array.dtype == np.float16 else array


def validation_pair(validation: Any, x: Any, y: Any) -> Dataset:
    """The validation data that goes with the training data `x` and `y`."""
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise TypeError("fit: validation must be a pair (x, y), or the fraction to hold out")
    for ours, theirs in zip((x, y), validation, strict=True):
        tables = hasattr(ours, "columns") and hasattr(theirs, "columns")
        if tables and list(ours.columns) != list(theirs.columns):
            raise ValueError(
                f"fit: the training data has the columns {list(ours.columns)}, "
                f"the validation data {list(theirs.columns)}"
            )
    return as_dataset(validation[0], validation[1], "fit: validation")


def split(data: Dataset, fraction: Real) -> tuple[Dataset, Dataset]:
    """The rows to train on, and a scattered `fraction` to validate on: the same every time.

    A new split would validate on rows that an earlier call, or an earlier session, trained on.
    """
    rows = len(data.x)
    held = round(float(fraction) * rows)
    if not 0 < held < rows:
        raise ValueError(
            f"fit: validation={fraction} would hold out {held} of {rows} rows. "
            "Give a fraction that leaves some on both sides"
        )
    # Each position draws a ticket, which it keeps if rows are added. RandomState's numbers, unlike
    # a Generator's, are the same in every version of NumPy.
    order = np.random.RandomState(SPLIT_SEED).random_sample(rows).argsort(kind="stable")
    return data.take(np.sort(order[held:])), data.take(order[:held])


def batches(rows: int, size: int, smallest: int = 1) -> list[slice]:
    """Slices of `size` rows. A remainder below `smallest` joins the batch before it."""
    starts = range(0, max(rows - smallest + 1, 1), size)
    return [slice(start, stop) for start, stop in pairwise([*starts, rows])]
