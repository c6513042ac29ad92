"""Writes an expression as text, in the order in which people write it."""

import re
from collections.abc import Sequence

import sympy
from sympy import Add, Expr, Mul

from ..view import notation
from .arrays import (
    Chosen,
    Factors,
    Held,
    Holds,
    MatrixProduct,
    Moved,
    Positions,
    Reduced,
    Summands,
    Summed,
    Unknown,
    Where,
    operands,
)
from .rational import length
from .symbols import Symbols

SUM, PRODUCT, PREFIX, POWER, ATOM = range(5)  # how tightly each binds; Σx is a prefix
Written = tuple[str, int]

NAMES = {"Largest": "max", "Smallest": "min", "Greater": "max", "Lesser": "min"}
RELATIONS = {"100": "<", "110": "<=", "001": ">", "011": ">=", "010": "==", "101": "!="}
INDICES = "jiklmn"  # for the last axis, the one before it, ...
SUBSCRIPTS = str.maketrans(INDICES, "ⱼᵢₖₗₘₙ")


class Plain:
    """Plain text."""

    style = notation.Text()
    plus, minus, times, pi = " + ", " − ", "·", "π"

    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols

    def __call__(self, x: Expr, level: int = SUM) -> str:
        text, binding = self.bound(x)
        return self.bracket(text) if binding < level else text

    def bound(self, x: Expr) -> Written:
        """The expression, and how tightly it binds."""
        if x is sympy.pi:
            return self.pi, ATOM
        if x.is_Symbol:
            return self.symbol(x)
        if x.is_Add:
            return self.sum(sorted(x.args, key=self._place_in_sum)), SUM
        if x.is_Mul or x.is_Number or _exponent(x) < 0:
            return self.product(x)
        if x.is_Pow:
            return self.power(x.base, x.exp)
        for kind in (
            Reduced,
            MatrixProduct,
            Moved,
            Positions,
            Chosen,
            Holds,
            Where,
            Held,
            Unknown,
            Summands,
            Factors,
        ):
            if isinstance(x, kind):
                return getattr(self, kind.__name__.lower())(x)  # type: ignore[no-any-return]
        return self.function(x)

    def sum(self, terms: Sequence[Expr]) -> str:
        text = ""
        for term in terms:
            sign, term = (self.minus, _negated(term)) if _is_negative(term) else (self.plus, term)
            text += sign if text else sign.strip() * (sign == self.minus)
            text += self(term, PRODUCT if text else SUM)
        return text

    def _place_in_sum(self, x: Expr) -> tuple[object, ...]:
        small = x in self.symbols.numbers or (x.is_Symbol and x in self.symbols.settings)  # as ε is
        return _is_negative(x), small, not x.is_Number, self._place(x)

    def summands(self, x: Expr) -> Written:
        return (self.sum(x.args), SUM) if len(x.args) > 1 else self.bound(x.args[0])

    def factors(self, x: Expr) -> Written:
        if len(x.args) == 1:
            text, binding = self.bound(x.args[0])
            return text, SUM if binding == PRODUCT else binding
        return self.joined(x.args)

    def product(self, x: Expr) -> Written:
        if _is_negative(x):
            return self.minus.strip() + self(_negated(x), PRODUCT), SUM
        number, rest = x.as_coeff_mul()
        rest = [part for factor in rest for part in self._parts(factor)]
        factors = sorted(rest, key=lambda f: (not self._leads(f), self._kind(f), *self._place(f)))
        above = [f for f in factors if _exponent(f) >= 0]
        below = [1 / f for f in factors if _exponent(f) < 0]
        decimal = number.q > 4 and 1000 % number.q == 0 and (number.q % 5 == 0)
        top, bottom = (float(number), 1) if decimal else (number.p, number.q)
        above = [str(top)] * (top != 1 or not above) + above
        below = [str(bottom)] * (bottom != 1) + below
        return self.quotient(above, below) if below else self.joined(above)

    def _parts(self, x: Expr) -> Sequence[Expr]:
        """where(x > 0, a, 0) is written 1(x > 0)·a."""
        masks = isinstance(x, Where) and x.args[2] == 0 and not x.args[1].as_coeff_Mul()[0] - 1
        return Mul.make_args(x.args[0] * x.args[1]) if masks else [x]

    def joined(self, factors: Sequence[Expr | str]) -> Written:
        if len(factors) == 1:
            return (factors[0], ATOM) if isinstance(factors[0], str) else self.bound(factors[0])
        parts = [f if isinstance(f, str) else self(f, PREFIX) for f in factors]
        for k, factor in enumerate(factors[:-1]):  # Σt·q would read as Σ(t·q)
            if not isinstance(factor, str) and self.bound(factor)[1] == PREFIX:
                parts[k] = self.bracket(parts[k])
        return self.times.join(parts), PRODUCT

    def _leads(self, x: Expr) -> bool:
        """The gradient from above comes first."""
        return self.symbols.is_gradient(x)

    def _kind(self, x: Expr) -> int:
        base = x.base if x.is_Pow else x
        return 3 if isinstance(base, Reduced) else 0 if base.is_Symbol else 1 if base.is_Add else 2

    def _place(self, x: Expr) -> tuple[float, list[int], str]:
        order = [self.symbols.order.get(symbol, 10**6) for symbol in x.free_symbols]
        return round(length(x)), sorted(order), str(x)

    def quotient(self, above: Sequence[Expr | str], below: Sequence[Expr | str]) -> Written:
        (top, over), (bottom, under) = self.joined(above), self.joined(below)
        top = self.bracket(top) if over < PRODUCT or over == PREFIX else top
        return f"{top} / {self.bracket(bottom) if under < PREFIX else bottom}", PRODUCT

    def words(self, text: str) -> str:
        return self.style.words(text)

    def sigma(self, axes: Sequence[int]) -> str:
        return "Σ" + self.subscript(axes)

    def bracket(self, text: str) -> str:
        return self.style.bracket(text)

    def symbol(self, x: Expr) -> Written:
        if x in self.symbols.numbers:
            return self.number(self.symbols.numbers[x]), ATOM
        if x in self.symbols.derivatives:
            return self.derivative(*map(self, self.symbols.derivatives[x]))
        return self.style.symbol(x.name), ATOM

    def number(self, x: float) -> str:
        """All its digits, so that 0.9999999 is not taken for 1; or else 8."""
        return re.sub(r"e\+?(-?)0*", r"e\1", f"{x:.8g}" if len(repr(x)) > 17 else repr(x)).replace(
            "inf", "∞"
        )

    def derivative(self, top: str, bottom: str) -> Written:
        return f"∂{top}/∂{bottom}", POWER

    def power(self, base: Expr, exponent: Expr) -> Written:
        if exponent == sympy.S.Half:
            return "√" + self(base, ATOM), POWER
        if exponent.is_Integer:
            return self(base, ATOM) + str(exponent).translate(notation.SUPERSCRIPTS), POWER
        above = f"({exponent})" if exponent.is_Rational else self(exponent, ATOM)
        return f"{self(base, ATOM)}^{above}", POWER

    def call(self, name: str, *args: str) -> Written:
        return self.style.function(name) + self.bracket(", ".join(args)), ATOM

    def function(self, x: Expr) -> Written:
        if isinstance(x, sympy.Abs):
            return f"|{self(x.args[0])}|", ATOM
        name = x.func.__name__
        return self.call(NAMES.get(name, name.lower()), *map(self, x.args))

    def subscript(self, axes: Sequence[int]) -> str:
        return self.indices(axes).translate(SUBSCRIPTS)

    def indices(self, axes: Sequence[int]) -> str:
        return "".join(INDICES[(-1 - int(a)) % len(INDICES)] for a in axes)

    def reduced(self, x: Expr) -> Written:
        body, axes, _ = x.args
        shown = axes if len(self.symbols.shape(body)) > 1 else ()  # a vector has no rows
        if isinstance(x, Summed):
            for chosen in Mul.make_args(body):
                if isinstance(chosen, Chosen) and self.symbols.axes(chosen.args[1]) == set(
                    map(int, axes)
                ):
                    return f"{self(body / chosen, ATOM)}[{self(_unmoved(chosen.args[0]))}]", ATOM
        name = self.style.function(NAMES.get(x.func.__name__, "mean")) + self.subscript(shown)
        head = self.sigma(shown) if isinstance(x, Summed) else name
        if isinstance(x, Summed) and (body.is_Symbol or isinstance(body, sympy.exp | sympy.log)):
            close = body.is_Symbol and len(body.name) == 1 and not shown
            return head + (self.gap if close else " ") + self(body), PREFIX
        return head + self.bracket(self(body)), ATOM

    gap = ""

    def matrixproduct(self, x: Expr) -> Written:
        a, b = (self._matrix(*pair) for pair in zip(x.args[:2], x.args[2:], strict=True))
        return f"{a} @ {b}", PRODUCT

    def _matrix(self, x: Expr, shape: Sequence[Expr]) -> str:
        if len(self.symbols.axes(x)) == sum(n != 1 for n in shape):
            return self(x, POWER)
        ones = self.call("ones", *map(self, shape))[0]
        return ones if x == 1 else self.bracket(self(x, PREFIX) + self.times + ones)

    def moved(self, x: Expr) -> Written:
        body, sources = x.args[0], [int(axis) for axis in x.args[1]]
        kept = [axis for axis in sources if axis]
        text = self(body, ATOM)
        if kept != sorted(kept):
            swapped = kept == [*sorted(kept)[:-2], -1, -2]
            order = str([sorted(kept).index(axis) for axis in kept])
            text = (
                self.transposed(text)
                if swapped
                else self.call("transpose", self(body), self.style.words(order))[0]
            )
        if sources in ([0, -2], [-2]):  # a column as a row
            text = self.transposed(text)
        while sources and not sources[0]:
            del sources[0]
        if 0 in sources:
            text += self.style.words(f"[{', '.join(':' if axis else 'None' for axis in sources)}]")
        return self.bound(body) if text == self(body, ATOM) else (text, POWER)

    def transposed(self, text: str) -> str:
        return self.style.raised(text, None)

    def positions(self, x: Expr) -> Written:
        return "j", ATOM

    def chosen(self, x: Expr) -> Written:
        (axis,) = self.symbols.axes(x.args[1]) or {-1}
        return self.call("1", self(_unmoved(x.args[0])), INDICES[(-1 - axis) % len(INDICES)])

    def condition(self, x: Expr) -> str:
        if not isinstance(x, Holds):
            return self(x)
        u, relation = x.args[0], RELATIONS["".join(map(str, x.args[1:]))]
        right = Add(*[-term for term in Add.make_args(u) if _is_negative(term)])
        if u + right == 0:
            return f"{self(right)}{self.relation(relation.translate(str.maketrans('<>', '><')))}0"
        return f"{self(u + right)}{self.relation(relation)}{self(right)}"

    def relation(self, symbol: str) -> str:
        return self.style.operator(symbol)

    def holds(self, x: Expr) -> Written:
        return self.call("1", self.condition(x))

    def where(self, x: Expr) -> Written:
        condition, a, b = x.args
        if b == 0 and isinstance(condition, Holds):
            return self.bound(condition) if a == 1 else self.bound(a * condition)
        return self.call("where", self.condition(condition), self(a), self(b))

    def held(self, x: Expr) -> Written:
        return self.bound(x.args[0])

    def unknown(self, x: Expr) -> Written:
        name, (first, *_), args = x.args[0], operands(x), [self(arg) for arg in operands(x)]
        for i, shape in enumerate(x.args[1][1:]):
            if shape and operands(x)[i].is_Number:
                args[i] = self._matrix(operands(x)[i], shape)
        detail = self.style.words(self.symbols.details.get(name, ""))
        if name.name == "index" and len(args) == 1:
            return (args[0] if first.is_Number else self(first, ATOM)) + detail, ATOM
        return self.call(name.name, *args, *filter(None, [detail]))


def _exponent(x: Expr) -> int:
    """-1 for what belongs below the line."""
    return -1 if x.is_Pow and x.exp.is_Number and x.exp < 0 else 1


def _is_negative(x: Expr) -> bool:
    return bool(x.as_coeff_mul()[0] < 0)


def _negated(x: Expr) -> Expr:
    number, rest = x.as_coeff_mul()
    return Mul(*[-number] * (number != -1), *rest, evaluate=False)


def _unmoved(x: Expr) -> Expr:
    return x.args[0] if isinstance(x, Moved) else x
