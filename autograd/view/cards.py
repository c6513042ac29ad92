"""What each card says: a name, an op, a value and a gradient."""

from collections import Counter
from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import numpy as np

from ..operands import Array, Number, dtype_of, shape_of
from ..ops.elementwise import add
from .digits import written
from .graph import INLINE, WIDE, Graph
from .names import family, one_line
from .notation import Text
from .numerals import dimensions, together
from .scene import EXACT, Card, Scene
from .terms import Term, made_by

LONGEST_FORMULA = 36


class Face(NamedTuple):
    """The contents of a card."""

    name: str
    formula: str
    role: str  # a vertex's role, or "group"
    tags: list[str]
    value: Array
    gradient: Array | None
    several: bool  # the arrays pool the entries of several nodes
    grade: str = ""  # a key of `colours.GRADES`
    faulty: bool = False  # it holds a NaN, or an infinity that does harm
    origin: str = ""  # what begins here, and where


def face(scene: Scene, card: Card, gradient_of: Callable[[int], Number] | None) -> Face:
    """Describe a card. With no `gradient_of` it shows the forward pass alone."""
    graph, first = scene.graph, card.shown[0]
    role = "group" if card.group else graph.role(first)
    several = len(card.shown) > 1
    value = together([graph.value(i) for i in card.shown])
    gradients = [g for g in map(gradient_of, card.shown) if g is not None] if gradient_of else []

    tags = [] if role in ("op", "group") else [role]
    if (record := graph.records[first]) and record.op.kind == "custom" and not card.group:
        tags = ["custom"]
    size = len(card.members) // card.count
    if card.group:
        formula = one_line(card.group.name)
        if path := graph.paths.get(card.group):
            own = path.rpartition(".")[2]
            tags += [path] if card.count == 1 else [own] * (not own.isdigit())
        tags += [f"{size:,} nodes{' each' * (card.count > 1)}"] * (size > 1)
    elif record is None:
        formula = ""
    elif scene.way == "stretches" and size > 1:
        role, formula = "group", f"{size:,} ops"
        ops = Counter(r.op.name for i in card.members if (r := graph.records[i]))
        tags = [", ".join(one_line(op) for op, _ in ops.most_common(3)) + ", …" * (len(ops) > 3)]
    elif len(card.members) > card.count and record.op is add:
        # Each + brings one more term; the 0 that Python's sum() starts from is not one.
        steps = [graph.records[i] for i in card.members]
        zeros = sum(
            r is not None and r.sources[0] is None and not np.any(r.values[0]) for r in steps
        )
        each, over = divmod(len(steps) + card.count - zeros, card.count)
        formula = f"sum of {'about ' * (over > 0)}{each:,} terms"
    else:
        formula = _formula(scene, card)
    if record and formula == record.op.name and (pattern := _with_constant(graph, card)):
        tags.append(pattern)
    name = _name(scene, card)
    if several and not name and not formula:
        formula, tags = role, []
    if shapes := {shape_of(graph.value(i)) for i in card.shown[:100]} - {()}:
        dtype = dtype_of(graph.value(first))
        tags.append(dimensions(shapes.pop()) if len(shapes) == 1 else "arrays")
        tags += [] if dtype == np.float64 else [str(dtype)]
    gradient = together(gradients) if gradients else None
    return Face(name, formula, role, tags, value, gradient, several)


def _name(scene: Scene, card: Card) -> str:
    graph = scene.graph
    if len(card.shown) == 1:
        (i,) = card.shown
        if graph.role(i) == "constant":
            if not shape_of(graph.items[i]) and not graph.names.given(graph.items[i]):
                return ""
            return vertex_name(graph, i)
        if scene.way in EXACT:
            return vertex_name(graph, i)
    if graph.role(card.shown[0]) == "constant" and len(card.shown) > 100:
        return ""
    names = [name for i in card.shown if (name := graph.names.given(graph.items[i]))]
    # A loop's variable is left holding one of many. It is no name for them all.
    return family(names) if 2 * len(names) > len(card.shown) else ""


def vertex_name(graph: Graph, i: int) -> str:
    """A name for any vertex."""
    user = graph.records[graph.users[i][0]] if graph.users[i] else None
    return graph.names.of(graph.items[i], user, graph.place[i])


def _with_constant(graph: Graph, card: Card) -> str:
    """The op with its constant, as in 1 - …, if every repeat has the same one."""
    forms = set()
    for i in card.shown:
        record = graph.records[i]
        if record is None or record.op.symbol is None or INLINE not in graph.inputs[i]:
            return ""
        forms.add(tuple(float(x) if isinstance(x, Real) else None for x in record.operands))
    assert record is not None
    if len(forms) > 1 or set(*forms) == {None}:
        return ""
    args = [Term(x, "…" if x is None else None) for x in forms.pop()]
    return Text().write(Term(None, None, record.op, args))


def _formula(scene: Scene, card: Card) -> str:
    """The op on the names of its operands or, if they have no cards of their own, its name."""
    graph, i = scene.graph, card.shown[0]
    record = graph.records[i]
    assert record is not None
    plain = one_line(record.op.name)
    if (card.count > 1 and not scene.once_a_call(card)) or len(record.operands) > WIDE:
        return plain
    args = []
    operands = zip(graph.inputs[i], record.operands, record.values, strict=True)
    for position, (j, x, value) in enumerate(operands):
        name: str | None
        if shift := graph.shifts.get((i, position)):
            name = shift.name
        elif j == INLINE:
            name = graph.names.given(x) or (graph.names.of(x) if shape_of(x) else None)
        else:
            source = scene.cards[scene.card_of[j]]
            # The first of some blocks reads what came before, and the others read each other.
            alike = {scene.card_of[graph.inputs[k][position]] for k in card.shown}
            known = source.shown == [j] or (scene.way == "blocks" and len(alike) == 1)
            name = _name(scene, source) if known and len(alike) == 1 else ""
            if not name and (shape_of(x) or graph.tracked(j)):
                return plain
        args.append(Term(value, name or None))
    text = written(made_by(record.op, args, record.params, record.out))
    inline = INLINE in graph.inputs[i]  # the formula is the only place that shows such an operand
    return one_line(text) if inline or len(text) <= LONGEST_FORMULA else plain
