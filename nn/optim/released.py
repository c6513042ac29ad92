"""Optimisers that were pickled before there were groups: all their parameters become one group."""

from typing import Any

import numpy as np

import autograd as ag

from .groups import ParamGroup, Values

_ADAM = ("lr", "betas", "eps", "weight_decay", "amsgrad", "maximize")
SETTINGS = {
    "Optimizer": ("lr",),
    "SGD": ("lr", "momentum", "dampening", "weight_decay", "nesterov", "maximize"),
    "Adam": _ADAM,
    "AdamW": _ADAM,
}


def with_a_group(old: dict[str, Any], owner: str, kind: str) -> dict[str, Any]:
    """Today's attributes, given an old optimiser's."""
    old = dict(old)
    # Version 0.1.0 kept `_lr` as a node, and the other settings as plain attributes.
    nodes = old.pop("_settings") if "_settings" in old else {"lr": old.pop("_lr")}
    given = {name: node.data for name, node in nodes.items()}
    if "_beta1" in given:
        given["betas"] = given["_beta1"], given["_beta2"]

    rows: list[tuple[Any, ...]] = []
    if kind == "SGD":
        rows = _joined(old.pop("_state"), count=2)
    elif kind in ("Adam", "AdamW"):
        rows = old.pop("_averages") if "_averages" in old else _with_roots(old.pop("_state"))
        rows = _joined(rows, count=1)
        given["amsgrad"] = rows[0][-1] is not None

    defaults = {name: given[name] if name in given else old.pop(name) for name in SETTINGS[kind]}
    group = ParamGroup(owner, old["params"], defaults)
    group.state = rows
    return {**old, "defaults": defaults, "param_groups": [group]}


def _with_roots(rows: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Version 0.1.0's Adam kept v itself, which may have overflowed."""
    for _, _, _, *squares in rows:
        for v in squares:
            if v is not None:
                v.data = np.nan_to_num(np.sqrt(v.data), nan=np.nan)
    return rows


def _joined(rows: list[tuple[Any, ...]], count: int) -> list[tuple[Any, ...]]:
    """In version 0.1.0 each `Value` had a row of its own. The column `count` is alike in all."""
    scalars = [row for row in rows if isinstance(row[0], ag.Value)]
    if not scalars:
        return rows
    values, *columns = zip(*scalars, strict=True)
    state = [
        xs[0] if i == count or xs[0] is None else ag.Tensor([x.data for x in xs], False)
        for i, xs in enumerate(columns, 1)
    ]
    others = [row for row in rows if not isinstance(row[0], ag.Value)]
    return [*others, (Values(list(values)), *state)]
