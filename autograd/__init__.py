"""glassgrad: an autograd engine that you can see through."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as _np

from . import composed, fused, linalg, signatures as typed
from .frontend import pytorch as _pytorch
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
    vmap,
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
from .linalg import norm
from .losses.plain import binary_cross_entropy, l1_loss, mse_loss, multi_margin_loss, nll_loss
from .mode import is_grad_enabled, no_grad
from .operands import as_operand, require
from .ops import (
    arranging,
    diagonals,
    elementwise,
    matmul as products,
    reductions,
    scans,
    shapes,
    sorting,
    special,
    trigonometry,
)
from .ops.arranging import split
from .ops.convolution import conv1d, conv2d
from .ops.einsum import einsum, tensordot
from .ops.keywords import advice as _advice
from .ops.pooling import avg_pool2d, max_pool2d
from .ops.reductions import argmax
from .ops.sorting import allclose, argmin, argsort, isclose
from .ops.standardize import standardize as _standardize
from .ops.updates import at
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
tan: typed.Entrywise = trigonometry.tan
sinh: typed.Entrywise = trigonometry.sinh
cosh: typed.Entrywise = trigonometry.cosh
arcsin: typed.Entrywise = trigonometry.arcsin
arccos: typed.Entrywise = trigonometry.arccos
arctan: typed.Entrywise = trigonometry.arctan
arcsinh: typed.Entrywise = trigonometry.arcsinh
arccosh: typed.Entrywise = trigonometry.arccosh
arctanh: typed.Entrywise = trigonometry.arctanh
expit: typed.Entrywise = special.expit
gammaln: typed.Entrywise = special.gammaln
copy: typed.Entrywise = arranging.copy
arctan2: typed.OfTwo = trigonometry.arctan2
hypot: typed.OfTwo = trigonometry.hypot
logaddexp: typed.OfTwo = special.logaddexp
xlogy: typed.OfTwo = special.xlogy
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
prod = typed.of_one(scans.prod)
std = typed.of_one(reductions.std)
sum = typed.of_one(reductions.sum)
var = typed.of_one(reductions.var)
standardize = typed.of_one(_standardize)
broadcast_to = typed.reshaping(shapes.broadcast_to)
reshape = typed.reshaping(shapes.reshape)
transpose = typed.reshaping(shapes.transpose)
flip = typed.reshaping(arranging.flip)
pad = typed.reshaping(arranging.pad)
repeat = typed.reshaping(arranging.repeat)
roll = typed.reshaping(arranging.roll)
take = typed.reshaping(arranging.take)
take_along_axis = typed.reshaping(arranging.take_along_axis)
tile = typed.reshaping(arranging.tile)
diag = typed.reshaping(diagonals.diag)
diagonal = typed.reshaping(diagonals.diagonal)
trace = typed.reshaping(diagonals.trace)
tril = typed.reshaping(diagonals.tril)
triu = typed.reshaping(diagonals.triu)
cumprod = typed.reshaping(scans.cumprod)
cumsum = typed.reshaping(scans.cumsum)
diff = typed.reshaping(scans.diff)
sort = typed.reshaping(sorting.sort)

del globals()["tensor"]  # the module, so that PyTorch's `tensor(...)` is answered by `_load`

if TYPE_CHECKING:
    from .check import compare, diagnose, exact, gradcheck, grade, stress, sweep
    from .compiler import jit
    from .derivation import derive
    from .rewriting import fuse
    from .view import draw, explain, explore, keep_names, plot_layers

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
    "draw": "view",
    "explain": "view",
    "explore": "view",
    "keep_names": "view",
    "plot_layers": "view",
}

__all__ = [
    "Random", "Tensor", "Value", "abs", "allclose", "arccos", "arccosh", "arcsin", "arcsinh",
    "arctan", "arctan2", "arctanh", "argmax", "argmin", "argsort", "as_operand", "at", "attention",
    "avg_pool2d", "batch_norm", "binary_cross_entropy", "binary_cross_entropy_with_logits",
    "broadcast_to", "clip", "compare", "composed", "concatenate", "conv1d", "conv2d", "copy", "cos",
    "cosh", "cross_entropy", "cumprod", "cumsum", "custom_op", "derive", "diag", "diagnose",
    "diagonal", "diff", "dot", "draw", "einsum", "erf", "erfc", "exact", "exp", "expit", "explain",
    "explore", "expm1", "flip", "from_jax", "from_torch", "fuse", "fused", "gammaln", "gelu",
    "grad", "gradcheck", "grade", "group", "hessian", "hvp", "hypot", "is_grad_enabled", "isclose",
    "jacobian", "jit", "jvp", "keep_names", "l1_loss", "layer_norm", "linalg", "linear", "log",
    "log1p", "log_sigmoid", "log_softmax", "logaddexp", "logsumexp", "lookup", "matmul", "max",
    "max_pool2d", "maximum", "mean", "min", "minimum", "mse_loss", "multi_margin_loss", "nll_loss",
    "no_grad", "norm", "outer", "pad", "plot_layers", "prod", "relu", "repeat", "require",
    "reshape", "rms_norm", "roll", "sigmoid", "silu", "sin", "sinh", "softmax", "softplus", "sort",
    "split", "sqrt", "stack", "standardize", "std", "step", "stress", "sum", "sweep", "take",
    "take_along_axis", "tan", "tanh", "tensordot", "tile", "trace", "transpose", "tril", "triu",
    "value_and_grad", "var", "vjp", "vmap", "weighted_sum", "where", "xlogy",
]  # fmt: skip


def _instead(name: str) -> str:
    """Where to find what someone who asks for `ag.name` is after."""
    if name in linalg.__all__:
        return f". Write ag.linalg.{name}"
    if name in _np.__all__ and name[0] != "_":
        return f". Write np.{name}"
    ours = _pytorch.FUNCTIONS.get(name) or _pytorch.METHODS.get(name)
    return f". {_advice('That', ours)}" if ours else ""


def _load(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'autograd' has no attribute {name!r}{_instead(name)}")
    return globals().setdefault(name, getattr(import_module(f".{_LAZY[name]}", __name__), name))


if not TYPE_CHECKING:  # with it, a type checker would accept any misspelt name
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__


if __name__ == "glassgrad.autograd":  # in a clone that is not installed; the module below says why
    import_module("glassgrad.distribution.glassgrad")
