"""The symbols of one derivation."""

import itertools
import keyword
import math
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import Any

import sympy
from sympy import Expr, S

from ..operands import Number, Shape
from .algebra import Algebra
from .arrays import Lengths


class Symbols(Algebra):
    """Makes symbols, and knows what those that are not quantities stand for."""

    def __init__(self, reserved: set[str]) -> None:
        super().__init__()
        self.order: dict[Expr, int] = {}
        self.sizes: dict[int, Expr] = {}  # the symbol for each length that may change
        self.numbers: dict[Expr, float] = {}  # those with many digits, which algebra leaves whole
        self.arrays: dict[Expr, Number] = {}  # constants that are no number or size
        self.functions: dict[Expr, Callable[..., Number]] = {}  # what each `Unknown` calls
        self.details: dict[Expr, str] = {}  # and its options, as text
        self.derivatives: dict[Expr, tuple[Expr, Expr]] = {}
        self.gradients: set[Expr] = set()  # the derivatives of the loss
        self.settings: set[Expr] = set()  # f's defaults, and the numbers around it
        self.g: Expr | None = None
        self.reserved = reserved  # the names of f's variables
        self._calls: dict[tuple[Any, str], Expr] = {}

    def new(
        self, *names: str, theirs: str | None = None, shape: Lengths = (), **facts: bool
    ) -> Expr:
        """A symbol with the user's own name for it; or else the first of `names` that is free."""
        taken = {symbol.name for symbol in self.order} | {"ag", "np", *keyword.kwlist}
        if theirs is None:
            taken |= self.reserved | {
                name[0] for name in ("σsigma", "μmu") if name[1:] in self.reserved
            }
        first = theirs or names[0]
        numbered = (f"{first}{'_' * first[-1].isdigit()}{k}" for k in itertools.count(2))
        spare = (name for name in numbered if name not in self.reserved)
        choices = itertools.chain([theirs] if theirs else names, spare)
        symbol = sympy.Symbol(next(name for name in choices if name not in taken), **facts)
        self.shapes[symbol], self.order[symbol] = shape, len(self.order)
        return symbol

    @cached_property
    def loss(self) -> Expr:
        """What f's result goes into, if that is an array."""
        return self.new("L", "E")

    def upstream(self, output: Expr) -> Expr:
        """The gradient that arrives at f's result."""
        if self.g is None:
            self.g = self.new("g", "dout", shape=self.shape(output))
        return self.g

    def derivative(self, top: Expr, bottom: Expr, shape: Lengths | None = None) -> Expr:
        """∂top/∂bottom, which has the shape of `bottom` if `top` is one number."""
        symbol = sympy.Symbol(f"∂{top}/∂{bottom}")
        self.derivatives[symbol] = top, bottom
        if shape is None:
            self.gradients.add(symbol)
        self.shapes[symbol] = self.shape(bottom) if shape is None else shape
        return symbol

    def is_gradient(self, x: Expr) -> bool:
        return bool(x == self.g or x in self.gradients)

    def age(self, x: Expr) -> int:
        """How late the newest of its symbols was defined. A gradient is the latest of all."""
        return max((self.order.get(s, len(self.order)) for s in x.free_symbols), default=0)

    def lengths(self, shape: Shape) -> Lengths:
        return tuple(self.sizes.get(n, S(n)) for n in shape)

    def number(self, x: float) -> Expr:
        near = Fraction(x).limit_denominator(1000) if abs(x) < 1e6 else None
        if near is not None and math.isclose(near, x, rel_tol=4e-16):
            return sympy.Rational(near.numerator, near.denominator)
        for k in (0, -1, 1, 2) if 0.01 < abs(x) < 100 else ():  # √2, √(2 / π), 2π and the like
            square = Fraction(x * x / math.pi**k).limit_denominator(8)
            if math.isclose(square * math.pi**k, x * x, rel_tol=1e-15):
                return int(math.copysign(1, x)) * sympy.sqrt(S(square) * sympy.pi**k)
        symbol = sympy.Symbol(repr(abs(float(x))))
        self.numbers[symbol] = abs(float(x))
        return -symbol if x < 0 else symbol

    def function(self, name: str, key: Any, call: Callable[..., Number]) -> Expr:
        if (key, name) not in self._calls:
            self._calls[key, name] = sympy.Dummy(name)
            self.functions[self._calls[key, name]] = call
        return self._calls[key, name]
