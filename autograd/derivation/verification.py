"""Holds a derived op against f's own graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..check.referee import exact
from ..functional import vjp
from ..mode import no_grad
from ..operands import Number
from ..tensor import Tensor
from .forward import Forward
from .source import OpSource

AGREEMENT = 1e-11  # both sides are exact, but f's own constants, such as 1 / N, were rounded


class Verification:
    """`inputs` are the positions of the arguments for which the op has a rule."""

    def __init__(self, forward: Forward, source: OpSource, inputs: Sequence[int]) -> None:
        signature, values, (op, _) = forward.sizes.signature, forward.run.values, source.run()
        count = len(signature.arguments)
        self.example = [values[i] * 1.0 for i in inputs]
        self.upstream = np.random.default_rng(0).uniform(0.5, 1.5, forward.output.shape)

        def arguments(given: Sequence[Number]) -> list[Number]:
            result = [_as_f_saw_it(x) for x in values[:count]] + list(values[count:])
            for i, x in zip(inputs, given, strict=True):
                result[i] = x
            return result

        self.ours = lambda *given: op(*arguments(given)[:count])
        self.theirs = lambda *given: signature.call(arguments(given))

    def agrees(self) -> bool:
        """Whether the value and the gradients are the same in exact arithmetic."""
        ours, theirs = (
            exact(f, *self.example, upstream=self.upstream) for f in (self.ours, self.theirs)
        )
        pairs = zip((ours.value, *ours.gradients), (theirs.value, *theirs.gradients), strict=True)
        return all(_close(np.asarray(a), np.asarray(b)) for a, b in pairs)

    def is_as_robust(self) -> bool:
        """Whether, in floats, the op stays finite for large numbers and for 0 wherever f does."""
        for k, x in enumerate(self.example):
            for scale in (0.0, 50.0, 2000.0, -2000.0):
                args = [*self.example[:k], x * scale, *self.example[k + 1 :]]
                if self._is_finite(self.theirs, args) and not self._is_finite(self.ours, args):
                    return False
        return True

    def _is_finite(self, f: Callable[..., Any], args: Sequence[Number]) -> bool:
        try:
            with no_grad():
                value, pullback = vjp(f, *args)
                return all(np.isfinite(x).all() for x in (value, *pullback(self.upstream)))
        except (ValueError, ArithmeticError):  # f may refuse such numbers
            return False


def _as_f_saw_it(x: Number) -> Number:
    return Tensor(x, requires_grad=False) if np.ndim(x) and x.dtype.kind == "f" else x


def _close(ours: Any, theirs: Any) -> bool:
    """Where the graph has a NaN, as at 0 log 0, a formula in which that has cancelled may not."""
    finite = np.isfinite(theirs)
    room = AGREEMENT * np.abs(theirs[finite]).max(initial=1e-30)
    return ours.shape == theirs.shape and bool(np.all(abs(ours - theirs)[finite] <= room))
