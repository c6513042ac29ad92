"""What a node holds in place of an array while a function runs in exact arithmetic."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ..frontend.operators import ArrayMethods
from ..op import Op
from ..operands import Array, Number, Params, Shape, dtype_of, peek
from .kernels import BORROWED, compute
from .precision import Unavailable, lift, rounded


class _Learnt(threading.local):
    """What this thread has learnt about the user's own ops."""

    forward: Op | None = None  # the one whose forward is running
    rule_in_floats = False  # whether a rule could only be run in float64


custom = _Learnt()


class StandIn(ArrayMethods[Any]):
    """An array that never rounds. It calls itself float64, so no constant is narrowed for it."""

    __slots__ = ()
    _rank = 5

    @classmethod
    def constant(cls, x: Number) -> Number:
        """Plain floats as a stand-in. Anything else comes back as it is."""
        raise NotImplementedError

    def _primitive(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        raise NotImplementedError

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        if op.kind == "primitive":
            return self._primitive(op, operands, params)
        # A formula must not do part of its arithmetic (1 - t, say) in floats.
        operands = [self.constant(x) for x in operands] if op.rules else operands
        if op.kind != "custom":
            return op.evaluate(operands, params)
        outer, custom.forward = custom.forward, op
        try:
            return op.evaluate(operands, params)
        except Exception as error:  # it ran on floats, so what it cannot take is this stand-in
            raise Unavailable(f"the forward of `{op.name}` cannot run on mpmath") from error
        finally:
            custom.forward = outer

    def _call(self, function: Callable[..., Number], operands: Sequence[Number]) -> Number:
        try:
            return function(*operands)
        except Exception:
            if custom.forward is not None:
                raise
        custom.rule_in_floats = True
        plain = [peek(x)[()] if isinstance(x, StandIn) else x for x in operands]
        return self.constant(np.asarray(function(*plain), float))

    def _no_rule(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Number:
        if kwargs or function not in BORROWED:
            return super()._no_rule(function, args, kwargs)
        return BORROWED[function](*args)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("an exact number cannot become a NumPy array")

    def item(self) -> Number:
        return self.reshape(())


def is_plain_float(x: Number) -> bool:
    return isinstance(x, float | np.ndarray | np.generic) and dtype_of(x).kind == "f"


class Exact(StandIn):
    """An array of mpmath numbers."""

    __slots__ = ("entries",)
    dtype = np.dtype(float)

    def __init__(self, entries: Array) -> None:
        self.entries = entries

    @property
    def shape(self) -> Shape:
        return self.entries.shape

    @classmethod
    def constant(cls, x: Number) -> Number:
        return cls(lift(x, constant=True)) if is_plain_float(x) else x

    def _primitive(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        out = compute(op, [x.entries if isinstance(x, Exact) else x for x in operands], params)
        return Exact(out) if out.dtype.kind == "O" else out[()]

    def _peek(self) -> Number:
        return rounded(self.entries)

    def __bool__(self) -> bool:
        return bool(self.entries)


def entries_of(x: Number) -> Array:
    """An `Exact` or a plain array as a flat array of exact numbers."""
    return (x.entries if isinstance(x, Exact) else lift(x)).ravel()
