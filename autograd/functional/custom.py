"""`custom_op`: a user's own fused op."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..gradients.marked import Marked
from ..gradients.unselected import any_nan
from ..node import Node, Record, data_of
from ..op import Formula, Op
from ..operands import PYTHON_NUMBERS, Number, Params, as_operand, dtype_of, shape_of
from ..operands.ieee import callers_context
from ..operands.kinds import call_foreign
from ..operands.snapshot import read_only, snapshot
from ..operands.tree import tree_map
from ..ops.elementwise import astype, cast, identity
from ..tensor import Tensor
from ..value import Value


class _Custom(Op):
    context = staticmethod(callers_context)

    def __call__(self, *operands: Number, **params: Any) -> Number:
        # The rules must see a keyword argument as it is now, even if it is an array or a list.
        kept = tree_map(lambda x: snapshot(x) if type(x) is np.ndarray else x, params)
        return super().__call__(*operands, **kept)

    def pullback(
        self,
        g: Number,
        out: Number,
        inputs: Sequence[Number],
        params: Params,
        wanted: Sequence[Any],
        work: Any = None,
    ) -> list[Number]:
        # A NaN may come from an entry that was not selected, and a user's rule may drop or refuse
        # it. So send it straight on to the leaves, and run the rules in the second pass.
        if type(g) is not Marked and any_nan([g]):
            pairs = zip(self.rules, wanted, strict=False)
            return [None if rule is None or want is None else math.nan for rule, want in pairs]
        return super().pullback(g, out, inputs, params, wanted, work)


def custom_op(forward: Formula, *rules: Formula | None, name: str | None = None) -> Op:
    """Declare an op that is one node in the graph, with gradient rules of your own.

    `forward(*inputs)` computes it. There is one rule for each input, `rule(g, out, *inputs)`,
    which returns the upstream gradient `g` times the local derivative; or None for an input with
    no gradient. Keyword arguments of a call reach all of them. Written with operators and `ag.*`
    or `np.*` functions, they also serve higher derivatives, `jit`, `gradcheck` and `explain`.

    >>> cube = custom_op(lambda x: x**3, lambda g, out, x: 3 * g * x**2, name="cube")
    >>> x = Value(2.0)
    >>> cube(x).backward()
    >>> x.grad
    12.0
    """
    title = name or getattr(forward, "__name__", "<lambda>").replace("<lambda>", "custom")
    if not rules or not all(callable(f) for f in (forward, *filter(None, rules))):
        raise TypeError(f"{title}: custom_op takes a forward function, then a rule for each input")

    def checked_forward(*inputs: Number, **params: Any) -> Number:
        out = as_operand(_run(forward, inputs, params, title), title)
        if isinstance(out, Node) and not any(isinstance(x, Node) for x in inputs):
            raise TypeError(f"{title}: its forward uses a node that is not one of its inputs")
        floats = [dtype_of(x) for x in inputs if dtype_of(x).kind == "f"]
        if floats and dtype_of(out).kind != "f":  # x > 0, say: only floats stay in the graph
            out = astype(out, floats[0])
        return out.copy() if type(out) is np.ndarray else out  # it may reuse a buffer

    def checked(position: int, rule: Formula) -> Formula:
        def checked_rule(g: Number, out: Number, *inputs: Number, **params: Any) -> Number:
            about = f"{title}: the rule for input {position}"
            operands = (g, out, *inputs)
            if any(isinstance(x, Value) for x in operands):
                operands = _as_tensors(operands)
            part = as_operand(_run(rule, operands, params, about), about)
            got, wanted = shape_of(part), shape_of(inputs[position])
            if got != wanted and not _broadcasts(part, position, inputs, out):
                raise ValueError(f"{about} returned shape {got}; that input has shape {wanted}")
            if isinstance(inputs[position], Value) and isinstance(part, Tensor) and not got:
                return _as_value(part)
            return part.copy() if type(part) is np.ndarray else part

        return checked_rule

    checked_forward.__wrapped__ = forward  # type: ignore[attr-defined]  # for its inputs' names
    checked_rules = [rule and checked(position, rule) for position, rule in enumerate(rules)]
    op = _Custom(title, checked_forward, *checked_rules, kind="custom", doc=forward.__doc__)
    op.__module__ = getattr(forward, "__module__", "__main__")  # where pickle looks for it
    return op


def _as_tensors(operands: Sequence[Number]) -> tuple[Number, ...]:
    """For a higher derivative a rule is given nodes. Its `x == out` must still compare numbers."""
    dtype = dtype_of(operands[1])  # the result's, so that no Value promotes a float32
    return tuple(astype(x, dtype) if isinstance(x, Value) else x for x in operands)


def _as_value(x: Tensor) -> Value:
    number = cast(data_of(x), dtype=float)
    record = Record(identity, (x,), (x,), (data_of(x),), {}, number)
    return Value.made_by(record if x.requires_grad else None, number)


def _broadcasts(part: Number, position: int, inputs: Sequence[Number], out: Number) -> bool:
    """Whether `part` is a plain 0, or has a shape to which the op broadcast this input."""
    if type(part) in PYTHON_NUMBERS and part == 0:
        return True
    for shapes in ([shape_of(out)], [shape_of(x) for x in inputs]):
        try:
            if shape_of(part) == np.broadcast_shapes(shape_of(inputs[position]), *shapes):
                return shape_of(part) in shapes or len(shapes) > 1
        except ValueError:
            continue
    return False


def _run(
    function: Formula, operands: Sequence[Number], params: dict[str, Any], name: str
) -> Number:
    def guarded(*inputs: Number) -> Number:
        # NumPy's floats give inf and NaN where Python's raise; but they would promote float32.
        if not any(type(x) is np.ndarray for x in inputs):
            inputs = tuple(np.float64(x) if type(x) is float else x for x in inputs)
        return function(*map(read_only, inputs), **params)  # the graph shares these arrays

    guarded.__name__ = name
    return call_foreign(guarded, operands)
