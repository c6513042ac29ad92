"""The chain rule from stage to stage. Each derivative is an op's own rule, run on symbols."""

from typing import NamedTuple

import numpy as np
from sympy import Add, Expr, Mul, S

from ..backprop import unbroadcast
from ..operands import Number
from ..ops.elementwise import cast
from .arrays import Factors, Moved, Summands, Summed, Unknown, entrywise, operands
from .forward import Forward
from .identities import MAX_FORMULAS, Identity
from .rational import length, product
from .steps import RunStep
from .symbolic import Symbolic, constant, unknown

LONGEST = 36  # a longer gradient is passed on by its name


class Equality(NamedTuple):
    """Expressions that are equal, and what took the last but one to the last."""

    sides: tuple[Expr, ...]
    cancelled: Expr = S.One
    used: tuple[Identity, ...] = ()


class Backward:
    """The gradient with respect to one input: `formula`, and the steps that lead to it."""

    def __init__(self, forward: Forward, wanted: RunStep) -> None:
        self.forward, self.symbols = forward, forward.symbols
        self.factors: list[Equality] = []
        self.chain: list[Equality] = []
        self.long: dict[Expr, Expr] = {}  # the gradients that have no short form
        self.simplified = False  # whether the result is shorter than the product of its factors

        self._active = {wanted}
        for step in forward.steps:
            rounds = step.op is cast and step.dtype.kind != "f"
            if step.op and step.op.rules and not rounds and self._active & {*step.args}:
                self._active.add(step)
        self.symbols.differentiate_for({s for s, x in forward.stages.items() if x in self._active})

        forward.identities.budget = MAX_FORMULAS
        output = forward.output
        self._loss = None if output.shape else output.expr
        self._upstream = {output.expr: S.One if self._loss else self.symbols.upstream(output.expr)}
        self._arriving: dict[Expr, list[tuple[Expr, Expr, Expr]]] = {}
        for symbol, step in reversed(forward.stages.items()):
            if step in self._active:
                if symbol not in self._upstream:
                    self._add_up(symbol)
                if step is not wanted and self._upstream[symbol] != 0:
                    self._pass_back(symbol)
        self.name = self._gradient_of(forward.at[wanted].expr)
        self.formula = self.long.pop(self.name, None) or self._upstream[forward.at[wanted].expr]

    @property
    def is_short(self) -> bool:
        """Whether the formula is more than the chain rule written out."""
        nameless = any(x.args[1] for x in self.formula.atoms(Unknown))
        brief = length(self.formula) <= (LONGEST if self.simplified else LONGEST / 3)
        return brief and not self.long and not nameless

    def _gradient_of(self, symbol: Expr) -> Expr:
        if symbol == self.forward.output.expr and not self._loss:
            return self._upstream[symbol]
        return self.symbols.derivative(self._loss or self.symbols.loss, symbol)

    def _pass_back(self, stage: Expr) -> None:
        g, upstream = self._gradient_of(stage), self._upstream[stage]
        for source, part in self._contributions(stage, g).items():
            if stage == self._loss:  # whose own gradient is 1
                written = filled = part.xreplace({g: S.One})
                cancelled = S.One
            elif (found := self._local_derivative(part, g)) is not None:
                raw, around = found
                local, used = self.forward.identities.shortest(raw)
                name = self.symbols.derivative(stage, source, self.symbols.shape(local))
                self.factors.append(Equality((name, raw, local), S.One, used))
                written, filled = around(Factors(g, name)), around(Factors(upstream, local))
                cancelled = _common(upstream, local)
            else:
                written = self.symbols.short(part)
                filled = written.xreplace({g: Factors(upstream)}).replace(Moved, self.symbols.moved)
                cancelled = S.One
            self._arriving.setdefault(source, []).append((written, filled, cancelled))

    def _add_up(self, symbol: Expr) -> None:
        """All that use this stage have had their turn, so its gradient is complete."""
        written, filled, cancelled = zip(
            *self._arriving.get(symbol, [(S.Zero,) * 2 + (S.One,)]), strict=True
        )
        name = self._gradient_of(symbol)
        formula, used = self.forward.identities.shortest(Add(*filled))
        sides = (name, Summands(*written), Summands(*filled), formula)
        self.chain.append(
            Equality(sides, Mul(*{f for each in cancelled for f in Mul.make_args(each)}), used)
        )
        self.simplified |= length(formula) < length(Add(*filled)) - 0.5
        self.simplified |= any(factor != 1 for factor in cancelled)
        if length(formula) > LONGEST:
            self.long[name], formula = formula, name
        self._upstream[symbol] = formula

    def _contributions(self, stage: Expr, g: Expr) -> dict[Expr, Expr]:
        """What the rules between a stage and those before it make of its gradient."""
        forward, top = self.forward, self.forward.stages[stage]
        gradients = {top: Symbolic(self.symbols, g, np.ones(top.shape), forward.at[top].layout)}
        parts: dict[Expr, Expr] = {}
        for step in reversed(forward.steps):
            if step not in gradients:
                continue
            here, arrived = forward.at[step], gradients.pop(step)
            if step is not top and step in forward.named:
                parts[here.expr] = parts.get(here.expr, S.Zero) + arrived.laid_out(here.layout)
                continue
            for arg, part in zip(step.args, self._rules(step, arrived), strict=True):
                if part is not None:
                    part = part if isinstance(part, Symbolic) else constant(self.symbols, part)
                    part = part if part.shape == arg.shape else unbroadcast(part, arg.shape)
                    gradients[arg] = gradients[arg] + part if arg in gradients else part
        return {source: part for source, part in parts.items() if part != 0}

    def _rules(self, step: RunStep, g: Symbolic) -> list[Number]:
        op, params = step.op, step.params
        assert op is not None
        out, inputs = self.forward.at[step], [self.forward.at[arg] for arg in step.args]
        wanted = [arg if arg in self._active else None for arg in step.args]
        if op.kind != "custom" and (op.kind == "primitive" or op.elementwise):
            return op.pullback(g, out, inputs, params, wanted)

        def rule(i: int) -> Number:  # it stays a function that has only a name
            def call(g: Number, out: Number, *inputs: Number) -> Number:
                return op.pullback(
                    g, out, inputs, params, [x if k == i else None for k, x in enumerate(wanted)]
                )[i]

            value = call(g.value, out.value, *[x.value for x in inputs])
            name = self.symbols.function(
                f"{op.name}_rule{i if len(inputs) > 1 else ''}", (op, repr(params)), call
            )
            return None if value is None else unknown(name, [g, out, *inputs], value, False)

        return [None if arg is None else rule(i) for i, arg in enumerate(wanted)]

    def _local_derivative(self, part: Expr, g: Expr) -> Number:
        """If the part is g times a factor, or a sum of such: the factor, and what surrounds it."""
        for form in (part, self.symbols.short(part)):
            inside = list(_arrangements_of(form, g))
            if not inside:
                return form.xreplace({g: S.One}), lambda x: x
            total = inside[0]
            plain_sum = isinstance(total, Summed) and not any(_arrangements_of(total.args[0], g))
            if plain_sum and not (scale := form / total).has(g):
                factor = scale * total.args[0].xreplace({g: S.One})
                return factor, lambda x, total=total: Summed(x, *total.args[1:])
        return None


def _arrangements_of(x: Expr, g: Expr) -> Number:
    """The sums, products of matrices and the like that g is inside."""
    if x.has(g) and not entrywise(x):
        yield x
    elif x.has(g):
        for arg in operands(x):
            yield from _arrangements_of(arg, g)


def _common(a: Expr, b: Expr) -> Expr:
    """What one of two factors multiplies by, and the other divides by."""
    common = S.One
    for base, k in a.as_powers_dict().items():
        other = b.as_powers_dict().get(base) or b.as_powers_dict().get(-base, 0)
        if not base.is_Number and (k * other).is_negative:
            common *= base ** min(abs(k), abs(other))
    return product(common)
