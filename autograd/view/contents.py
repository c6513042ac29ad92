"""All that the explorer's page knows of a graph: a column for each fact about its vertices."""

import base64
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from .. import backprop
from ..node import Node, Record
from ..operands import Number, dtype_of, quiet, shape_of
from .cards import vertex_name
from .digits import fewest_digits, rounded
from .distribution import coarse, histogram
from .flow import Flow, disagreement
from .forms import ARITHMETIC, Forms
from .formulas import has_local, is_named, maximum_of
from .graph import INLINE, Graph, Scope
from .names import Distinct
from .notation import Text
from .numerals import DIGITS, brief, listable
from .outline import Outline

Data = dict[str, Any]
MAP_CELLS = 250_000  # in all the heat maps of a page
MAP_SIDES = 4, 32
REMARKS = 500  # leaves whose own .grad is compared with the pass


@quiet
def contents(flow: Flow, budget: float, shut: Collection[Scope], opened: Collection[Scope]) -> Data:
    """The graph, its outline, and the numbers of both passes."""
    graph, forms = flow.graph, Forms(flow)
    vertices = range(len(graph))
    values, gradients = [*map(graph.value, vertices)], [*map(flow.gradient, vertices)]
    large = sum(type(x) is not float and np.size(x) > 16 for x in values)
    side = min(math.isqrt(MAP_CELLS // (2 * large + 1)), MAP_SIDES[1])
    kinds = [*map(forms.of, vertices)]
    given = [graph.names.given(x) for x in graph.items]
    named = [(i, name) for i, name in enumerate(given) if name]
    distinct = Distinct()
    distinct(graph.root, graph.names.of(graph.root))  # the result keeps its name
    names = [distinct(graph.items[i], x) if x else _made_up(graph, i) for i, x in enumerate(given)]
    leaves = [i for i in vertices if graph.records[i] is None][:REMARKS]
    data: Data = {
        "top": flow.top,
        "caveat": flow.caveat,
        "names": names,
        "given": [int(name is not None) for name in given],
        "aliases": {i: a for i, _ in named if (a := graph.names.others(graph.items[i], names[i]))},
        "kinds": kinds,
        "values": [_numbers(x, side) for x in values],
        "gradients": [_numbers(g, side) for g in gradients],
        "remarks": {i: text for i in leaves if (text := disagreement(flow, i))},
        "notes": {i: notes for i in vertices if (notes := forms.notes(i, kinds[i]))},
        "forms": forms.table,
        "digits": {},
        "locals": [],
        "parts": {},
    }
    _add_operands(data, graph, distinct)
    for i, (record, g) in enumerate(zip(graph.records, gradients, strict=True)):
        data["locals"].append(
            0 if record is None or g is None else _edges(data, flow, i, record, g)
        )
        if record and record.op not in ARITHMETIC and (digits := _digits(record)) != DIGITS:
            data["digits"][i] = digits
    return data | _outline(graph, budget, shut, opened) | _faults(flow)


def _made_up(graph: Graph, i: int) -> str:
    if isinstance(item := graph.items[i], Node) and item in graph.index:
        return graph.names.of(item)
    return vertex_name(graph, i) if isinstance(item, Node) or shape_of(item) else ""


def _numbers(x: Number, side: int = 0) -> Any:
    """A number; the entries of a small array; or what stands for a large one."""
    if x is None or type(x) is float:
        return x
    if not shape_of(x):
        return float(x)
    data: Data = {"shape": x.shape} | ({} if x.dtype == np.float64 else {"dtype": str(x.dtype)})
    if listable(x):
        return data | {"entries": x.astype(float).ravel().tolist()}
    finite = x[np.isfinite(x)]
    data["range"] = [float(finite.min()), float(finite.max())] if finite.size else []
    if finite.size < x.size:
        data["odd"] = [int(test(x).sum()) for test in (np.isnan, np.isposinf, np.isneginf)]
    if side >= MAP_SIDES[0] and x.size:
        cells, *cell = coarse(x, side)
        scale = max(map(abs, data["range"]), default=0) or 1.0  # so that float32 can hold them
        packed = base64.b64encode((cells / scale).astype("<f4").tobytes()).decode()
        data["map"] = {"cells": packed, "columns": cells.shape[1], "cell": cell, "scale": scale}
        data["histogram"] = histogram(x)
    return data


def _add_operands(data: Data, graph: Graph, distinct: Distinct) -> None:
    """Each operand is a vertex or, counting down from -1, an entry of `constants`."""
    data["constants"], data["inputs"] = constants, rows = [], list(graph.inputs)
    for i, record in enumerate(graph.records):
        if record is None or INLINE not in rows[i]:
            continue
        rows[i] = row = list(rows[i])
        for position, (x, value) in enumerate(zip(record.operands, record.values, strict=True)):
            if row[position] == INLINE:
                shift = graph.shifts.get((i, position))
                named = is_named(record, position)
                name = shift.name if shift else graph.names.of(x, record, position) if named else ""
                name = distinct(x, name)
                constants.append([name, _numbers(value)] if name else _numbers(value))
                row[position] = -len(constants)
    for (i, _), shift in graph.shifts.items():
        formula = Text().write(maximum_of(graph, shift, distinct))
        data["notes"][i] = [f"{shift.name} = {formula} = {brief(shift.value)}, held constant"]


def _edges(data: Data, flow: Flow, i: int, record: Record, g: Number) -> list[Any]:
    """The local derivative for each operand. Contributions are noted unless they are products."""
    out = record.out
    if type(out) is float:
        slopes = backprop.contributions(record, 1.0, record.sources)
        passed = [slope for slope in slopes if slope is not None]
        products = set(map(type, passed)) <= {float} and math.isfinite(g * sum(map(abs, passed)))
        if products and record.op.kind != "custom":  # a wrong rule need not be a product at all
            return slopes
    else:
        wanted = [x if has_local(record, p) else None for p, x in enumerate(record.sources)]
        slopes = [None] * len(wanted)
        if any(x is not None for x in wanted):
            slopes = backprop.contributions(record, np.ones(shape_of(out), dtype_of(out)), wanted)
    data["parts"][i] = [*map(_numbers, flow.parts(i))]
    return [*map(_numbers, slopes)]


def _digits(record: Record) -> int:
    """How many digits the operands need, to give the result; 0 if they are not to be shown."""
    floats = {type(record.out), *map(type, record.values)} == {float}
    if not floats and (shape_of(record.out) or any(map(shape_of, record.values))):
        return DIGITS
    forward = (
        record.op.scalar if floats and record.op.scalar and math.isfinite(record.out) else record.op
    )

    def compute(digits: int) -> Number:
        return forward(*[rounded(x, digits) for x in record.values], **record.params)

    return fewest_digits(compute, record.out) or 0


def _outline(
    graph: Graph, budget: float, shut: Collection[Scope], opened: Collection[Scope]
) -> Data:
    outline = Outline(graph, budget)
    number = {branch: n for n, branch in enumerate(outline.branches)}
    groups = [
        {
            "name": b.name,
            "path": graph.paths.get(b.scope, "") if b.scope else "",
            "parent": number[b.parent] if b.parent else -1,
            "block": outline.block.get(b, -1),
            "outputs": sorted(b.outputs),
            "chained": b.chained,
            "open": True if b.scope in opened else False if b.scope in shut else None,
        }
        for b in outline.branches
    ]
    vertices = range(len(graph))
    return {
        "groups": groups,
        "homes": [number[outline.home[i]] for i in vertices],
        "blocks": [outline.block[i] for i in vertices],
    }


def _faults(flow: Flow) -> Data:
    origin = flow.origin
    if origin is None or (i := flow.graph.find(origin.node)) is None:
        return {"origin": None, "spoilt": []}
    found = {"vertex": i, "phase": origin.kind, "text": flow.beginning(), "why": origin.sentence}
    return {"origin": found, "spoilt": sorted(flow.spoilt)}
