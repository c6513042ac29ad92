"""Recognises the textbook forms of the functions that have a fused or a safer form."""

from collections.abc import Sequence

import numpy as np

from ..group import group_of
from ..node import Node, Record, topological_order
from ..ops import elementwise as e, indexing, reductions, shapes

FUSED = {
    "sigmoid": "ag.sigmoid(z)",
    "1 - sigmoid": "ag.sigmoid(-z)",
    "softplus": "ag.softplus(z)",
    "log_sigmoid": "ag.log_sigmoid(z)",
    "log(1 - sigmoid)": "ag.log_sigmoid(-z)",
    "binary cross-entropy": "ag.binary_cross_entropy_with_logits(z, t)",
    "softmax": "ag.softmax(z)",
    "logsumexp": "ag.logsumexp(z)",
    "log_softmax": "ag.log_softmax(z)",
    "cross-entropy": "ag.cross_entropy(z, y)",
    "expm1": "ag.expm1(x)",
    "log1p": "ag.log1p(x)",
}
_GROUPS = {name: name for name in FUSED} | {
    "binary_cross_entropy_with_logits": "binary cross-entropy",
    "cross_entropy": "cross-entropy",
}

_PICKS = (indexing.getitem, indexing.gather, indexing.pick)
_LOGS = {
    "1 + exp": "softplus",
    "1 + x": "log1p",
    "sigmoid": "log_sigmoid",
    "1 - sigmoid": "log(1 - sigmoid)",
    "Σ exp": "logsumexp",
    "softmax": "log_softmax",
    "softmax[y]": "cross-entropy",
}
_BINARY_TERMS = ("log_sigmoid", "log(1 - sigmoid)")


def _form(record: Record, parts: Sequence[str]) -> str:
    """What a step computes, given what each of its operands does. "1" is the constant."""
    op, first, last = record.op, parts[0], parts[-1]
    if op.kind == "fused":
        return op.name
    if op is e.exp:
        return "exp"
    if op is e.log:
        return _LOGS.get(first, "")
    if op is e.add and "1" in parts:
        return "1 + exp" if "exp" in parts else "1 - sigmoid" if "-sigmoid" in parts else "1 + x"
    if op is e.add and set(parts) <= {"exp", "Σ exp", "0"}:
        return "Σ exp"
    if op is reductions.sum_op and first == "exp":
        return "Σ exp"
    if op is e.divide and first in ("1", "exp") and last == "1 + exp":
        return "sigmoid"
    if op is e.power and first == "1 + exp" and last == "-1":
        return "sigmoid"
    if op is e.divide and (first, last) == ("exp", "Σ exp"):
        return "softmax"
    if op is e.negative and first == "sigmoid":
        return "-sigmoid"
    if op is e.subtract and (first, last) in (("1", "sigmoid"), ("exp", "1")):
        return "1 - sigmoid" if first == "1" else "expm1"
    if op in _PICKS:
        return {"softmax": "softmax[y]", "log_softmax": "cross-entropy", "exp": "exp"}.get(
            first, ""
        )
    if op in (e.multiply, e.times) and "log_softmax" in parts:
        return "cross-entropy"
    if op in (e.multiply, e.times, e.negative) and not set(parts).isdisjoint(_BINARY_TERMS):
        return "-log(1 - sigmoid)" if op is e.negative and first != "log_sigmoid" else "term"
    if op in (e.add, e.subtract) and set(parts) <= {"term", "-log(1 - sigmoid)"}:
        return "binary cross-entropy"
    if op is e.subtract and last == "logsumexp":
        return "log_softmax"
    return first if op in (shapes.reshape_op, e.identity, e.cast) else ""


def _constant(value: object) -> str:
    return f"{value:g}" if isinstance(value, int | float | np.number) else ""


def advice(order: Sequence[Node], culprit: Node | None) -> str:
    """A sentence that names the fused function for the largest textbook form around `culprit`."""
    forms: dict[Node, str] = {}
    involved = {culprit}
    best = ""
    for node in order:
        if (record := node.record) is None:
            continue
        parts = [
            _constant(value) if source is None else forms.get(source, "")
            for source, value in zip(record.sources, record.values, strict=True)
        ]
        form = forms[node] = _form(record, parts)
        group = group_of(node)
        if group is not None and group.owner is None and group.name in _GROUPS:
            form = forms[node] = _GROUPS[group.name]
            if culprit is not None and culprit in set(
                topological_order([node], group.inputs.__contains__)
            ):
                involved.add(node)
        if form and any(s in involved for s in record.sources if s is not None):
            involved.add(node)
        if record.op.kind != "fused" and (node in involved or culprit is None):
            is_hint = culprit is None and form in ("log1p", "expm1")
            best = form if form in (*FUSED, "-log(1 - sigmoid)") and not is_hint else best
    if best == "-log(1 - sigmoid)":
        return (
            "This is the textbook form of binary cross-entropy for a target of 0: use "
            "`ag.binary_cross_entropy_with_logits(z, 0.0)`, which here is `ag.softplus(z)`."
        )
    return best and f"This graph spells out {best} step by step: use `{FUSED[best]}`."
