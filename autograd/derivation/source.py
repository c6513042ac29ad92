"""The source of an op: f as one node, with a rule for each input."""

import keyword
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Add, Expr, Mul, Pow

from ..op import Op
from ..operands import dtype_of
from .arrays import ARRANGING, Chosen, Lengths, Unknown, entrywise
from .backward import Backward
from .forward import Forward
from .inputs import ENGINE, Signature
from .python import Python

IMPORTS = "import numpy as np\nfrom glassgrad import autograd as ag\n\n\n"
CAVEAT = (
    "# Take care: at 0, or for huge or infinite numbers, this fails where your function does not.\n"
)


class OpSource(NamedTuple):
    name: str  # of the variable that it leaves the op in
    text: str
    needs: dict[str, Any]  # the variables that it takes for granted
    condition: str  # on the arguments, for the op to be f
    public: bool  # whether it can be pasted
    careful: bool = True  # whether it is as accurate as f on extreme numbers

    def run(self) -> tuple[Op, Callable[..., bool]]:
        """The op, and its condition."""
        variables = {"np": np, "ag": sys.modules[ENGINE], "__name__": "__main__", **self.needs}
        exec(self.text, variables)
        return variables[self.name], eval(self.condition, variables)


def labels_in(forward: Forward) -> dict[Expr, Expr]:
    """Each symbol that is used as a label, with the number of classes."""
    return {
        label: sympy.Mul(*forward.symbols.shape(chosen.args[1]))
        for definition in forward.definitions.values()
        for chosen in definition.atoms(Chosen)
        for label in chosen.args[0].free_symbols
        if label in forward.inputs and forward.stages[label].dtype.kind in "iu"
    }


def from_chain_rule(signature: Signature, differentiable: Iterable[int]) -> str:
    """The source of an op that runs f itself, and so is right for whatever f does."""
    names, chosen = [x.name for x in signature.arguments], list(differentiable)
    g, out, f = (_free(name, names) for name in ("g", "out", signature.name))
    primals, inputs = ", ".join(names[i] for i in chosen), ", ".join(names)
    vjp = f"ag.vjp({f if primals == inputs else f'lambda {primals}: {f}({inputs})'}, {primals})"
    rules = {
        i: f"def {names[i]}_rule({g}, {out}, {inputs}):\n    return {vjp}[1]({g})[{k}]"
        for k, i in enumerate(chosen)
    }
    start = f"# {f} is your function. Each rule runs the chain rule through it.\n"
    return _assembled(signature, f"{start}def forward({inputs}):\n    return {vjp}[0]", rules)


def _free(name: str, taken: list[str]) -> str:
    clashes = name in (*taken, "forward", "ag", "np") or keyword.iskeyword(name)
    return _free(f"{name}_", taken) if clashes else name


def _assembled(signature: Signature, forward: str, rules: dict[int, str]) -> str:
    names = [f"{x.name}_rule" if i in rules else "None" for i, x in enumerate(signature.arguments)]
    op = f'ag.custom_op(forward, {", ".join(names)}, name="{signature.name}")'
    return "\n\n\n".join([forward, *rules.values(), f"{signature.name}_op = {op}\n"])


