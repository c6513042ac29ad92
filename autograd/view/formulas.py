"""One step of a graph as formulas. They come from running the op's own rules on terms."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from .. import backprop
from ..fused.softmax_ops import softmax_op
from ..node import Node, Record
from ..operands import Number, dtype_of, quiet, shape_of
from ..ops.elementwise import tanh
from ..ops.lists import largest
from ..ops.reductions import max_op
from .flow import Flow
from .graph import Graph, Shift
from .notation import Text
from .numerals import listable
from .terms import Term, as_term, in_full_shape, made_by

LONGEST = 160  # characters of a formula that is still worth reading


Rename = Callable[[Number, str], str]


def blank(what: int | str) -> str:
    """A name to be filled in later: an operand's position, "out" or "top". No label looks so."""
    return f"\ue000{what}\ue001"


def has_local(record: Record, position: int) -> bool:
    """Whether the contribution to an operand is a plain product: upstream × local.

    Otherwise the local derivative is a Jacobian, which the rule applies without forming it.
    """
    shape = shape_of(record.out)
    return not shape or (record.op.elementwise and shape_of(record.values[position]) == shape)


def is_named(record: Record, position: int) -> bool:
    """Whether formulas name an operand. A plain number stays one, so x ** 3 gives 3 x²."""
    x, target = record.operands[position], position == 1 and record.op.kind == "fused"
    return isinstance(x, Node) or bool(shape_of(x)) or target  # the t of σ - t


class Equation:
    """The vertex `i`, which an op made. `rename` may change the name of a node.

    With `blanks`, each name is a blank, and so are the plain numbers at those positions.
    """

    def __init__(
        self,
        flow: Flow,
        i: int,
        rename: Rename = lambda _, name: name,
        blanks: Collection[int] | None = None,
    ) -> None:
        graph = flow.graph
        record = graph.records[i]
        assert record is not None
        self.node, self.record, self.op = graph.items[i], record, record.op
        self.name = rename(self.node, graph.names.of(self.node))
        self._top = flow.top if shape_of(graph.root) else rename(graph.root, flow.top)
        self._short_name: Callable[[], str] = partial(graph.names.short, "q", self.node)
        if blanks is not None:  # the explorer shows one step at a time, so each may have its q
            self.name, self._top = blank("out"), blank("top")
            self._short_name = partial(graph.names.unused, "q")
        self.operands: list[Number] = []
        self.shift: tuple[Term, Term] | None = None  # a constant that is a maximum, and of what
        for position, (x, value) in enumerate(zip(record.operands, record.values, strict=True)):
            if blanks is not None:
                if position in blanks or is_named(record, position):
                    value = Term(value, blank(position))
            elif shift := graph.shifts.get((i, position)):
                value = Term(value, shift.name)
                self.shift = value, maximum_of(graph, shift, rename)
            elif is_named(record, position):
                value = Term(value, rename(x, graph.names.of(x, record, position)))
            self.operands.append(value)
        self.out = Term(record.out, self.name)
        args = [as_term(x) for x in self.operands]
        self.forward = made_by(self.op, args, record.params, record.out)
        self.upstream = flow.gradient(i)

    @cached_property
    @quiet
    def locals(self) -> list[Number]:
        """Each local derivative, from the engine: what an upstream gradient of 1 contributes."""
        return backprop.contributions(self.record, self._one, self.record.sources)

    def local_formula(self, position: int) -> Term | None:
        """The local derivative; None if the rule cannot be written out."""
        return self._in_shape_of(position, self._readable(self._local_formulas[position]))

    def rule_formula(self, position: int) -> Term | None:
        """The contribution, in terms of the upstream gradient; None if it cannot be written out."""
        return self._in_shape_of(position, self._readable(self._rule_formulas[position]))

    def _in_shape_of(self, position: int, formula: Term | None) -> Term | None:
        """The formula, repeated or summed to the shape of an operand."""
        shape = shape_of(self.record.values[position])
        if formula is None:
            return None
        if np.size(formula.value) <= np.prod(shape):
            return in_full_shape(formula, shape)
        return as_term(quiet(backprop.unbroadcast)(formula, shape))

    @property
    def _one(self) -> Number:
        out = self.record.out
        return 1.0 if type(out) is float else np.ones(shape_of(out), dtype_of(out))

    @cached_property
    def _local_formulas(self) -> Sequence[Number]:
        wanted = [
            x if has_local(self.record, p) else None for p, x in enumerate(self.record.sources)
        ]
        return self._run_rules(Term(self._one), wanted)

    @cached_property
    def _rule_formulas(self) -> Sequence[Number]:
        return self._run_rules(Term(self.upstream, (self._top, self.name)), self.record.sources)

    @quiet
    def _run_rules(self, g: Term, wanted: Sequence[Node | None]) -> Sequence[Number]:
        try:
            return self.op.pullback(g, self.out, self.operands, self.record.params, wanted)
        except Exception:  # a user's rule may do anything that a term cannot: math.erf, SciPy, ...
            return [None] * len(self.operands)

    @quiet
    def _readable(self, part: Number) -> Term | None:
        if part is None:
            return None
        formula = as_term(part)
        if self.op.kind == "fused" or self.op is tanh:
            # SymPy takes half a second to load, and `draw` does not need it.
            from .algebra import tidy

            with suppress(OverflowError):
                formula = tidy(formula, self.forward, self.out)
        formula = _abbreviated(formula, self._short_name)
        return formula if len(Text().write(formula)) <= LONGEST and _is_whole(formula) else None


def _is_whole(term: Term) -> bool:
    """Whether all of a formula can be printed. A large array with no name would be a range."""
    if term.op is None and term.name is None:
        return term.literal is not None or not term.shape or listable(term.value)
    return all(map(_is_whole, term.args))


def maximum_of(graph: Graph, shift: Shift, rename: Rename) -> Term:
    """What a shift stands for."""
    logits = [
        Term(graph.value(j), rename(graph.items[j], graph.names.of(graph.items[j])))
        for j in shift.logits
    ]
    if len(logits) > 1:
        return Term(shift.value, None, largest, logits)
    return Term(shift.value, None, max_op, logits, {"axis": shift.axes, "keepdims": True})


def _abbreviated(term: Term, short_name: Callable[[], str]) -> Term:
    """The term with q for a softmax."""
    if term.op is softmax_op and term.name is None:
        return Term(term.value, short_name(), term.op, term.args, term.params)
    args = [_abbreviated(x, short_name) for x in term.args]
    copy = Term(term.value, term.name, term.op, args, term.params)
    copy.stretched = term.stretched
    return copy


def abbreviations(term: Term) -> Iterator[tuple[Term, Term]]:
    """Each short name in a term, with what it stands for."""
    if term.name is not None and term.op is not None:
        yield term, Term(term.value, None, term.op, term.args, term.params)
    else:
        for arg in term.args:
            yield from abbreviations(arg)
