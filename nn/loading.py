"""Copies a state dict into the leaves of a model or an optimiser: all of it, or none."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from .arrays import as_array
from .inputs import shape_of


class IncompatibleKeys(NamedTuple):
    """The keys that `load_state_dict(strict=False)` passed over."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched>"
        return f"IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"


def load_state(
    leaves: Mapping[str, Any],
    state_dict: Mapping[str, Any],
    strict: bool,
    class_name: str,
    owner: str = "model",
) -> IncompatibleKeys:
    """Load `state_dict` into `leaves`, where a tied weight is one leaf under several names."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(
            f"load_state_dict: expected a dict of arrays, got {type(state_dict).__name__}. "
            f"Pass nn.load(path) or other_{owner}.state_dict()"
        )
    given = {leaf for name, leaf in leaves.items() if name in state_dict}
    keys = IncompatibleKeys(
        [name for name, leaf in leaves.items() if leaf not in given],
        [name for name in state_dict if name not in leaves],
    )
    problems = []
    if strict:
        problems += [f"{name!r} is missing" for name in keys.missing_keys]
        problems += [f"{name!r} is not in the {owner}" for name in keys.unexpected_keys]

    loads: dict[Any, tuple[str, npt.NDArray[Any]]] = {}
    for name, leaf in leaves.items():
        if name not in state_dict:
            continue
        try:
            array = _fitted(as_array(state_dict[name], f"load_state_dict: {name!r}"), leaf, owner)
        except _Misfit as misfit:
            problems.append(f"{name!r} {misfit}")
            continue
        first_name, first = loads.setdefault(leaf, (name, array))
        if first is not array and not np.array_equal(first, array, equal_nan=True):
            problems.append(f"{first_name!r} and {name!r} differ, but are tied in the model")

    if problems:
        raise ValueError(
            f"load_state_dict: the state does not fit this {class_name}: "
            + "; ".join(problems[:10])
            + (f"; and {len(problems) - 10} more" if len(problems) > 10 else "")
        )
    for leaf, (_, array) in loads.items():
        leaf.data = array
    return keys


class _Misfit(Exception):
    """Says why an array cannot become a leaf's data."""


def _fitted(array: npt.NDArray[Any], leaf: Any, owner: str) -> npt.NDArray[Any]:
    """A copy of `array` in the leaf's type. It may be rounded, but lose no more than that."""
    shape, dtype = shape_of(leaf), np.dtype(getattr(leaf, "dtype", float))
    if array.shape != shape:
        raise _Misfit(f"has shape {array.shape}, the {owner}'s has {shape}")
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise _Misfit(f"holds {array.dtype}, the {owner}'s holds {dtype}")
    with np.errstate(over="ignore"):
        converted = array.astype(dtype)
    kept = np.isinf(converted) == np.isinf(array) if dtype.kind == "f" else converted == array
    if not kept.all():
        raise _Misfit(f"holds {array[~kept][0]}, which is too large for the {owner}'s {dtype}")
    return converted
