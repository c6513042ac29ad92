"""Which of our functions stands in for each of NumPy's, so that `np.exp(node)` is recorded."""

import inspect
import math
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ..op import Formula, Op
from ..operands import Number, Operand, as_operand, dtype_of, shape_of
from ..ops import (
    arranging,
    diagonals,
    einsum,
    elementwise,
    linalg,
    logic,
    matmul,
    reductions,
    scans,
    shapes,
    sorting,
    special,
    trigonometry,
)
from .numpy_formulas import FORMULAS, SCIPY_SPECIAL
from .numpy_layouts import LAYOUTS

UFUNCS: dict[Any, Formula] = {
    op.forward: op
    for module in (elementwise, logic, matmul, special, trigonometry)
    for op in vars(module).values()
    if isinstance(op, Op) and isinstance(op.forward, np.ufunc)
} | {
    np.power: elementwise.power,
    np.positive: lambda x: +x,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.fabs: elementwise.absolute,
    np.log2: lambda x: elementwise.log(x) / math.log(2),
    np.log10: lambda x: elementwise.log(x) / math.log(10),
    np.isnan: logic.isnan,
    np.isinf: logic.isinf,
    np.isfinite: logic.isfinite,
    np.logical_and: lambda a, b: logic.not_equal(a, 0) & logic.not_equal(b, 0),
    np.logical_or: lambda a, b: logic.not_equal(a, 0) | logic.not_equal(b, 0),
    np.logical_not: lambda x: x == 0,
}


def _reduction(function: Formula) -> Formula:
    # NumPy's third positional argument is `dtype` or `out`, where ours is `keepdims`.
    return lambda x, axis=None, *, keepdims=False: function(x, axis, keepdims)


def _deviation(function: Formula) -> Formula:
    return lambda x, axis=None, *, keepdims=False, ddof=0: function(x, axis, keepdims, ddof)


def _ordering(function: Formula) -> Formula:
    return lambda x, axis=-1, kind=None, *, stable=None: function(x, axis)  # ours is always stable


def _filled(fill: Formula) -> Formula:
    return lambda x, dtype=None: fill(shape_of(x), dtype or dtype_of(x))


def _at_least(ndim: int, arrays: Any) -> list[Number]:
    parts = [as_operand(part, "stack") for part in arrays]
    return [shapes.reshape(x, (1,) * (ndim - len(shape_of(x))) + shape_of(x)) for x in parts]


def _hstack(arrays: Any) -> Number:
    parts = _at_least(1, arrays)
    return shapes.concatenate(parts, 0 if parts[0].ndim == 1 else 1)


FUNCTIONS: dict[Any, Formula] = {
    np.sum: _reduction(reductions.sum),
    np.mean: _reduction(reductions.mean),
    np.max: _reduction(reductions.max),
    np.amax: _reduction(reductions.max),
    np.min: _reduction(reductions.min),
    np.amin: _reduction(reductions.min),
    np.argmax: _reduction(reductions.argmax),
    np.any: _reduction(reductions.any),
    np.all: _reduction(reductions.all),
    np.var: _deviation(reductions.var),
    np.std: _deviation(reductions.std),
    np.where: lambda condition, a, b: elementwise.where(condition, a, b),
    np.clip: lambda x, a_min=None, a_max=None, *, min=None, max=None: elementwise.clip(
        x, min if a_min is None else a_min, max if a_max is None else a_max
    ),
    np.reshape: shapes.reshape,
    np.ravel: lambda x: shapes.reshape(x, -1),
    np.transpose: shapes.transpose,
    np.swapaxes: shapes.swapaxes,
    np.moveaxis: shapes.moveaxis,
    np.expand_dims: shapes.expand_dims,
    np.squeeze: shapes.squeeze,
    np.broadcast_to: shapes.broadcast_to,
    np.stack: shapes.stack,
    np.concatenate: shapes.concatenate,
    np.hstack: _hstack,
    np.vstack: lambda arrays: shapes.concatenate(_at_least(2, arrays)),
    np.dot: matmul.dot,
    np.outer: matmul.outer,
    np.shape: shape_of,
    np.ndim: lambda x: len(shape_of(x)),
    np.size: lambda x: math.prod(shape_of(x)),
    np.zeros_like: _filled(np.zeros),
    np.ones_like: _filled(np.ones),
}

