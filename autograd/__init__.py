"""glassgrad: an autograd engine that you can see through."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import composed, fused, signatures as typed
from .functional import (
    custom_op,
    from_jax,
    from_torch,
    grad,
    hessian,
    hvp,
    jacobian,
    jvp,
    value_and_grad,
    vjp,
)
from .functional.lookup import lookup
from .fused import (
    attention,
    batch_norm,
    binary_cross_entropy_with_logits,
    cross_entropy,
    gelu,
    layer_norm,
    log_sigmoid,
    log_softmax,
    logsumexp,
    rms_norm,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from .group import group
from .losses.plain import binary_cross_entropy, l1_loss, mse_loss, multi_margin_loss, nll_loss
from .mode import is_grad_enabled, no_grad
from .operands import as_operand, require
from .ops import elementwise, matmul as products, reductions, shapes, special
from .ops.reductions import argmax
from .ops.standardize import standardize as _standardize
from .ops.windows import avg_pool2d, conv1d, conv2d, max_pool2d
from .random import Random
from .tensor import Tensor
from .value import Value, weighted_sum

# The ops, under the types that users get.
abs: typed.Entrywise = elementwise.absolute
cos: typed.Entrywise = elementwise.cos
erf: typed.Entrywise = special.erf
erfc: typed.Entrywise = special.erfc
exp: typed.Entrywise = elementwise.exp
expm1: typed.Entrywise = elementwise.expm1
log: typed.Entrywise = elementwise.log
log1p: typed.Entrywise = elementwise.log1p
relu: typed.Entrywise = elementwise.relu
sin: typed.Entrywise = elementwise.sin
sqrt: typed.Entrywise = elementwise.sqrt
step: typed.Entrywise = elementwise.step
tanh: typed.Entrywise = elementwise.tanh
maximum: typed.OfTwo = elementwise.maximum
minimum: typed.OfTwo = elementwise.minimum
dot: typed.OfTwo = products.dot
matmul: typed.OfTwo = products.matmul
outer: typed.OfTwo = products.outer
where: typed.OfThree = elementwise.where
linear: typed.OfThree = products.linear
stack: typed.Joining = shapes.stack
concatenate: typed.Joining = shapes.concatenate
clip = typed.of_one(elementwise.clip)
max = typed.of_one(reductions.max)
mean = typed.of_one(reductions.mean)
min = typed.of_one(reductions.min)
norm = typed.of_one(reductions.norm)
std = typed.of_one(reductions.std)
sum = typed.of_one(reductions.sum)
var = typed.of_one(reductions.var)
standardize = typed.of_one(_standardize)
broadcast_to = typed.reshaping(shapes.broadcast_to)
reshape = typed.reshaping(shapes.reshape)
transpose = typed.reshaping(shapes.transpose)

if TYPE_CHECKING:
    from .check import compare, diagnose, exact, gradcheck, grade, stress, sweep
    from .compiler import jit
    from .view import draw, explain, explore

# These load on first use, and their libraries with them.
_LAZY = {
    "compare": "check",
    "diagnose": "check",
    "exact": "check",
    "gradcheck": "check",
    "grade": "check",
    "stress": "check",
    "sweep": "check",
    "jit": "compiler",
    "derive": "derivation",
    "fuse": "rewriting",
    "vmap": "functional",
    "draw": "view",
    "explain": "view",
    "explore": "view",
    "keep_names": "view",
    "plot_layers": "view",
}

__all__ = [
    "Random", "Tensor", "Value", "abs", "argmax", "as_operand", "attention", "avg_pool2d",
    "batch_norm", "binary_cross_entropy", "binary_cross_entropy_with_logits", "broadcast_to",
    "clip", "compare", "composed", "concatenate", "conv1d", "conv2d", "cos", "cross_entropy",
    "custom_op", "diagnose", "dot", "draw", "erf", "erfc", "exact", "exp", "explain", "explore",
    "expm1", "from_jax", "from_torch", "fused", "gelu", "grad", "gradcheck", "grade", "group",
    "hessian", "hvp", "is_grad_enabled", "jacobian", "jit", "jvp", "l1_loss", "layer_norm",
    "linear", "log", "log1p", "log_sigmoid", "log_softmax", "logsumexp", "lookup", "matmul", "max",
    "max_pool2d", "maximum", "mean", "min", "minimum", "mse_loss", "multi_margin_loss", "nll_loss",
    "no_grad", "norm", "outer", "relu", "require", "reshape", "rms_norm", "sigmoid", "silu", "sin",
    "softmax", "softplus", "sqrt", "stack", "standardize", "std", "step", "stress", "sum", "sweep",
    "tanh", "transpose", "value_and_grad", "var", "vjp", "weighted_sum", "where",
]  # fmt: skip


def _load(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'autograd' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f".{_LAZY[name]}", __name__), name))


if not TYPE_CHECKING:  # with it, a type checker would accept any misspelt name
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
