"""What a node holds in place of an array while a function runs with more digits."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, Self

import numpy as np

from ..frontend.operators import ArrayMethods
from ..op import Op
from ..operands import Array, Number, Params, Shape, dtype_of, peek, shape_of
from ..operands.tree import tree_map
from ..ops import elementwise as e
from ..ops.linalg import ON_MATRICES
from ..ops.matmul import linear, matmul
from .kernels import compute
from .precision import Unavailable, lift, rounded
from .progress import tick


class _Learnt(threading.local):
    """What this thread has learnt about the user's own ops."""

    forward: Op | None = None  # the one whose forward is running
    rule_in_floats = False  # whether a rule could only be run in float64
    work = 0  # a running count of operations


custom = _Learnt()


@contextmanager
def on_stand_ins() -> Iterator[None]:
    """The function has run on floats, so if it raises now, it cannot take stand-ins."""
    try:
        yield
    except (Unavailable, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise Unavailable(f"the function runs on NumPy's floats alone ({cause})") from error


def work_of_step(op: Op, operands: Sequence[Number], out: Number) -> int:
    """Roughly how many arithmetic operations one op takes."""
    size = max(math.prod(shape_of(x)) for x in (out, *operands))
    if op in (matmul, linear):
        size += math.prod(shape_of(out)) * operands[0].shape[-1] // 8
    elif op in ON_MATRICES:
        size *= operands[0].shape[-1]
    return len(operands) + (size * 5 if op.kind in ("fused", "custom") else size)


def _in_place(op: Op) -> Any:
    """`a += b` as NumPy does it, so that a user's other names and views for `a` change too."""

    def method(self: StandIn, other: Number) -> Number:
        if not self.shape:
            return op(self, other)
        self[...] = op(self, other)
        return self

    return method


class StandIn(ArrayMethods[Any]):
    """An array of `entries`. It calls itself float64, so that no constant is narrowed for it."""

    __slots__ = ("entries",)
    _rank = 5
    dtype = np.dtype(float)

    def __init__(self, entries: Array) -> None:
        self.entries = entries

    @property
    def shape(self) -> Shape:
        return self.entries.shape

    @classmethod
    def variable(cls, x: Number) -> Number:
        """Numbers that are taken as they are."""
        raise NotImplementedError

    @classmethod
    def flat(cls, x: Number) -> Array:
        """The entries of a stand-in or of a plain array, in one row."""
        return (x if isinstance(x, StandIn) else cls.variable(x)).entries.ravel()

    @classmethod
    def constant(cls, x: Number) -> Number:
        """Plain floats as a stand-in. Anything else comes back as it is."""
        raise NotImplementedError

    def _primitive(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        raise NotImplementedError

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        tick()
        if op.kind == "primitive":
            out = self._primitive(op, operands, params)
            custom.work += work_of_step(op, operands, out)
            return out
        # A formula must not do part of its arithmetic (1 - t, say) in floats.
        operands = [self.constant(x) for x in operands] if op.rules else operands
        if op.kind != "custom":
            return op.evaluate(operands, params)
        outer, custom.forward = custom.forward, op
        try:
            return op.evaluate(operands, params)
        except Exception as error:  # it ran on floats, so what it cannot take is this stand-in
            raise Unavailable(f"the forward of `{op.name}` runs on NumPy's floats alone") from error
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
        return tree_map(lambda part: self.variable(np.asarray(part, float)), function(*plain))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a stand-in cannot become a NumPy array")

    def item(self) -> Number:
        return self.reshape(())

    def copy(self) -> Self:
        return type(self)(self.entries.copy())

    def __setitem__(self, key: Any, value: Number) -> None:
        self.entries[key] = self.flat(value).reshape(np.shape(value))[()]

    __iadd__, __isub__ = _in_place(e.add), _in_place(e.subtract)
    __imul__, __itruediv__ = _in_place(e.multiply), _in_place(e.divide)
    __ipow__ = _in_place(e.power)

    def __bool__(self) -> bool:
        return bool(self.entries)


def is_plain_float(x: Number) -> bool:
    return isinstance(x, float | np.ndarray | np.generic) and dtype_of(x).kind == "f"


class Exact(StandIn):
    """An array of mpmath numbers."""

    __slots__ = ()

    @classmethod
    def variable(cls, x: Number) -> Number:
        return cls(lift(x))

    @classmethod
    def constant(cls, x: Number) -> Number:
        return cls(lift(x, constant=True)) if is_plain_float(x) else x

    def _primitive(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        out = compute(op, [x.entries if isinstance(x, Exact) else x for x in operands], params)
        return Exact(out) if out.dtype.kind == "O" else out[()]

    def _peek(self) -> Number:
        return rounded(self.entries)