# These take nodes too. But under `jit` a plain array goes to NumPy's own function, which may have
# more options, or other rules for integers.
FOR_NODES: dict[Any, Formula] = {
    **FORMULAS,
    **LAYOUTS,
    np.result_type: lambda *xs: np.result_type(
        *[dtype_of(x) if isinstance(x, Operand) else x for x in xs]
    ),
    np.argmin: _reduction(sorting.argmin),
    np.argsort: _ordering(sorting.argsort),
    np.sort: _ordering(sorting.sort),
    np.isclose: sorting.isclose,
    np.allclose: sorting.allclose,
    np.prod: _reduction(scans.prod),
    np.cumsum: scans.cumsum,
    np.cumprod: scans.cumprod,
    np.diff: scans.diff,
    np.copy: lambda x: arranging.copy(x),
    np.flip: arranging.flip,
    np.pad: arranging.pad,
    np.repeat: arranging.repeat,
    np.roll: arranging.roll,
    np.split: arranging.split,
    np.take: arranging.take,
    np.take_along_axis: arranging.take_along_axis,
    np.tile: arranging.tile,
    np.diag: diagonals.diag,
    np.diagonal: diagonals.diagonal,
    np.trace: diagonals.trace,
    np.tril: diagonals.tril,
    np.triu: diagonals.triu,
    np.einsum: einsum.einsum,
    np.tensordot: einsum.tensordot,
    np.linalg.norm: reductions.norm,
    np.linalg.cholesky: linalg.cholesky,
    np.linalg.det: linalg.det,
    np.linalg.inv: linalg.inv,
    np.linalg.slogdet: linalg.slogdet,
    np.linalg.solve: linalg.solve,
}

# No gradient passes through these, whose results are positions, truths, steps or blanks.
CONSTANT = frozenset({
    np.argpartition, np.argwhere, np.array_equal, np.count_nonzero, np.digitize, np.empty_like,
    np.flatnonzero, np.isin, np.linalg.matrix_rank, np.nonzero, np.searchsorted, np.signbit,
    np.around, np.ceil, np.rint, np.round, np.trunc, np.logical_xor,
    np.iscomplexobj, np.diag_indices_from, np.tril_indices_from, np.triu_indices_from,
})  # fmt: skip

_signature = cache(inspect.signature)


def _is_scipys(function: Any) -> bool:
    name = function.__name__
    found = getattr(sys.modules.get("scipy.special"), name, None)
    return found is function is not getattr(np, name, None)


def _ours(function: Any) -> Formula | None:
    ours = FUNCTIONS.get(function) or UFUNCS.get(function) or FOR_NODES.get(function)
    return SCIPY_SPECIAL.get(function.__name__) if ours is None and _is_scipys(function) else ours


def translate(function: Any, args: Any, kwargs: Any) -> Callable[[], Number] | None:
    """Our version of a NumPy call, or None if we lack the function or one of these options."""
    ours = _ours(function)
    if ours is None or (kwargs and type(function) is np.ufunc):
        return None
    if kwargs or len(args) > 1 or function is np.where:
        try:
            _signature(ours).bind(*args, **kwargs)
        except TypeError:
            return None
    return partial(ours, *args, **kwargs)


def _full_name(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):  # np.add, for np.add.reduce
        return f"{_full_name(owner)}.{function.__name__}"
    if _is_scipys(function):
        return f"scipy.special.{function.__name__}"
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module.replace('numpy', 'np', 1)}.{function.__name__}"


def refusal(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> TypeError:
    """The error for a call that `translate` does not know. It blames the function or an option."""
    ours, what = _ours(function), _full_name(function)
    if ours is not None:
        known = () if type(function) is np.ufunc else _signature(ours).parameters
        options = ", ".join(f"{name}=" for name in kwargs if name not in known)
        what += f" with {options or f'{len(args)} positional argument' + 's' * (len(args) != 1)}"
    hint = ""
    if function == np.add.at:
        hint = " (write `x = ag.at(x)[index].add(values)`)"
    elif function in (np.fill_diagonal, np.put, np.copyto):
        hint = " (write `x = ag.at(x)[index].set(values)`)"
    elif "out" in kwargs:
        hint = " (for `array += node`, write `array = array + node`)"
    return TypeError(
        f"{what} has no gradient rule{hint}. Pass .data or .item() to leave the graph, build it "
        "from the ag.* functions, or declare it with ag.custom_op"
    )
