"""One step of a graph as formulas. They come from running the op's own rules on terms."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from .. import backprop
from ..fused.softmax_ops import softmax_op
from ..node import Node
from ..operands import Number, dtype_of, quiet, shape_of
from ..ops.elementwise import tanh
from ..ops.lists import largest
from ..ops.reductions import max_op
from .algebra import tidy
from .flow import Flow
from .graph import Graph, Shift
from .notation import Text
from .terms import Term, as_term, in_full_shape

LONGEST = 160  # characters of a formula that is still worth reading


class Equation:
    """The vertex `i`, which an op made. `rename` may change the name of a node."""

    def __init__(
        self, flow: Flow, i: int, rename: Callable[[Number, str], str] = lambda _, name: name
    ) -> None:
        graph = flow.graph
        record = graph.records[i]
        assert record is not None
        self.node, self.record, self.op = graph.items[i], record, record.op
        self.name = rename(self.node, graph.names.of(self.node))
        self.operands: list[Number] = []
        self.shift: tuple[Term, Term] | None = None  # a constant that is a maximum, and of what
        for position, (x, value) in enumerate(zip(record.operands, record.values, strict=True)):
            target = position == 1 and self.op.kind == "fused"  # the t of σ - t
            if shift := graph.shifts.get((i, position)):
                value = Term(value, shift.name)
                self.shift = value, _maximum(graph, shift, rename)
            elif isinstance(x, Node) or shape_of(x) or target:
                value = Term(value, rename(x, graph.names.of(x, record, position)))
            self.operands.append(value)  # a plain number stays one, so that x ** 3 gives 3 x²
        self.out = Term(record.out, self.name)
        args = [as_term(x) for x in self.operands]
        self.forward = Term(record.out, None, self.op, args, record.params)
        self.upstream = flow.gradient(i)
        self._top = flow.top if shape_of(graph.root) else rename(graph.root, flow.top)
        self._short_name = partial(graph.names.short, "q", self.node)

    def has_local(self, position: int) -> bool:
        """Whether the contribution to an operand is a plain product: upstream × local.

        Otherwise the local derivative is a Jacobian, which the rule applies without forming it.
        """
        same = shape_of(self.record.values[position]) == self.out.shape
        return not self.out.shape or (self.op.elementwise and same)

    @cached_property
    @quiet
    def locals(self) -> list[Number]:
        """Each local derivative, from the engine: what an upstream gradient of 1 contributes."""
        return backprop.contributions(self.record, self._one, self.record.sources)

    def local_formula(self, position: int) -> Term | None:
        """The local derivative; None if the rule cannot be written out."""
        formula = self._readable(self._local_formulas[position])
        shape = shape_of(self.record.values[position])
        return None if formula is None else in_full_shape(formula, shape)

    def rule_formula(self, position: int) -> Term | None:
        """The contribution, in terms of the upstream gradient; None if it cannot be written out."""
        formula = self._readable(self._rule_formulas[position])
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
        return self._run_rules(Term(self._one))

    @cached_property
    def _rule_formulas(self) -> Sequence[Number]:
        return self._run_rules(Term(self.upstream, (self._top, self.name)))

    @quiet
    def _run_rules(self, g: Term) -> Sequence[Number]:
        record = self.record
        try:
            return self.op.pullback(g, self.out, self.operands, record.params, record.sources)
        except Exception:  # a user's rule may do anything that a term cannot: math.erf, SciPy, ...
            return [None] * len(self.operands)

    @quiet
    def _readable(self, part: Number) -> Term | None:
        if part is None:
            return None
        formula = as_term(part)
        if self.op.kind == "fused" or self.op is tanh:
            with suppress(OverflowError):
                formula = tidy(formula, self.forward, self.out)
        formula = _abbreviated(formula, self._short_name)
        return formula if len(Text().write(formula)) <= LONGEST else None


def _maximum(graph: Graph, shift: Shift, rename: Callable[[Number, str], str]) -> Term:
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
