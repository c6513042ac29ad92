"""The source of an op: f as one node, with a rule for each input."""

import keyword
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Add, Expr, Mul, Pow

from ..op import Op
from .arrays import ARRANGING, Applied, Chosen, Held, Largest, Lengths, Smallest, entrywise
from .backward import Backward
from .forward import Forward
from .inputs import Signature
from .python import Python, axis_option
from .steps import ENGINE

IMPORTS = "import numpy as np\nfrom glassgrad import autograd as ag\n\n\n"


class Source(NamedTuple):
    name: str  # of the variable that it leaves the op in
    text: str
    needs: dict[str, Any]  # the variables that it takes for granted
    condition: str = "lambda *_, **__: True"  # on the arguments, for the op to be f
    public: bool = True  # whether it can be pasted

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
        if label in forward.inputs
    }


def stands_alone(forward: Forward) -> bool:
    """Whether the formulas say all that f does, for any numbers."""
    definitions = forward.definitions.values()
    extremes = {x for each in definitions for x in each.atoms(Largest, Smallest)}
    # Code cannot say that something is held constant. For a softmax's shift that is no loss.
    only_shifts = all(
        forward.definitions.get(x.args[0], x.args[0]) in extremes
        or any(extreme.args[0] == x for extreme in extremes)
        for each in definitions
        for x in each.atoms(Held)
    )
    return only_shifts and not forward.run.branches and forward.run.escaped <= forward.one_hot


def from_chain_rule(signature: Signature, differentiable: Iterable[int]) -> Source:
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
    text = _assembled(signature, f"{start}def forward({inputs}):\n    return {vjp}[0]", rules)
    return Source(f"{signature.name}_op", text, {f: signature.function})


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
        self.forward, self.symbols, self.python = forward, forward.symbols, Python(forward.symbols)
        signature = forward.sizes.signature
        everything = [*forward.definitions.values()]
        everything += [x for each in gradients.values() for x in (each.formula, *each.long.values())]
        used = set().union(*[x.free_symbols for x in everything])
        pairs = zip(forward.inputs, signature.inputs, strict=True)
        self.given = {s: x for s, x in pairs if x.argument or s in used}
        self.any_shape = (
            not any(x.has(*ARRANGING) or x.atoms(Applied) - _entrywise(x) for x in everything)
            and used.isdisjoint(self.symbols.sizes.values())
            and forward.sizes.ignores_shapes()
        )

        values = dict(zip(forward.inputs, forward.run.values, strict=True))
        needs = {x.name: values[s] for s, x in self.given.items() if not x.argument}
        self.parameters = ", ".join(map(self._parameter, self.given))
        condition = " and ".join(self._conditions())
        rules = {i: self._rule(forward.inputs[i], each) for i, each in gradients.items()}
        self.source = Source(
            f"{signature.name}_op",
            _assembled(signature, self._forward(condition), rules),
            needs | self.python.hidden,
            f"lambda {self.parameters}: {condition or True}",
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

    def _forward(self, condition: str) -> str:
        forward, python, output = self.forward, self.python, self.forward.output
        lines = []
        if condition:
            wanted = [
                f"{x.name} = {x.value}" if x.fixed else f"{x.name} {python.tuple(self.symbols.shape(s))}"
                for s, x in self.given.items()
                if x.argument or self.symbols.shape(s)
            ]
            message = f"{forward.sizes.signature.name} was derived for {', '.join(wanted)}"
            lines += [f"if not ({condition}):", f'    raise ValueError("{message}")']
        labels, shape = labels_in(forward), self.symbols.lengths(output.shape)
        result = self._shaped(output.laid_out(), shape)
        checks = [
            f'ag.require(({y} >= 0) & ({y} < {python(n)}), {y}, "label {{}} is out of range")'
            for y, n in labels.items()
        ]
        *before, last = self._lines(output.expr, " ".join([result, *checks]), {}, set())
        lines += [*before, *checks, last]
        if lines[-1].startswith(f"{result} = "):
            result = lines.pop().partition(" = ")[2]
        return _function(f"forward({self.parameters})", lines, result)

    def _rule(self, x: Expr, backward: Backward) -> str:
        python, output = self.python, self.forward.output
        g = self.symbols.upstream(output)
        formula = backward.formula if output.shape else g * backward.formula
        result = self._shaped(formula, self.symbols.shape(x))
        lines, known = [], {output.expr}
        if self.symbols.shape(g) != self.symbols.lengths(output.shape) or output.laid_out() != output.expr:
            # The formula has the axes of the result in other places.
            given = sympy.Dummy(g.name)
            self.symbols.shapes[given] = self.symbols.lengths(output.shape)
            axes = {axis: place for place, axis in enumerate(output.layout, -output.ndim)}
            sources = [axes.get(axis, 0) for axis in range(-len(self.symbols.shape(g)), 0)]
            lines, known = [f"{python(g)} = {python(self.symbols.moved(given, sources))}"], set()
        lines += self._lines(formula, result, backward.long, known)
        start = f"{python(g)}, {python(output.expr) if known else '_'}"
        return _function(f"{self.given[x].name}_rule({start}, {self.parameters})", lines, result)

    def _shaped(self, x: Expr, shape: Lengths) -> str:
        return self.python(x) if self.any_shape else self.python.shaped(x, shape)

    def _lines(self, result: Expr, after: str, gradients: dict[Expr, Expr], known: set[Expr]) -> list[str]:
        """The assignments that `result` needs, in order. `after` is the code that follows them."""
        forward, python = self.forward, self.python
        needed = result.free_symbols
        lines, written = [], [result]
        for symbol, x in reversed((forward.definitions | gradients).items()):
            if symbol in needed - known:
                if (familiar := forward.familiar.get(symbol)) is None:
                    code = self._shaped(x, self.symbols.shape(symbol))
                else:
                    x, axes = self.symbols.short(familiar.u), familiar.axes
                    code = f"ag.softmax({python(x)}, axis={axis_option(axes)})" if axes else f"ag.sigmoid({python(x)})"
                lines.append(f"{python(symbol)} = {code}")
                needed |= x.free_symbols
                written.append(x)
        for symbol, x in reversed(self.given.items()):
            sums = any(symbol in part.args for x in written for part in x.atoms(Add, Mul, Pow))
            others = sums and symbol not in labels_in(forward) and forward.inputs.index(symbol) not in forward.sizes.wanted
            if symbol in needed and others and self.symbols.shape(symbol):
                lines.append(f"{x.name} = 1.0 * {x.name}  # it may hold integers")
        for n in reversed(self.symbols.sizes.values()):
            if re.search(rf"\b{n.name}\b", " ".join([*lines, after])):
                symbol = next(s for s in self.given if n in self.symbols.shape(s))
                lines.append(f"{n} = np.shape({python(symbol)})[{self.symbols.shape(symbol).index(n)}]")
        return lines[::-1]


def _entrywise(x: Expr) -> set[Expr]:
    return set(filter(entrywise, x.atoms(Applied)))


def _function(head: str, lines: list[str], result: str) -> str:
    return "\n    ".join([f"def {head}:", *lines, f"return {result}"])