class FromFormulas:
    """Writes the op from the derived gradients. `gradients` has one for each input with a rule."""

    def __init__(self, forward: Forward, gradients: dict[int, Backward]) -> None:
        self.forward, self.symbols, self.python = forward, forward.symbols, Python(forward)
        signature = forward.sizes.signature
        everything = [*forward.definitions.values()]
        everything += [
            x for each in gradients.values() for x in (each.formula, *each.long.values())
        ]
        used = set().union(*[x.free_symbols for x in everything])
        pairs = zip(forward.inputs, signature.inputs, strict=True)
        self.given = {s: x for s, x in pairs if x.argument or s in used}
        behind = {forward.output.expr}  # in x - x, nothing is left to give the result its shape
        for symbol, definition in reversed(forward.definitions.items()):
            behind |= definition.free_symbols if symbol in behind else set()
        self.any_shape = (
            not any(x.has(*ARRANGING) or x.atoms(Unknown) - _entrywise(x) for x in everything)
            and used.isdisjoint(self.symbols.sizes.values())
            and behind.issuperset(s for s, x in self.given.items() if x.argument and not x.fixed)
            and forward.sizes.ignores_shapes()
        )

        values = dict(zip(forward.inputs, forward.run.values, strict=True))
        needs = {x.name: values[s] for s, x in self.given.items() if not x.argument}
        self.parameters = ", ".join(map(self._parameter, self.given))
        conditions = list(self._conditions())
        in_range = [
            f"np.all(({y} >= 0) & ({y} < {self._size(n)}))" for y, n in labels_in(forward).items()
        ]
        rules = {i: self._rule(forward.inputs[i], each) for i, each in gradients.items()}
        self.source = OpSource(
            f"{signature.name}_op",
            _assembled(signature, self._forward(conditions), rules),
            needs | self.python.hidden,
            f"lambda {self.parameters}: {' and '.join(conditions + in_range) or True}",
            not self.python.hidden,
        )

    def _parameter(self, symbol: Expr) -> str:
        name, value, argument, _ = self.given[symbol]
        literal = not np.ndim(value) and np.isfinite(value)
        return name if argument else f"{name}={value if literal else name}"

    def _conditions(self) -> Iterator[str]:
        """A formula that was derived for one pattern of shapes may be wrong for another."""
        owners: dict[Any, str] = {}
        for symbol, x in self.given.items():
            shape, own = self.symbols.shape(symbol), f"np.shape({x.name})"
            if dtype_of(x.value).kind == "b" and not x.fixed:  # the formula has only 0 and 1 for it
                yield f'getattr({x.name}, "dtype", type({x.name})) == bool'
            if x.fixed:
                yield f"{x.name} == {x.value}"
            elif self.any_shape or not (x.argument or shape):
                continue
            elif shape in owners:
                yield f"{own} == {owners[shape]}"
            elif not any(n.is_Symbol for n in shape):
                yield f"{own} == {self.python.tuple(shape)}"
            else:
                owners[shape] = own
                yield f"np.ndim({x.name}) == {len(shape)}"
                for axis, n in enumerate(shape):
                    if n in owners or n.is_Number:
                        yield f"{own}[{axis}] == {owners.get(n, n)}"
                    else:
                        owners[n] = f"{own}[{axis}]"

    def _forward(self, conditions: list[str]) -> str:
        forward, python, output = self.forward, self.python, self.forward.output
        guard = []
        if conditions:
            shapes = {s: python.tuple(self.symbols.shape(s)) for s in self.given}
            wanted = [
                f"{x.name} = {x.value}" if x.fixed else f"{x.name} of shape {shapes[s]}"
                for s, x in self.given.items()
                if x.argument or self.symbols.shape(s)
            ]
            test = " and ".join(conditions)
            test = (
                test
                if len(test) < 80
                else "\n        " + "\n        and ".join(conditions) + "\n    "
            )
            guard = [
                f"if not ({test}):",
                f'    raise ValueError("derived for {", ".join(wanted)}")',
            ]
        python.mentioned.clear()
        checks = [
            f'ag.require(({y} >= 0) & ({y} < {python(n)}), {y}, "label {{}} is out of range")'
            for y, n in labels_in(forward).items()
        ]
        result = self._shaped(output.laid_out(), self.symbols.lengths(output.shape))
        start, lines = self._assignments(output.expr, {}, set())
        if lines[-1].startswith(f"{result} = "):
            result = lines.pop().partition(" = ")[2]
        return _function(f"forward({self.parameters})", [*guard, *start, *checks, *lines], result)

    def _rule(self, x: Expr, backward: Backward) -> str:
        python, output, symbols = self.python, self.forward.output, self.symbols
        g, shape = symbols.upstream(output.expr), symbols.lengths(output.shape)
        formula = backward.formula if output.shape else g * backward.formula
        python.mentioned.clear()
        result = self._shaped(formula, symbols.shape(x))
        moves, known = [], {output.expr}
        if symbols.shape(g) != shape or output.laid_out() != output.expr:
            # The formula has the axes of the result in other places.
            given = sympy.Dummy(g.name)
            symbols.shapes[given] = shape
            axes = {axis: place for place, axis in enumerate(output.layout, -output.ndim)}
            sources = [axes.get(axis, 0) for axis in range(-len(symbols.shape(g)), 0)]
            moves, known = (
                [f"{python(g)} = {python.shaped(symbols.moved(given, sources), symbols.shape(g))}"],
                set(),
            )
        start, lines = self._assignments(formula, backward.long, known)
        head = f"{python(g)}, {python(output.expr) if known else '_'}, {self.parameters}"
        return _function(f"{self.given[x].name}_rule({head})", [*start, *moves, *lines], result)

    def _size(self, n: Expr) -> str:
        if n.is_Number:
            return str(n)
        owner = next(s for s in self.given if n in self.symbols.shape(s))
        return f"np.shape({owner})[{self.symbols.shape(owner).index(n)}]"

    def _shaped(self, x: Expr, shape: Lengths) -> str:
        return self.python(x) if self.any_shape else self.python.shaped(x, shape)

    def _assignments(
        self, result: Expr, gradients: dict[Expr, Expr], known: set[Expr]
    ) -> tuple[list[str], list[str]]:
        """What the code so far needs: first the sizes and inputs, then the variables."""
        forward, python = self.forward, self.python
        lines, written = [], [result]
        for symbol, x in reversed((forward.definitions | gradients).items()):
            if symbol in python.mentioned - known:
                if (familiar := forward.familiar.get(symbol)) is None:
                    code = self._shaped(x, self.symbols.shape(symbol))
                else:
                    x, _, axes = familiar
                    code = python.familiar("softmax" if axes else "sigmoid", x, axes)[0]
                lines.append(f"{python(symbol)} = {code}")
                written.append(x)

        start = []
        for n in filter(python.mentioned.__contains__, self.symbols.sizes.values()):
            start.append(f"{n} = {self._size(n)}")
        in_arithmetic = {s for x in written for part in x.atoms(Add, Mul, Pow) for s in part.args}
        floats = {*labels_in(forward), *[forward.inputs[i] for i in forward.sizes.wanted]}
        for symbol in self.given:
            if symbol in in_arithmetic - floats and self.symbols.shape(symbol):
                start.append(f"{symbol} = 1.0 * {symbol}  # it may hold bools or unsigned integers")
        return start, lines[::-1]


def _entrywise(x: Expr) -> set[Expr]:
    return set(filter(entrywise, x.atoms(Unknown)))


def _function(head: str, lines: list[str], result: str) -> str:
    return "\n    ".join([f"def {head}:", *lines, f"return {result}"])
