"""What the words in the table mean: turns a pattern or a replacement into an expression."""

import ast
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..fused.log_softmax_ops import log_softmax_op, logsumexp_op
from ..fused.sigmoid_ops import log_sigmoid_op, sigmoid_op, softplus_op
from ..fused.softmax_ops import softmax_op
from ..operands import Shape
from ..ops import elementwise as e, reductions, special, trigonometry
from . import rows, stable
from .arithmetic import scaled
from .expressions import Expr, entrywise, literal, reshaped

# Each variable's expression. "axes" are those of the rows, and "layout" is the shape in which
# the graph holds one number for each row: (N,) or (N, 1), say.
Bindings = dict[str, Any]

OPERATORS: dict[type, Any] = {
    ast.Add: e.add,
    ast.Sub: e.subtract,
    ast.Mult: e.multiply,
    ast.Div: e.divide,
    ast.Pow: e.power,
}
_OPS = (e.exp, e.expm1, e.log, e.log1p, e.tanh, e.sech2, sigmoid_op, log_sigmoid_op, softplus_op)
ENTRYWISE: dict[str, Any] = {
    op.name: op for op in (*_OPS, trigonometry.cosh, stable.log1mexp, stable.log_cosh)
} | {
    "times": e.times,
    "xlogy": special.xlogy,
    "weighted": stable.weighted,
    "binary_cross_entropy_with_logits": stable.binary_loss,
}
ALONG_ROWS = {"softmax": softmax_op, "log_softmax": log_softmax_op}
REDUCTIONS: dict[str, Any] = {
    "sum": reductions.sum_op,
    "mean": reductions.mean_op,
    "var": reductions.var,
    "logsumexp": logsumexp_op,
    "log_mixture": stable.log_mixture,
}


@cache
def parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def build(tree: ast.expr, bound: Bindings, then: Callable[[Expr], Expr]) -> Expr:
    """The expression that `tree` spells. `then` may rewrite each step, the innermost first."""

    def inner(tree: ast.expr) -> Any:
        return bound[tree.id] if isinstance(tree, ast.Name) else then(build(tree, bound, then))

    match tree:
        case ast.Constant(int(number)):
            return literal(number)
        case ast.UnaryOp(ast.USub(), x):
            return scaled(-1, inner(x))
        case ast.BinOp(a, operator, b):
            return entrywise(OPERATORS[type(operator)], inner(a), inner(b))
        case ast.Subscript(z, y):
            return _entry(inner(z), inner(y), bound["layout"])
        case ast.Call(ast.Name(name), arguments):
            return _call(name, list(map(inner, arguments)), bound)
    raise SyntaxError(f"the table of rewrites cannot hold {ast.unparse(tree)}")


def _call(name: str, args: list[Any], bound: Bindings) -> Expr:
    if name in ENTRYWISE:
        return entrywise(ENTRYWISE[name], *args)
    z, axes = args[0], bound["axes"]
    axis = axes[0] if len(axes) == 1 else axes
    if name == "len":
        return literal(rows.count(z, axes))
    if name in ALONG_ROWS:
        return Expr(ALONG_ROWS[name], (rows.unshifted(z, axes),), {"axis": axis}, z.shape)
    whole = np.broadcast_shapes(*[x.shape for x in args if isinstance(x, Expr)])
    layout, short = bound["layout"], rows.dropped(whole, axes)
    if name in REDUCTIONS:
        shape = short if layout == short else rows.kept(whole, axes)
        params = {"axis": axis, "keepdims": shape != short}
        return reshaped(Expr(REDUCTIONS[name], args, params, shape), layout)
    assert name == "cross_entropy"
    z, truth = rows.unshifted(z, axes), args[1]
    if isinstance(truth, Expr):
        return reshaped(Expr(stable.soft_loss, (z, truth), {"axis": axis}, short), layout)
    if truth.labels is None:  # a loop may ask for every class, and then they share one node
        return scaled(-1, _entry(_call("log_softmax", [z], bound), truth, layout))
    params = {"axis": axis, "rows": short}
    return reshaped(Expr(stable.labelled_loss, (z, truth.labels), params, short), layout)


def _entry(z: Expr, y: rows.Entry, layout: Shape) -> Expr:
    return reshaped(rows.moved(y.move, z), layout)
