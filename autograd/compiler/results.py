"""What a traced function leaves behind, in the terms that a compiled call can make it again in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..node import Node
from ..operands import Number, as_operand
from ..operands.tree import branches, is_plain_container, refill
from .errors import JitError, Plainly
from .program import Instruction
from .record import Builder
from .traced import Traced, is_traced

STATIC = (type(None), bool, int, float, str, bytes, np.generic, np.dtype, range)


@dataclass
class Result:
    """A number, an array or a node that each call makes anew."""

    data: Traced
    node: Node | None = None  # if it was a node
    grad: Traced | None = None
    given: str | None = None  # if it is the caller's own array, the variable that holds it


@dataclass
class Fixed:
    """What each call gives as it is, even if it is a list."""

    value: Any


class Results(ABC):
    """The part of a `Trace` that takes in what the function returns and assigns."""

    def __init__(self) -> None:
        self.builder = Builder()
        self.wanted: list[Traced] = []  # all that the program has to compute for them
        self.passed: dict[Instruction, str] = {}  # the arrays among the arguments
        self._claimed: dict[int, Any] = {}

    @abstractmethod
    def numbers_of(self, node: Node) -> tuple[Number, Number]:
        """The data and the gradient of a node that was made inside."""

    def as_results(self, x: Any, outside: Container[int]) -> Any:
        """`x` with a `Result` for each traced value. `outside` has the ids of older objects."""
        if id(x) in outside and not isinstance(x, Node):
            return Fixed(x)
        if (inside := branches(x)) is None:
            return self.as_result(x)
        if not is_plain_container(x):
            raise Plainly(f"the function returns a {type(x).__name__}. Return a dict or a tuple")
        self.claim(x)
        return refill(x, [self.as_results(item, outside) for _, item in inside])

    def claim(self, container: Any) -> None:
        """A compiled call makes this anew for the place that it ends up in, so that must be one."""
        if id(container) in self._claimed and not isinstance(container, tuple):
            raise Plainly("the function leaves one list or dict in two places. Return it once")
        self._claimed[id(container)] = container

    def as_result(self, x: Any) -> Any:
        if isinstance(x, Node):
            if not is_traced(x):
                return x
            data, grad = self.numbers_of(x)
            return Result(self._wanted(data), x, None if grad is None else self._wanted(grad))
        if type(x) is Traced and x.borrowed and x.instruction in self.passed:
            return Result(x, given=self.passed[x.instruction])
        if type(x) in (Traced, np.ndarray):
            return Result(self._wanted(x))
        if isinstance(x, STATIC):
            return x
        if hasattr(x.__class__, "__array__"):
            raise Plainly(f"the function returns a {x.__class__.__name__}. Return an array")
        raise JitError(
            f"the function returned a {type(x).__name__}. Return nodes, arrays and numbers, "
            "or lists, tuples and dicts of them"
        )

    def _wanted(self, x: Number) -> Traced:
        self.wanted.append(self.builder.lift(as_operand(x, "jit: the result")).copy())
        return self.wanted[-1]
