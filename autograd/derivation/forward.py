"""The forward pass as a few definitions: one for each variable of f's, and each that it lacks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr

from ..ops import elementwise as ew, matmul, reductions
from .arrays import Held, Largest, MatrixProduct, Smallest, Total, Where
from .identities import Identities
from .rational import length
from .sizes import Sizes
from .steps import Step
from .symbolic import Symbolic, Symbols

LONGEST = 30  # a longer formula gets a name

# Their rules mention the input again, and those of max and min compare it with the result.
NEED_A_NAME = {matmul.matmul, reductions.max_op, reductions.min_op, ew._clip}

class Familiar(NamedTuple):
    """σ(u); or, with `axes`, the softmax of u. The forward pass may or may not compute it."""

    u: Expr
    formula: Symbolic
    axes: tuple[int, ...] = ()


class Forward:
    """`at` holds what each step is. A stage is a step with a symbol of its own."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes, self.run = sizes, sizes.run
        self.symbols = Symbols()
        self.identities = Identities(self.symbols)
        self.at: dict[Step, Symbolic] = {}
        self.stages: dict[Expr, Step] = {}
        self.named: set[Step] = set()  # the stages, and the steps that repeat one
        self.definitions: dict[Expr, Expr] = {}
        self.familiar: dict[Expr, Familiar] = {}
        self.one_hot: set[Step] = set()  # the labels whose one-hot form f builds in plain code
        self._expected: list[Familiar] = []

        self.steps = _behind(self.run.output, *[step for step, _ in self.run.branches])
        self._users: dict[Step, list[Step]] = {step: [] for step in self.steps}
        for step in self.steps:
            for arg in step.args:
                self._users[arg].append(step)
        self._name_inputs()
        for step in self.steps:
            if step.op is not None:
                self._compute(step)
            elif step not in self.at:
                self.at[step] = self._constant(step)
        softmaxes = {each.u for each in (*self._expected, *self.familiar.values()) if each.axes}
        for familiar in self._expected:
            known = any(familiar.u == each.u and familiar.axes == each.axes for each in self.familiar.values())
            if not known and (familiar.axes or softmaxes.isdisjoint([familiar.u, -familiar.u])):
                self._recognise(self._new_name(familiar, familiar.formula.expr), familiar)
        self._name_quotients()
        self.output = self.at[self.run.output]
        self.inputs = [self.at[step].expr for step in self.run.inputs]

    def _name_inputs(self) -> None:
        symbols, runs = self.symbols, self.sizes.runs
        symbols.reserved = {step.name for step in self.run.steps if step.name}
        symbols.reserved.update(self.run.whole_numbers)
        for k, size in enumerate(self.sizes.small):
            theirs = [
                name
                for name in self.run.whole_numbers
                if [run.whole_numbers.get(name) for run in runs] == [n[k] for n in self.sizes.lengths]
            ]
            first = [axis == 0 for _, axis in self.sizes.tied[k]]
            last = [axis == self.run.inputs[i].ndim - 1 for i, axis in self.sizes.tied[k]]
            usual = "NMK" if all(first) else "CDK" if all(last) else "DKM"
            symbols.sizes[size] = symbols.new(*usual, theirs=next(iter(theirs), None), integer=True, positive=True)
        for step, given in zip(self.run.inputs, self.sizes.signature.inputs, strict=True):
            symbol = symbols.new(theirs=step.name, shape=symbols.lengths(step.shape))
            self.at[step], self.stages[symbol] = Symbolic(symbols, symbol, step.value), step
            symbols.settings.update([symbol] * (not given.argument and not step.shape))
        self.named.update(self.run.inputs)

    def _constant(self, step: Step) -> Symbolic:
        """What explains its numbers in every run: a literal, a size, 0 1 2 ..., or an input."""
        symbols, everywhere = self.symbols, self.sizes.in_every_run(step)
        arrays = [np.asarray(x.value) for x in everywhere]
        if not step.of_a_node and all(x.size and (x == x.flat[0]).all() for x in arrays):
            fitted = self.sizes.fit([float(x.flat[0]) for x in arrays], [*symbols.sizes.values()])
            if fitted is not None:
                return Symbolic(symbols, symbols.number(fitted[0]) * fitted[1], step.value)
        if all(np.array_equal(x.ravel(), range(x.size)) for x in arrays) and step.dtype.kind == "i":
            return symbols.constant(np.arange(step.size)).reshape(step.shape)  # type: ignore[no-any-return]
        for source in self.run.escaped.intersection(self.run.inputs):
            pairs = list(zip(arrays, self.sizes.in_every_run(source), strict=True))
            if step.shape and all(np.array_equal(x, _one_hot(y.value, x.shape[-1])) for x, y in pairs):
                self.one_hot.add(source)
                return _one_hot(self.at[source], step.shape[-1]).astype(step.dtype)  # type: ignore[no-any-return]
        return symbols.array(step.value, step.name)

    def _compute(self, step: Step) -> None:
        assert step.op is not None
        x = self.at[step] = step.op(*[self.at[arg] for arg in step.args], **step.params)
        self._expected += [*self._expectations(step)]
        is_output = step is self.run.output
        spans_its_shape = all(axis or n == 1 for axis, n in zip(x.layout, x.shape, strict=True))
        if not is_output and (x.expr.replace(Held, lambda x: x).is_Atom or not spans_its_shape or x.dtype.kind != "f"):
            return
        if not spans_its_shape:
            x = Symbolic(self.symbols, x.laid_out(), x.value)

        if is_output and any(symbol.name == step.name for symbol in self.symbols.order):
            step.name = None
        familiar = next((each for each in self._expected if self._is(x, each)), None)
        twin = next((symbol for symbol, d in self.definitions.items() if d == x.expr), None)
        if twin in self.stages and not is_output:
            symbol = twin
        elif step.name is None and familiar is not None:
            symbol = self._new_name(familiar, x.expr)
        elif usual := ("Ly" if not x.shape else "yf") * is_output or self._usual_names(step, x):
            symbol = self._define(x.expr, *usual, theirs=step.name)
        elif step.name is not None:
            symbol = self._define(x.expr, theirs=step.name)
        else:
            return
        if familiar is not None:
            self._expected = [each for each in self._expected if each is not familiar]
            self._recognise(symbol, familiar)
        if not spans_its_shape:
            self.symbols.shapes[symbol] = self.symbols.lengths(x.shape)
        self.stages.setdefault(symbol, step)
        self.named.add(step)
        self.at[step] = Symbolic(self.symbols, symbol, x.value, x.layout if spans_its_shape else None)

    def _define(self, definition: Expr, *names: str, theirs: str | None = None) -> Expr:
        symbol = self.symbols.new(*names, theirs=theirs, shape=self.symbols.shape(definition))
        self.definitions[symbol] = definition
        self.identities.define(symbol, definition)
        return symbol

    def _usual_names(self, step: Step, x: Symbolic) -> str:
        """The letters that a textbook would use, if it would give this step a name at all."""
        users = self._users[step]
        if x.expr.is_Pow and not x.expr.exp.is_Integer and x.expr.exp.is_Number and (x.expr.base.is_Add or x.expr.has(Total)):
            return "sr" if x.expr.exp.is_positive else "r"
        if any(isinstance(term, MatrixProduct) for term in sympy.Add.make_args(x.expr)):
            return "" if all(user.op in (ew.add, ew.subtract) for user in users) else "rz" if step.op is ew.subtract else "za"
        if step.op is ew.subtract and _is_mean(self.definitions.get(self.at[step.args[1]].expr)):
            return "d"
        if x.expr.has(Total, Largest, Smallest) and self._is_repeated(step):
            if _is_mean(x.expr):
                return "μ"
            return "S" if isinstance(x.expr, Total) else "m" if x.expr.has(Largest) else "u"
        if length(x.expr) > 1.5 and any(user.op in NEED_A_NAME for user in users):
            return "hu"
        if isinstance(x.expr, Where) and any(self._is_huge(branch) for branch in x.expr.args[1:]):
            return "u"  # masked logits
        if isinstance(x.expr, sympy.tanh) and not x.expr.args[0].is_Atom:
            return "hu"
        return "u" if length(x.expr) > LONGEST else ""

    def _is_huge(self, x: Expr) -> bool:
        return bool((-x).is_Number and -x > 100) or self.symbols.numbers.get(-x, 0) > 100

    def _is_repeated(self, step: Step) -> bool:
        """Whether it is broadcast, as each row's sum is over the row."""
        return any(
            user.size > step.size or (user.args[0] is step and self._moves(user) and self._is_repeated(user))
            for user in self._users[step]
        )

    def _moves(self, step: Step) -> bool:
        return step.op is not None and step.op.name in ("reshape", "transpose", "constant")

    def _name_quotients(self) -> None:
        """d / s, where s is the root of the sum of d², is of use whether or not f forms it."""
        for root, definition in list(self.definitions.items()):
            if definition.is_Pow and abs(definition.exp) == sympy.S.Half:
                for d in list(self.stages):
                    squares = [total.args[0] for total in self.unfolded(root, {d}).atoms(Total)]
                    quotient = d * root ** (-2 * definition.exp)
                    if d**2 in squares and not any(self.symbols.equal(self.unfolded(x, {root}), quotient) for x in self.stages if self.symbols.shape(x) == self.symbols.shape(d)):
                        self._define(quotient, f"{d.name}_hat")

    # σ and q

    def _expectations(self, step: Step) -> Iterator[Familiar]:
        """Where there is an exp, σ may be of use; where exps are summed, a softmax."""
        if step.op is ew.exp and not any(user.op is reductions.sum_op for user in self._users[step]):
            z = self.at[step.args[0]]
            u = _without_kinks(z.expr)
            u = -u if u.could_extract_minus_sign() else u
            if any(each.u == u for each in (*self._expected, *self.familiar.values())):
                return
            e = self.at[step].expr
            formula = 1 / (1 + e) if u == -z.expr else e / (1 + e) if u == z.expr else 1 / (1 + sympy.exp(-u))
            yield Familiar(u, Symbolic(self.symbols, formula, step.value, z.layout))
        elif step.op is reductions.sum_op and step.args[0].op is ew.exp:
            e, total = self.at[step.args[0]], self.at[step].expr
            if isinstance(total, Total):
                u = self.at[step.args[0].args[0]].laid_out(e.layout)
                softmax = Symbolic(self.symbols, e.expr / total, e.value, e.layout)
                yield Familiar(u, softmax, tuple(map(int, total.args[1])))

    def _is(self, x: Symbolic, familiar: Familiar) -> bool:
        if x.shape != familiar.formula.shape or not np.all((x.value >= 0) & (x.value <= 1)):
            return False
        known = familiar.u.free_symbols
        a, b = (self.unfolded(each.expr, known) for each in (x, familiar.formula))
        return a.has(sympy.exp) and length(a) < 2 * LONGEST and self.symbols.equal(a, b)

    def unfolded(self, x: Expr, known: set[Expr]) -> Expr:
        """x without the symbols that were defined after the `known` ones, while it is short."""
        for symbol in reversed(self.definitions):
            if symbol in known or length(x) > 2 * LONGEST:
                break
            x = x.xreplace({symbol: self.definitions[symbol]})
        return x

    def _new_name(self, familiar: Familiar, definition: Expr) -> Expr:
        return self._define(definition, "q" if familiar.axes else "σ")

    def _recognise(self, symbol: Expr, familiar: Familiar) -> None:
        self.familiar[symbol] = familiar
        formula = familiar.formula.expr
        reason = (symbol, formula) if familiar.axes else (1 - symbol, self.symbols.short(1 - formula))
        self.identities.define(symbol, formula, reason)
        self.identities.auxiliary.discard(symbol)
        self.identities.familiar.add(symbol)
        if familiar.axes:
            self.identities.sums_to_one(symbol, familiar.axes)
            return
        for other in self.definitions:
            meaning = self.unfolded(other, familiar.u.free_symbols)
            if meaning.free_symbols == familiar.u.free_symbols and length(meaning) < LONGEST:
                self.identities.express(other, meaning, symbol, familiar.u)


def _behind(*ends: Step) -> list[Step]:
    needed = set(ends)
    for step in reversed(ends[0].run.steps):
        if step in needed:
            needed.update(step.args)
    return sorted(needed, key=lambda step: step.number)


def _one_hot(labels: Symbolic, classes: int) -> Symbolic:
    return np.reshape(labels, (*np.shape(labels), 1)) == np.arange(classes)  # type: ignore[return-value]


def _is_mean(x: Expr | None) -> bool:
    if x is None or not x.is_Mul:
        return False
    count, total = x.as_independent(Total)
    return isinstance(total, Total) and total.args[0].is_Symbol and count * sympy.Mul(*total.args[2]) == 1


def _without_kinks(u: Expr) -> Expr:
    """The z of -|z|, however that is spelt."""
    for kink in sympy.preorder_traversal(u):
        if isinstance(kink, sympy.Abs | Where):
            return kink.args[-1]
    return u
