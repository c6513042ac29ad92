"""`custom_op`: a user's own fused op."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..gradients.marked import unmarked
from ..op import Formula, Op
from ..operands import PYTHON_NUMBERS, Number, as_operand, shape_of
from ..operands.kinds import call_foreign
from ..operands.snapshot import read_only, snapshot
from ..operands.tree import tree_map
from .layer import Layer
from .own import OwnOp, WrongShape, as_gradient, as_numpy, as_result, as_tensors


class _Custom(OwnOp):
    def __call__(self, *operands: Number, **params: Any) -> Number:
        # The rules must see a keyword argument as it is now, even if it is an array or a list.
        kept = tree_map(lambda x: snapshot(x) if type(x) is np.ndarray else x, params)
        return super().__call__(*operands, **kept)


def custom_op(
    forward: Formula,
    *rules: Formula | None,
    backward: Formula | None = None,
    name: str | None = None,
) -> Op:
    """Declare an op that is one node in the graph, with gradient rules of your own.

    `forward(*inputs)` computes it. There is one rule for each input, `rule(g, out, *inputs)`,
    which returns the upstream gradient `g` times the local derivative; or None for an input with
    no gradient. Keyword arguments of a call reach all of them. Written with operators and `ag.*`
    or `np.*` functions, they also serve higher derivatives, `jit`, `gradcheck` and `explain`.

    Or give `backward` in place of the rules. Then `forward` returns `(out, cache)`, and
    `backward(dout, cache)` returns a gradient for each float input, in exactly that input's shape.

    >>> from autograd import Value
    >>> cube = custom_op(lambda x: x**3, lambda g, out, x: 3 * g * x**2, name="cube")
    >>> x = Value(2.0)
    >>> cube(x).backward()
    >>> x.grad
    12.0
    """
    title = name or getattr(forward, "__name__", "<lambda>").replace("<lambda>", "custom")
    functions = [f for f in (*rules, backward) if f is not None]
    if bool(rules) == (backward is not None) or not all(map(callable, (forward, *functions))):
        raise TypeError(
            f"{title}: custom_op takes a forward function, then a rule for each input or backward="
        )

    def checked_forward(*inputs: Number, **params: Any) -> Number:
        return as_result(_run(forward, inputs, params, title), inputs, title)

    def checked(position: int, rule: Formula) -> Formula:
        def checked_rule(g: Number, out: Number, *inputs: Number, **params: Any) -> Number:
            about = f"{title}: the rule for input {position}"
            part = as_operand(_run(rule, as_tensors((g, out, *inputs), out), params, about), about)
            got, wanted = shape_of(part), shape_of(inputs[position])
            if got != wanted and not _broadcasts(unmarked(part), position, inputs, out):
                raise WrongShape(f"{about} returned shape {got}; that input has shape {wanted}")
            return as_gradient(part, inputs[position])

        return checked_rule

    op: Op
    if backward is not None:
        op = Layer(title, forward, backward)
    else:
        checked_forward.__wrapped__ = forward  # type: ignore[attr-defined]  # for the inputs' names
        checked_rules = [rule and checked(position, rule) for position, rule in enumerate(rules)]
        op = _Custom(title, checked_forward, *checked_rules, kind="custom", doc=forward.__doc__)
    op.__module__ = getattr(forward, "__module__", "__main__")  # where pickle looks for it
    return op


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
        return function(*map(read_only, as_numpy(inputs)), **params)  # the graph shares the arrays

    guarded.__name__ = name
    return call_foreign(guarded, operands)
