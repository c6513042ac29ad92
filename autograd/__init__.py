"""glassgrad: an autograd engine that you can see through."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import composed, fused, targets
from .custom import custom_op
from .functional import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from .fused import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    log_sigmoid,
    log_softmax,
    logsumexp,
    sigmoid,
    softmax,
    softplus,
)
from .group import group
from .mode import no_grad
from .operand import as_operand
from .ops.elementwise import (
    absolute as abs,
    clip,
    cos,
    exp,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    relu,
    sin,
    sqrt,
    step,
    tanh,
    where,
)
from .ops.matmul import dot, linear, matmul, outer
from .ops.reductions import argmax, max, mean, min, norm, std, sum, var
from .ops.shapes import broadcast_to, concatenate, reshape, stack, transpose
from .random import Random
from .tensor import Tensor
from .value import Value, weighted_sum

if TYPE_CHECKING:
    from .check import compare, diagnose, exact, gradcheck, sweep
    from .compiler import jit
    from .view import draw, explain, explore

# These load on first use, and their libraries with them.
_LAZY = {
    "compare": "check",
    "diagnose": "check",
    "exact": "check",
    "gradcheck": "check",
    "sweep": "check",
    "jit": "compiler",
    "draw": "view",
    "explain": "view",
    "explore": "view",
}

__all__ = [
    "Random", "Tensor", "Value", "abs", "argmax", "as_operand", "binary_cross_entropy_with_logits",
    "broadcast_to", "clip", "compare", "composed", "concatenate", "cos", "cross_entropy",
    "custom_op", "diagnose", "dot", "draw", "exact", "exp", "explain", "explore", "expm1", "fused",
    "grad", "gradcheck", "group", "hessian", "hvp", "jacobian", "jit", "jvp", "linear", "log",
    "log1p", "log_sigmoid", "log_softmax", "logsumexp", "matmul", "max", "maximum", "mean", "min",
    "minimum", "no_grad", "norm", "outer", "relu", "reshape", "sigmoid", "sin", "softmax",
    "softplus", "sqrt", "stack", "std", "step", "sum", "sweep", "tanh", "targets", "transpose",
    "value_and_grad", "var", "vjp", "weighted_sum", "where",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'autograd' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f".{_LAZY[name]}", __name__), name))


def __dir__() -> list[str]:
    return __all__
