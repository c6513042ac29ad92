"""The forward pass as a few definitions: one for each variable of f's, and each that it lacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from ..operands import Shape
from . import constants, naming
from .arrays import Held, Summed
from .familiar import Familiar, suggested_by
from .identities import Identities
from .rational import length
from .sizes import Sizes
from .steps import FormulaRun, RunStep
from .symbolic import Symbolic
from .symbols import Symbols

LONGEST = 60  # past this, definitions are no longer put into a formula


class Forward:
    """`at` holds what each step is. A stage is an input, or a step with a symbol of its own."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes, self.run = sizes, sizes.run
        self.steps = self.run.needed()
        self.symbols = Symbols(
            {*self.run.whole_numbers, *(x.name for x in self.run.steps if x.name)}
        )
        self.identities = Identities(self.symbols)
        self.at: dict[RunStep, Symbolic] = {}
        self.stages: dict[Expr, RunStep] = {}
        self.named: set[RunStep] = set()  # the stages, and the steps that repeat one
        self.definitions: dict[Expr, Expr] = {}
        self.familiar: dict[Expr, Familiar] = {}
        self.one_hot: set[RunStep] = set()  # the labels whose one-hot form f builds in plain code
        self._expected: dict[tuple[Expr, tuple[int, ...]], Familiar] = {}

        self._name_sizes()
        self.inputs = [self._name_input(i) for i in range(len(self.run.inputs))]
        for step in self.steps:
            if step.op is not None:
                self._compute(step)
            elif step not in self.at:
                self.at[step] = self._constant(step)
        self.output = self.at[self.run.output]
        self._add_familiar()
        self._add_quotients()

    def _name_sizes(self) -> None:
        sizes = self.sizes
        for k, (size, axes) in enumerate(zip(sizes.small, sizes.tied, strict=True)):
            first = all(axis == 0 for _, axis in axes)
            last = all(axis == self.run.inputs[i].ndim - 1 for i, axis in axes)
            self.symbols.sizes[size] = self.symbols.new(
                *naming.for_a_size(first, last), theirs=sizes.name(k), integer=True, positive=True
            )

    def _name_input(self, i: int) -> Expr:
        step, symbols = self.run.inputs[i], self.symbols
        symbol = symbols.new(theirs=step.name, shape=symbols.lengths(step.shape))
        if not step.shape and not self.sizes.signature.inputs[i].argument:
            symbols.settings.add(symbol)
        self._make_stage(step, Symbolic(symbols, symbol, step.value))
        return symbol

    def _make_stage(self, step: RunStep, x: Symbolic) -> None:
        self.at[step] = x
        self.stages.setdefault(x.expr, step)
        self.named.add(step)

    def _constant(self, step: RunStep) -> Symbolic:
        if (labels := constants.labels_behind(step, self.sizes)) is None:
            return constants.explained(step, self.sizes, self.symbols)
        self.one_hot.add(labels)
        return constants.one_hot(self.at[labels], step.shape[-1]).astype(step.dtype)  # type: ignore[no-any-return]

    def _compute(self, step: RunStep) -> None:
        assert step.op is not None
        x = self.at[step] = step.op(*[self.at[arg] for arg in step.args], **step.params)
        if (suggestion := suggested_by(step, self.at)) is not None:
            self._expected.setdefault((suggestion.u, suggestion.axes), suggestion)

        # A stage has a gradient for each entry, so its formula must vary along each axis.
        varies = all(axis or n == 1 for axis, n in zip(x.layout, x.shape, strict=True))
        if step is self.run.output and not varies:
            symbol = self._define(x.laid_out(), *"yf", theirs=step.name)
            self.symbols.shapes[symbol] = self.symbols.lengths(x.shape)
            self._make_stage(step, Symbolic(self.symbols, symbol, x.value))
        elif varies and (symbol := self._symbol_for(step, x)) is not None:
            self._make_stage(step, Symbolic(self.symbols, symbol, x.value, x.layout))

    def _symbol_for(self, step: RunStep, x: Symbolic) -> Expr | None:
        name = step.name
        if step is self.run.output:
            letters = "yf" if x.shape else "Ly"
            name = None if any(symbol.name == name for symbol in self.stages) else name
        elif x.expr.replace(Held, lambda x: x).is_Atom or x.dtype.kind != "f":
            return None
        else:
            letters = naming.letters(step, x.expr, self.symbols, self.definitions)
            for twin in self.stages:  # x.mean() is also the first step of x.var()
                if self.definitions.get(twin) == x.expr:
                    return twin
        familiar = next((each for each in self._expected.values() if self._is(x, each)), None)
        if familiar is not None:
            symbol = self._define(x.expr, familiar.letter, theirs=name)
            self._recognise(symbol, familiar)
            return symbol
        return self._define(x.expr, *letters, theirs=name) if letters or name else None

    def _define(self, definition: Expr, *names: str, theirs: str | None = None) -> Expr:
        symbol = self.symbols.new(*names, theirs=theirs, shape=self.symbols.shape(definition))
        self.definitions[symbol] = definition
        self.identities.define(symbol, definition)
        return symbol

    def repeated(self, kinds: Sequence[tuple[Shape, Any]]) -> FormulaRun | None:
        """A run on other shapes and types, if it takes these steps with these constants."""
        run = self.sizes.run_on(kinds)
        if run is None or run.ops != self.run.ops:
            return None
        known: dict[Expr, Any] = dict(self.symbols.numbers)
        for size, ((i, axis), *_) in zip(self.symbols.sizes.values(), self.sizes.tied, strict=True):
            known[size] = kinds[i][0][axis] if axis < len(kinds[i][0]) else 1
        for step in self.steps:
            x = self.at[step].expr
            is_number = step.op is None and step not in self.named and not self.symbols.shape(x)
            if is_number and not np.allclose(
                run.steps[step.number].value, complex(x.subs(known)), 1e-13, 0
            ):
                return None
        return run

    def unfolded(self, x: Expr, known: set[Expr]) -> Expr:
        """x without the symbols that were defined after the `known` ones, while it is short."""
        for symbol in reversed(self.definitions):
            if symbol in known or length(x) > LONGEST:
                break
            x = x.xreplace({symbol: self.definitions[symbol]})
        return x

    def _is(self, x: Symbolic, familiar: Familiar) -> bool:
        if familiar in self.familiar.values() or np.any((x.value < 0) | (x.value > 1)):
            return False
        a, b = (self.unfolded(each, familiar.u.free_symbols) for each in (x.expr, familiar.formula))
        return a.has(sympy.exp) and length(a) < LONGEST and self.symbols.equal(a, b)

    def _recognise(self, symbol: Expr, familiar: Familiar) -> None:
        self.familiar[symbol] = familiar
        u, formula, axes = familiar
        if axes:
            self.identities.is_softmax(symbol, formula, axes)
        else:
            meanings = {other: self.unfolded(other, u.free_symbols) for other in self.definitions}
            self.identities.is_sigmoid(symbol, formula, u, meanings)

    # Names that may shorten the gradient, though f does not compute what they stand for.

    def _add_familiar(self) -> None:
        for familiar in self._expected.values():
            if familiar not in self.familiar.values() and (
                familiar.axes or self._adds_one(familiar.u)
            ):
                self._recognise(self._define(familiar.formula, familiar.letter), familiar)

    def _adds_one(self, u: Expr) -> bool:
        """Whether there is a 1 + exp(...) anywhere, without which σ is no help."""
        sums = (
            x
            for d in self.definitions.values()
            for x in self.unfolded(d, u.free_symbols).atoms(sympy.Add)
        )
        return any(x.as_coeff_Add()[0] and x.has(sympy.exp) for x in sums)

    def _add_quotients(self) -> None:
        """d / s, where s is the root of the sum of d²."""
        roots = [(s, x.exp) for s, x in self.definitions.items() if x.is_Pow and x.exp**2 * 4 == 1]
        for s, power in roots:
            for d in list(self.stages):
                squares = [total.args[0] for total in self.unfolded(s, {d}).atoms(Summed)]
                if d**2 in squares and self.symbols.axes(s) < self.symbols.axes(d):
                    quotient = d * s ** (-2 * power)
                    alike = (
                        x for x in self.stages if self.symbols.shape(x) == self.symbols.shape(d)
                    )
                    if not any(self.symbols.equal(self.unfolded(x, {s}), quotient) for x in alike):
                        self._define(quotient, f"{d.name}_hat")
