"""Rewrites a recorded graph. The old nodes stay as they are, and the new one shares what it can."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..fused.log_softmax_ops import log_softmax_op, logsumexp_op
from ..fused.sigmoid_ops import sigmoid_op
from ..fused.softmax_ops import softmax_op
from ..group import Group, group, group_of
from ..node import Node, Record, by_birth, data_of
from ..operands import Number, quiet, shape_of
from ..ops import elementwise as e, indexing, lists, special
from ..ops.variadic import Variadic
from . import rows
from .expressions import (
    Expr,
    Keys,
    as_literal,
    behind,
    evaluate,
    fitted,
    given,
    identity_of,
    is_unchanged,
    literal,
    reshaped,
    same_numbers,
)
from .rules import Applied, Rules, all_rules, rewritten

_ON_LISTS = {op.name: op for op in (softmax_op, log_softmax_op, logsumexp_op)}


class Replacement(NamedTuple):
    """One textbook stretch of a graph, and what takes its place."""

    name: str  # of the function: "log-sigmoid"
    why: str
    pattern: str  # its row of the table: "log(sigmoid(z))"
    replacement: str  # "log_sigmoid(z)"
    node: Node  # where the stretch ends, in the old graph
    bound: dict[str, Expr]  # what each of the row's variables stands for
    axes: tuple[int, ...]  # along which it sums, counted from the end


def rewrite(
    outputs: Sequence[Number], since: int = 0, records: Mapping[Node, Record] | None = None
) -> tuple[list[Number], list[Replacement]]:
    """`outputs` with each textbook stretch behind them replaced, and the list of replacements.

    Nodes born before `since` are taken as they are. `records` says how untracked nodes were made.
    An output with nothing to replace comes back itself.
    """
    plan = Plan(outputs, since, records or {})
    return plan.outputs(), plan.replacements()


class Plan:
    """The rewritten graph, before any of it is computed."""

    def __init__(
        self, outputs: Sequence[Number], since: int, records: Mapping[Node, Record]
    ) -> None:
        self._outputs, self._keys = outputs, Keys()
        self._made: dict[Node, tuple[Record, Expr]] = {}
        self._leaves: dict[tuple[int, bool], Expr] = {}
        self._ends: dict[int, Node] = {}  # for each use of a rule, the old node
        rules = all_rules()
        for node, record in _recorded(outputs, since, records):
            self._read(node, record, rules)
        self._roots = list(map(self._changed, outputs))

    @quiet
    def outputs(self) -> list[Number]:
        pairs = zip(self._roots, self._outputs, strict=True)
        outputs = [old if new is None else fitted(evaluate(new), old) for new, old in pairs]
        for node, (_, x) in self._made.items():
            if x.record is not None and x.value is not node and isinstance(x.value, Node):
                self._regroup(group_of(node), x.value)
        return outputs

    def _regroup(self, old: Group | None, node: Node) -> None:
        """A layer that was computed again is still one box in a picture."""
        if old is not None:
            self._regroup(old.inner, node)
            inputs = [self._made[x][1].value for x in old.inputs if x in self._made]
            group(old.name, node, list(old.inputs), inputs, owner=old.owner)

    def replacements(self) -> list[Replacement]:
        """Those that are in the result, and not those that a larger one has taken in."""
        steps = behind([x for x in self._roots if x], is_unchanged)
        uses: dict[int, Applied] = {x.found.serial: x.found for x in steps if x.found}
        found = []
        for serial, (rule, bound, _) in sorted(uses.items()):
            named = {name: x for name, x in bound.items() if isinstance(x, Expr)}
            if "y" in bound:
                named["y"] = bound["y"].labels or bound["y"].move
            found.append(Replacement(*rule[:4], self._ends[serial], named, bound.get("axes", ())))
        return found

    def _changed(self, output: Number) -> Expr | None:
        if not isinstance(output, Node) or output not in self._made:
            return None
        record, x = self._made[output]
        return x if x.value is not output and same_numbers(record.out, data_of(output)) else None

    def _read(self, node: Node, record: Record, rules: Rules) -> None:
        args = list(map(self._operand, record.operands, record.sources, record.values))
        old = Expr(record.op, args, record.params, shape_of(node), self._keys)
        old.node, old.record = node, record
        if all(map(is_unchanged, args)):
            old.value = node
        if type(record.op) is Variadic and record.op.name in _ON_LISTS:
            old = _of_array(old)
        elif record.op is special.expit:
            old = _in_place_of(old, Expr(sigmoid_op, args, {}, old.shape))
        elif record.op is lists.choose:
            old = self._looked_up(old)
        new = rewritten(old, rules)
        if new is not old:
            for step in behind([new], lambda x: x.serial <= old.serial):
                if step.found:
                    self._ends.setdefault(step.found.serial, node)
            if new.node is None:
                new.node = node
        self._made[node] = record, new

    def _looked_up(self, x: Expr) -> Expr:
        """What `lookup` takes from a list of exps or probabilities, as an entry of an array."""
        position, *items = x.args
        if not all(item.op in (e.exp, indexing.getitem) for item in items):
            return x
        label = given(e.astype(evaluate(position), np.int64), self._keys)
        key = {"key": (indexing.ARRAY,)}
        return _in_place_of(x, Expr(indexing.gather, (rows.stacked(items, ()), label), key, ()))

    def _operand(self, operand: Number, source: Node | None, value: Number) -> Expr:
        if source is None and (number := as_literal(operand, value)) is not None:
            return literal(number)
        if isinstance(operand, Node) and operand in self._made:
            record, made = self._made[operand]
            if made.tracked == (source is not None) and same_numbers(record.out, value):
                return made
        key = id(operand if isinstance(operand, Node) else identity_of(operand)), source is None
        if (x := self._leaves.get(key)) is None or not same_numbers(x.value, value):
            x = self._leaves[key] = given(value, self._keys)
            x.node, x.tracked = operand, source is not None
        return x


def _recorded(
    outputs: Sequence[Number], since: int, records: Mapping[Node, Record]
) -> list[tuple[Node, Record]]:
    """The steps behind the outputs, the earliest first."""
    found: dict[Node, Record] = {}
    waiting = list(outputs)
    while waiting:
        x = waiting.pop()
        is_new = isinstance(x, Node) and x.birth >= since and x not in found
        if is_new and (record := x.record or records.get(x)) is not None:
            found[x] = record
            waiting += record.operands
    return [(node, found[node]) for node in sorted(found, key=by_birth)]


def _of_array(x: Expr) -> Expr:
    """A fused function of a list of `Value`s, as the same function of their array."""
    params = dict(x.params)
    z = reshaped(rows.stacked(list(x.args), ()), params.pop("shape"))
    return _in_place_of(x, Expr(_ON_LISTS[x.op.name], (z,), params, x.shape))


def _in_place_of(old: Expr, new: Expr) -> Expr:
    """Another spelling of a step. If nothing behind it has changed, its node still serves."""
    if old.value is not None:
        new.node, new.record, new.value = old.node, old.record, old.value
    return new
