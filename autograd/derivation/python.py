"""Writes an expression as Python."""

import sys
from collections.abc import Sequence

import sympy
from sympy import Expr, Mul

from .arrays import Chosen, Holds, Summed, operands
from .forward import Forward
from .inputs import ENGINE
from .printing import ATOM, NAMES, POWER, PRODUCT, SUM, Plain, Written

SPELLINGS = str.maketrans({"σ": "sigma", "μ": "mu"})
FUNCTIONS = {"Abs": "ag.abs", "sign": "np.sign", "Greater": "ag.maximum", "Lesser": "ag.minimum"}


class Python(Plain):
    """`hidden` collects what the code needs that has no public name."""

    minus, times, pi = " - ", " * ", "np.pi"

    def __init__(self, forward: Forward) -> None:
        super().__init__(forward.symbols)
        self.forward = forward
        self.mentioned: set[Expr] = set()  # the symbols that have been written
        self.hidden: dict[str, object] = {}

    def symbol(self, x: Expr) -> Written:
        symbols = self.symbols
        self.mentioned.add(x)
        if x in symbols.numbers:
            return x.name if x.name[0].isdigit() else f"np.{x.name}", ATOM
        if x in symbols.arrays:
            return self._hide(symbols.arrays[x]), ATOM
        if x in symbols.derivatives:
            return f"d_{self(symbols.derivatives[x][1])}_", ATOM
        return x.name if x.name in symbols.reserved else x.name.translate(SPELLINGS), ATOM

    def familiar(self, name: str, u: Expr, axes: Sequence[int] = (), *options: str) -> Written:
        """A fused function of u: σ or its log; or, along axes, one of the softmax's family."""
        along = [f"axis={axis_option(axes)}"] if axes else []
        return self.call(f"ag.{name}", self(u), *along, *options)

    def _log(self, x: Expr) -> Written | None:
        """The log of σ, of q or of their parts, without forming what may overflow or round to 0."""
        chosen = (
            [f for f in Mul.make_args(x.args[0]) if isinstance(f, Chosen)]
            if isinstance(x, Summed)
            else []
        )
        if (
            chosen
            and x.args[0] / chosen[0] in self.forward.familiar
            and not self.symbols.axes(chosen[0].args[1]) ^ set(map(int, x.args[1]))
        ):
            return self.bound(Summed(chosen[0] * sympy.log(x.args[0] / chosen[0]), *x.args[1:]))
        for symbol, (u, _, axes) in self.forward.familiar.items():
            if x == symbol:
                return self.familiar("log_softmax" if axes else "log_sigmoid", u, axes)
            if x == 1 - symbol and not axes:
                return self.familiar("log_sigmoid", -u)
            meaning = self.forward.unfolded(x, u.free_symbols)
            if axes and isinstance(meaning, Summed) and meaning.args[:2] == (sympy.exp(u), axes):
                kept = ["keepdims=True"] * (
                    len(self.symbols.shape(meaning)) == len(self.symbols.shape(u))
                )
                if kept or self.symbols.drops_axes(meaning):
                    return self.familiar("logsumexp", u, axes, *kept)
            if not axes and meaning - 1 in (sympy.exp(u), sympy.exp(-u)):
                return self.familiar("softplus", (meaning - 1).exp)
        one, rest = x.as_coeff_Add()
        return self.call("ag.log1p", self(rest)) if one == 1 else None

    def bound(self, x: Expr) -> Written:
        """Differences that would cancel have functions of their own."""
        constant, rest = x.as_coeff_Add()
        if (
            constant == 1
            and -rest in self.forward.familiar
            and not self.forward.familiar[-rest].axes
        ):
            return self.familiar("sigmoid", -self.forward.familiar[-rest].u)
        if constant == -1 and isinstance(rest, sympy.exp):
            return self.call("ag.expm1", self(rest.exp))
        return super().bound(x)

    def _hide(self, thing: object) -> str:
        self.hidden[name := f"_{len(self.hidden)}"] = thing
        return name

    def call(self, name: str, *args: str) -> Written:
        return f"{name}({', '.join(args)})", ATOM

    def function(self, x: Expr) -> Written:
        name = x.func.__name__
        if name == "log" and (stable := self._log(x.args[0])):
            return stable
        return self.call(FUNCTIONS.get(name, f"ag.{name}"), *map(self, x.args))

    def product(self, x: Expr) -> Written:
        for factor in Mul.make_args(x):
            if isinstance(factor, Holds | Chosen):  # not a product, since 0 * inf is NaN
                return self.call("ag.where", self.condition(factor), self(x / factor), "0.0")
        return super().product(x)

    def sum(self, terms: Sequence[Expr]) -> str:
        """After an array of floats, bools need no conversion, which would promote float32."""
        *first, last = terms
        floats = any(term in self.forward.definitions for term in first)
        if floats and isinstance(-last, Chosen):
            return super().sum(first) + self.minus + self.bracket(self.condition(-last))
        return super().sum(terms)

    def _parts(self, x: Expr) -> Sequence[Expr]:
        return [x]

    def power(self, base: Expr, exponent: Expr) -> Written:
        if exponent == sympy.S.Half:
            if isinstance(base, Summed) and base.args[0].as_base_exp()[1] == 2:
                return self._along("norm", base.args[0].base, base)
            return self.call("ag.sqrt", self(base))
        return f"{self(base, ATOM)} ** {self(exponent, ATOM)}", POWER

    def reduced(self, x: Expr) -> Written:
        name = "sum" if isinstance(x, Summed) else NAMES.get(x.func.__name__, "mean")
        return self._along(name, x.args[0], x)

    def _along(self, name: str, body: Expr, x: Expr) -> Written:
        """A function of `body`, over the axes of the reduction x."""
        options = [f"axis={axis_option(x.args[1])}"] + ["keepdims=True"] * (
            not self.symbols.drops_axes(x)
        )
        return self.call(f"ag.{name}", self(body), *options * bool(self.symbols.shape(x)))

    def shaped(self, x: Expr, shape: Sequence[Expr], level: int = SUM) -> str:
        """x in exactly this shape."""
        x = self.symbols.moved(x, range(-len(shape), 0))
        if self.symbols.shape(x) == tuple(shape):
            return self(x, level)
        return self.call("ag.broadcast_to", self(x), self.tuple(shape))[0]

    def tuple(self, items: Sequence[Expr]) -> str:
        return f"({', '.join(map(self, items))}{',' * (len(items) == 1)})"

    def _matrix(self, x: Expr, shape: Sequence[Expr]) -> str:
        return self.shaped(x, shape, POWER)

    def moved(self, x: Expr) -> Written:
        body, sources = x.args[0], [int(axis) for axis in x.args[1]]
        kept, ndim = [axis for axis in sources if axis], len(self.symbols.shape(body))
        text = self(body, ATOM)
        if len(kept) < ndim:
            text += f"[{', '.join(':' if axis in kept else '0' for axis in range(-ndim, 0))}]"
        if kept != sorted(kept):
            order = tuple(sorted(kept).index(axis) for axis in kept)
            text += ".T" if len(kept) == 2 else f".transpose{order}"
        if not kept and sources:
            return self.call("ag.reshape", text, str((1,) * len(sources)))
        if 0 in sources:
            text += f"[{', '.join(':' if axis else 'None' for axis in sources)}]"
        return text, ATOM

    def positions(self, x: Expr) -> Written:
        return self.call("np.arange", self(x.args[0]))

    def condition(self, x: Expr) -> str:
        if isinstance(x, Chosen):
            return f"{self(x.args[0])} == {self(x.args[1])}"
        return super().condition(x) if isinstance(x, Holds) else f"{self(x)} != 0"

    def relation(self, symbol: str) -> str:
        return f" {symbol} "

    def holds(self, x: Expr) -> Written:
        return f"1.0 * ({self.condition(x)})", PRODUCT

    chosen = holds

    def where(self, x: Expr) -> Written:
        return self.call("ag.where", self.condition(x.args[0]), *map(self, x.args[1:]))

    def _operand(self, x: Expr, shape: Sequence[Expr]) -> str:
        """A condition stays one of bools, as it may be an index."""
        return self.shaped(x, shape) + " != 0" * isinstance(x, Holds)

    def unknown(self, x: Expr) -> Written:
        name, function = x.args[0].name, self.symbols.functions[x.args[0]]
        public = getattr(sys.modules[ENGINE], name, None) is function
        args = (
            map(self._operand, operands(x), x.args[1][1:]) if x.args[1] else map(self, operands(x))
        )
        return self.call(f"ag.{name}" if public else self._hide(function), *args)


def axis_option(axes: Sequence[int]) -> str:
    return str(axes[0] if len(axes) == 1 else tuple(axes))
