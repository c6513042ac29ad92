"""`derive`, and its result."""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from ..operands import quiet
from .arrays import Unknown
from .backward import Backward
from .forward import Forward
from .inputs import Signature
from .lesson import Lesson
from .operation import DerivedOp
from .sizes import Sizes
from .source import CAVEAT, IMPORTS, FromFormulas, OpSource, from_chain_rule, labels_in
from .steps import FormulaRun, TooLarge
from .surroundings import Surroundings
from .verification import Verification

MAX_WORK = 50_000  # operations on single numbers, in the call that is checked


def derive(f: Callable[..., Any], *args: Any, argnums: int | Sequence[int] = 0) -> "Derivation":
    """Find the gradient of f in closed form, in terms of its own variables, and show the way there.

    `args` are an example: numbers and arrays of the right kind, of any size. The result prints as
    a derivation, and has the `.formula`, the `.op` with that gradient, and the op's `.code`.

    >>> from autograd import log, sigmoid
    >>> derive(lambda z, t: -t * log(sigmoid(z)) - (1 - t) * log(1 - sigmoid(z)), 0.3, 1.0).formula
    -t + σ
    """
    many = isinstance(argnums, Sequence)
    wanted = [operator.index(i) for i in (argnums if isinstance(argnums, Sequence) else [argnums])]
    if not wanted or not all(-len(args) <= i < len(args) for i in wanted):
        raise ValueError(f"derive: argnums is {argnums}, but f was given {len(args)} arguments")
    wanted = [i % len(args) for i in wanted]
    return Derivation(_forward(Signature.readings(f, args, wanted), wanted), wanted, many)


@quiet
def _forward(readings: Sequence[Signature], wanted: Sequence[int]) -> Forward:
    """The forward pass with as many symbols as f lets stand: for its constants, and its sizes."""
    runs = []
    for signature in readings:
        try:
            runs.append(
                (FormulaRun(signature, [x.value for x in signature.inputs], wanted), signature)
            )
        except Exception as error:  # f may need the number itself, as math.sqrt(d) does
            if isinstance(error, TooLarge) or (signature is readings[-1] and not runs):
                raise
        if runs and not runs[-1][0].surprises:
            break
    example, signature = min(runs, key=lambda pair: pair[0].surprises)
    again = FormulaRun(signature, example.values, wanted)
    if not np.array_equal(again.output.value, example.output.value, equal_nan=True):
        raise ValueError(
            "derive: f gives another result each time. Pass its random numbers as arguments"
        )
    if np.isnan(example.output.value).all():
        raise ValueError("derive: f gives NaN for this example, so nothing could be checked")
    forward = Forward(Sizes(signature, example, wanted, free=True))
    unknown = [x for each in forward.definitions.values() for x in each.atoms(Unknown) if x.args[1]]
    if unknown and forward.sizes.small:  # such an op's options, or its rule, may hold a size
        forward = Forward(Sizes(signature, example, wanted, free=False))
    if forward.run.work > MAX_WORK:
        raise TooLarge(
            f"derive: f works only at the example's size, and checking that would take more than "
            f"{MAX_WORK:,} exact operations. Give it a smaller example"
        )
    return forward


class Derivation:
    """A gradient in closed form: `.text` for a terminal, `.latex` for a notebook or a paper.

    formula      the gradient, as a SymPy expression; a tuple of them if `argnums` is a sequence
    definitions  what each of f's variables in it stands for
    short        false if the formula is just the chain rule
    """

    @quiet
    def __init__(self, forward: Forward, wanted: Sequence[int], many: bool) -> None:
        self._forward, self._signature = forward, forward.sizes.signature
        self._gradients = {i: Backward(forward, forward.run.inputs[i]) for i in wanted}
        symbols = [x.name for x in self._signature.inputs if not x.argument]
        self._surroundings = Surroundings(self._signature.function, symbols)
        source = FromFormulas(forward, self._gradients).source
        if not Verification(forward, source, wanted).agrees():
            raise ValueError("derive: found no formula that passes the check in exact arithmetic")
        gradients = [self._gradients[i] for i in wanted]
        lesson = Lesson(forward, gradients)
        self.text, self.latex = lesson.text(), lesson.latex()
        self.short = all(each.is_short for each in gradients)
        formulas = tuple(self._public(each.formula) for each in gradients)
        self.formula = formulas if many else formulas[0]
        known = forward.definitions | {s: x for each in gradients for s, x in each.long.items()}
        self.definitions = {symbol: self._public(x) for symbol, x in known.items()}

    def __repr__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex}$"

    def _public(self, x: Expr) -> Expr:
        """With plain symbols for the sizes, and numbers for numbers."""
        symbols = self._forward.symbols
        plain = {n: sympy.Symbol(n.name) for n in symbols.sizes.values()}
        return x.xreplace(plain | {s: sympy.Float(value) for s, value in symbols.numbers.items()})

    @cached_property
    def _differentiable(self) -> list[int]:
        labels = labels_in(self._forward)
        return [
            i
            for i, x in enumerate(self._signature.arguments)
            if i in self._gradients
            or not (x.fixed or self._forward.inputs[i] in labels or self._only_whole(i))
        ]

    def _only_whole(self, i: int) -> bool:
        """Whether the argument is a mask, or integers that f uses as no float could be used."""
        step = self._forward.run.inputs[i]
        if step.dtype.kind in "fb":
            return step.dtype.kind == "b"
        values = [x * 1.0 if k == i else x for k, x in enumerate(self._forward.run.values)]
        try:
            FormulaRun(self._signature, values, [i])
        except Exception:
            return True
        return False

    @cached_property
    @quiet
    def _source(self) -> OpSource | None:
        """That of the op with the derived rules; None if they do not say all that f does."""
        forward, inputs = self._forward, self._differentiable
        if forward.run.branches or forward.run.escaped - forward.one_hot:
            return None
        forward.symbols.start_clock()
        known = self._gradients
        gradients = {i: known.get(i) or Backward(forward, forward.run.inputs[i]) for i in inputs}
        source = FromFormulas(forward, gradients).source
        check = Verification(forward, source, inputs)
        if not (source.public and check.is_the_same_function()):
            return None
        return source._replace(careful=check.is_as_accurate())

    @property
    def code(self) -> str:
        """The source of an op with this gradient, to paste."""
        if (source := self._source) is None:
            return IMPORTS + from_chain_rule(self._signature, self._differentiable)
        return IMPORTS + CAVEAT * (not source.careful) + source.text

    @cached_property
    def op(self) -> DerivedOp:
        """f as one node, with a rule for each argument."""
        return DerivedOp(self._forward, self._source, self._surroundings)
