"""Turns what a layer or a loss is given into what its formula takes."""

import operator
from typing import Any, TypeAlias

import numpy as np

import autograd as ag

Number: TypeAlias = Any  # a float, an array, a node, or what stands in for one under `jit`


def floats(x: object, name: str, dtype: Any = None) -> Number:
    """`x` as floats of `dtype`. With no `dtype`, floats keep theirs and integers become float64."""
    operand = ag.as_operand(x, name)
    have = getattr(operand, "dtype", None)
    if have is None:  # a Python number or a Value
        return operand
    if dtype is None:
        return operand if have.kind == "f" else operand.astype(np.float64)
    return operand if have == dtype else operand.astype(dtype)


def shape_of(x: Number) -> tuple[int, ...]:
    """The shape of an array or a node; () for a number."""
    return getattr(x, "shape", ())


def ndim_of(x: Any) -> int:
    """The number of axes of an array, a node, or nested lists of them."""
    if isinstance(x, (list, tuple)):
        return 1 + ndim_of(x[0]) if x else 1
    return getattr(x, "ndim", 0)


def count(n: Any, name: str, least: int = 1) -> int:
    """A size or a number of repeats: a whole number, `least` or more."""
    if not hasattr(n, "__index__"):
        raise TypeError(f"{name} must be a whole number, got {n!r}")
    if n < least:
        raise ValueError(f"{name} must be at least {least}, got {n}")
    return operator.index(n)


def refuse_data(module: type, *settings: object, call: str = "x") -> None:
    """Refuse `nn.ReLU(x)`, which would make a module and drop x, for `nn.ReLU()(x)`."""
    if any(isinstance(x, list | ag.Tensor | ag.Value) or shape_of(x) for x in settings):
        name = module.__name__
        raise TypeError(f"{name} is a module. Make one, and then call it: nn.{name}()({call})")
