"""Lays a derivation out as a teacher would: the forward pass, the factors, their product."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sympy
from sympy import Expr

from .arrays import Holds, Reduced
from .backward import Backward, Equality
from .forward import Forward
from .identities import Identity
from .latex import Typeset
from .printing import INDICES, Plain
from .symbolic import Symbolic

WIDTH = 92  # characters, past which each side of an equality gets a line of its own


class Condition(NamedTuple):
    holds: Expr


Remark = list[str | Expr | Identity | Condition]  # words, and mathematics among them
Entry = tuple[Sequence[Expr], Remark]


class Lesson:
    def __init__(self, forward: Forward, gradients: Sequence[Backward]) -> None:
        self.forward, self.symbols = forward, forward.symbols
        self.plain, self.typeset = Plain(self.symbols), Typeset(self.symbols)
        factors = dict.fromkeys(line for each in gradients for line in each.factors)
        chain = dict.fromkeys(line for each in gradients for line in each.chain)
        shown = {s for line in (*factors, *chain) for side in line.sides for s in side.free_symbols}
        extra = [s for s in forward.definitions if s in shown and s not in forward.stages]
        self.sections: dict[str, list[Entry]] = {
            "Forward": [*self._legend(), *self._definitions(extra)],
            "Local derivatives": [*map(self._entry, factors)],
            "Chain rule": [*map(self._entry, chain)],
            "Result": [entry for each in gradients for entry in self._result(each)],
        }

    def _legend(self) -> Iterator[Entry]:
        forward, symbols = self.forward, self.symbols
        used = set().union(*[x.free_symbols for x in forward.definitions.values()])
        count = len(forward.sizes.signature.arguments)
        arguments = forward.inputs[:count]
        others = [x for x in (*forward.inputs[count:], *symbols.arrays) if x in used]
        arrays = [x for x in (*arguments, *others) if symbols.shape(x)]
        if not arrays:
            return
        remark: Remark = []
        for x in arrays:
            sizes = [part for n in symbols.shape(x) for part in (" × ", n)][1:]
            words = [" is ", *sizes] if len(sizes) > 1 else [" has ", *sizes, " entries"]
            remark += [", " * bool(remark), x, *words]
        ones = any(1 in symbols.shape(x) for x in arguments)
        yield (), [*remark, ". This holds only while each 1 there is a 1." if ones else "."]
        sums = [total for x in forward.definitions.values() for total in x.atoms(Reduced)]
        if any(len(symbols.shape(total.args[0])) > 1 for total in sums):
            most = max(map(len, symbols.shapes.values()))
            j, i, *others = map(sympy.Symbol, INDICES[:most])
            if others:
                letters = [part for letter in (*others[::-1], i, j) for part in (", ", letter)]
                yield (), ["The axes are ", *letters[1:], ", counted so that the last is ", j, "."]
            else:
                yield (), [i, " runs down the rows, and ", j, " along each row."]

    def _definitions(self, extra: Sequence[Expr]) -> Iterator[Entry]:
        forward = self.forward
        for symbol, definition in forward.definitions.items():
            if symbol in forward.stages or symbol in extra:
                familiar = forward.familiar.get(symbol)
                what = "" if familiar is None else "the softmax" if familiar.axes else "the sigmoid"
                remark = (
                    f"{what or 'a quotient'}, which f does not form" if symbol in extra else what
                )
                yield (symbol, definition), [remark] * bool(remark)
        for constant in self.symbols.arrays:
            if any(x.has(constant) for x in forward.definitions.values()):
                yield (), [constant, " is a constant that f reads, or computes in plain code."]
        for x in forward.sizes.signature.inputs:
            if x.fixed:
                yield (
                    (),
                    [f"f needs {x.name} as a plain number, so this is for {x.name} = {x.value}."],
                )
        for step, outcome in forward.run.branches:
            truth = forward.at[step].expr
            if not isinstance(truth, Holds):
                truth = Holds(truth, 1, 0, 1)
            truth = Holds(truth.args[0], *[int(bool(s) == outcome) for s in truth.args[1:]])
            yield (), ["f branches, so this holds only where ", Condition(truth), "."]
        if forward.output.shape:
            loss, g = self.symbols.loss, self.symbols.upstream(forward.output.expr)
            yield (
                (g, self.symbols.derivative(loss, forward.output.expr)),
                ["what arrives from a loss ", loss, *self._kept_as(forward.output)],
            )

    def _kept_as(self, x: Symbolic) -> Remark:
        """Says so if the formulas have its axes in other places than f has."""
        if x.laid_out() == x.expr:
            return []
        return [", as ", *[part for n in self.symbols.shape(x.expr) for part in (" × ", n)][1:]]

    def _entry(self, line: Equality) -> Entry:
        sides = list({self.plain(side): side for side in line.sides}.values())
        remark: Remark = [line.cancelled, " cancels"] * (line.cancelled != 1)
        reasons = {each.reason or each[:2]: each for each in line.used}
        for k, identity in enumerate(reasons.values() if len(sides) > 2 else ()):
            remark += [", " if k else "; " * bool(remark) + "using ", identity]
        return sides, remark

    def _result(self, gradient: Backward) -> Iterator[Entry]:
        yield (gradient.name, gradient.formula), []
        if not gradient.is_short:
            yield (), ["No shorter form was found: this is the plain chain rule."]

    def _remark(self, remark: Remark, write: Plain) -> str:
        def part(x: str | Expr | Identity | Condition) -> str:
            if isinstance(x, Condition):
                return write.condition(x.holds)
            if not isinstance(x, Identity):
                return write.words(x) if isinstance(x, str) else write(x)
            equation = " = ".join(map(write, x.reason or x[:2]))
            return equation + write.style.words(" at the label" * bool(x.only))

        return "".join(map(part, remark))

    def _is_long(self, sides: Sequence[Expr], remark: Remark) -> bool:
        return (
            sum(len(self.plain(x)) + 3 for x in sides) + len(self._remark(remark, self.plain))
            > WIDTH
        )

    def text(self) -> str:
        blocks = []
        for title, entries in self.sections.items():
            width = max((len(self.plain(sides[0])) for sides, _ in entries if sides), default=0)
            lines = []
            for sides, remark in entries:
                words = self._remark(remark, self.plain)
                if not sides:
                    lines.append(words)
                    continue
                left, *others = map(self.plain, sides)
                between = f"\n  {'':{width}} = " if self._is_long(sides, remark) else " = "
                lines.append(
                    f"{left:{width}} = {between.join(others)}" + f"   ({words})" * bool(words)
                )
            blocks += ["\n  ".join([title, *lines])] * bool(lines)
        return "\n\n".join(blocks)

    def latex(self) -> str:
        blocks, words = [], self.typeset.style.words
        for title, entries in self.sections.items():
            lines = []
            for sides, remark in entries:
                said = self._remark(remark, self.typeset)
                if not sides:
                    lines.append(f"& {said}")
                    continue
                left, *others = map(self.typeset, sides)
                between = " \\\\[0.3em]\n&= " if self._is_long(sides, remark) else " = "
                aside = rf" \qquad {words('(')}{said}{words(')')}" * bool(said)
                lines.append(f"{left} &= {between.join(others)}{aside}")
            blocks += [" \\\\[0.5em]\n".join([f"& \\textbf{{{title}}}", *lines])] * bool(lines)
        return "\\begin{aligned}\n" + " \\\\[1.2em]\n".join(blocks) + "\n\\end{aligned}"
