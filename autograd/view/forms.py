"""The formulas of each kind of step, with blanks that the explorer fills with names or numbers.

A large graph has few kinds of step, so each op's rules are run on terms once.
"""

from collections.abc import Hashable
from typing import Any

from ..operands import Number, quiet, shape_of
from ..ops import elementwise as ew
from ..ops.matmul import weighted_sum_op
from .digits import written
from .flow import Flow
from .formulas import Equation, abbreviations, blank, has_local
from .names import one_line
from .notation import Text
from .numerals import brief
from .terms import Term, made_by

MOST = 1000  # kinds of step with a formula for each derivative; later ones show its value alone

# The page can tell for itself how many digits these need.
ARITHMETIC = {ew.add: "+", ew.subtract: "-", ew.multiply: "*", ew.divide: "/", weighted_sum_op: "·"}


class Forms:
    """`table` has an entry for each kind of vertex, and `of` finds a vertex's."""

    def __init__(self, flow: Flow) -> None:
        self.flow, self.graph = flow, flow.graph
        self.table: list[dict[str, Any]] = []
        self._known: dict[Hashable, int] = {}
        self._meanings: dict[int, list[tuple[Term, Term]]] = {}

    def of(self, i: int) -> int:
        """The place of a vertex's kind in `table`."""
        key: Hashable
        if (record := self.graph.records[i]) is None:
            key = self.graph.role(i)
        else:
            op, _, sources, values, params, out, _ = record
            key = op, *[source is None for source in sources]
            if op not in ARITHMETIC or type(out) is not float:
                pairs = zip(sources, values, strict=True)
                # A constant decides the formula: x ** 2 is not x ** 3.
                operands = [shape_of(x) or (None if s is not None else float(x)) for s, x in pairs]
                operands = operands if op not in ARITHMETIC else [*map(shape_of, values)]
                # So may any number, in a rule of the user's that has an `if`.
                own = i if op.kind == "custom" and len(self.table) < MOST else None
                key = key, *operands, repr(params), own, self.flow.gradient(i) is None
        if key not in self._known:
            self._known[key] = len(self.table)
            self.table.append({"role": self.graph.role(i), **(self._write(i) if record else {})})
        return self._known[key]

    def _write(self, i: int) -> dict[str, Any]:
        record = self.graph.records[i]
        assert record is not None
        op, places = record.op, range(len(record.values))
        blanks = [Term(x, blank(position)) for position, x in enumerate(record.values)]
        form: dict[str, Any] = {
            "op": one_line(op.name),
            "forward": Text().write(made_by(op, blanks, record.params, record.out)),
            "arithmetic": ARITHMETIC.get(op),
            "custom": op.kind == "custom",
        }
        if len(self.table) >= MOST or self.flow.gradient(i) is None:
            return form
        step = Equation(self.flow, i, blanks=places if op in ARITHMETIC else ())
        formulas = [
            step.local_formula(p) if has_local(record, p) else step.rule_formula(p)
            for p in places[:100]
        ]
        form["backward"] = [None if f is None else written(f) for f in formulas]
        meanings = {s.key: (s, m) for f in formulas if f is not None for s, m in abbreviations(f)}
        self._meanings[len(self.table)] = list(meanings.values())
        return form

    @quiet
    def notes(self, i: int, kind: int) -> list[str]:
        """What the short names in a vertex's formulas stand for: q = softmax(z) = its value."""
        if not (meanings := self._meanings.get(kind)):
            return []
        record = self.graph.records[i]
        assert record is not None
        known = {blank(position): x for position, x in enumerate(record.values)}
        known[blank("out")] = record.out
        return [f"{short.name} = {written(m)} = {brief(_value(m, known))}" for short, m in meanings]


def _value(term: Term, known: dict[str, Number]) -> Number:
    if term.op is None:
        return known.get(str(term.name), term.value)
    return term.op(*[_value(x, known) for x in term.args], **term.params)
