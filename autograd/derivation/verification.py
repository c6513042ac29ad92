"""Holds a derived op against f's own graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..check.referee import exact
from ..functional import grad, vjp
from ..mode import no_grad
from ..operands import Number
from ..tensor import Tensor
from .arrays import Held
from .forward import Forward
from .source import OpSource

AGREEMENT = 1e-11  # both sides are exact, but f's own constants, such as 1 / N, were rounded
SCALES = (0.0, 1e-20, 40.0, 2000.0, -2000.0, 1e200)


class Verification:
    """`inputs` are the positions of the arguments for which the op has a rule."""

    def __init__(self, forward: Forward, source: OpSource, inputs: Sequence[int]) -> None:
        signature, values, (op, _) = forward.sizes.signature, forward.run.values, source.run()
        count = len(signature.arguments)
        self.holds_constants = any(x.has(Held) for x in forward.definitions.values())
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
        # Where all has cancelled, f's graph keeps the rounding of its constants.
        return all(
            _close(np.asarray(a), np.asarray(b), floor=1e-30 if np.any(a) else 1e-3)
            for a, b in pairs
        )

    def is_the_same_function(self) -> bool:
        return self.agrees() and self._has_its_curvature()

    def _has_its_curvature(self) -> bool:
        """Code cannot say that f holds something constant, which a second derivative would show."""

        def curvature(f: Callable[..., Any]) -> Any:
            def slopes(*args: Number) -> Number:
                gradients = vjp(f, *args)[1](self.upstream)
                return sum(np.sum(g * x) for g, x in zip(gradients, self.example, strict=True))

            with no_grad():
                return np.concatenate(
                    [np.ravel(x) for x in grad(slopes, range(len(self.example)))(*self.example)]
                )

        return not self.holds_constants or np.allclose(
            curvature(self.ours), curvature(self.theirs), 1e-9, 1e-12, equal_nan=True
        )

    def is_as_accurate(self) -> bool:
        """Whether, in floats and on extreme numbers, the op is right wherever f is.

        f may have been written with care, in functions that the formula spells out.
        """
        for args in self._extremes():
            ours, theirs = (self._in_floats(f, args) for f in (self.ours, self.theirs))
            if theirs is None:
                continue
            if ours is None or any(
                (np.isfinite(b) & ~np.isfinite(a)).any() for a, b in zip(ours, theirs, strict=True)
            ):
                return False
            if (
                not _roughly(ours, theirs)
                and (truth := self._exactly(args))
                and _roughly(truth, theirs)
            ):
                return False
        return True

    def _extremes(self) -> Iterator[list[Number]]:
        yield [x * 0.0 for x in self.example]
        for k, x in enumerate(self.example):
            with_one = [_with_first(x, special) for special in (0.0, -np.inf)]
            for changed in (*[x * scale for scale in SCALES], *with_one):
                yield [*self.example[:k], changed, *self.example[k + 1 :]]
            # A masked class whose target is 0.
            yield [_with_first(y, -np.inf if i == k else 0.0) for i, y in enumerate(self.example)]

    def _in_floats(self, f: Callable[..., Any], args: Sequence[Number]) -> list[Any] | None:
        try:
            with no_grad():
                value, pullback = vjp(f, *args)
                return [value, *pullback(self.upstream)]
        except (ValueError, ArithmeticError):  # f may refuse such numbers
            return None

    def _exactly(self, args: Sequence[Number]) -> list[Any] | None:
        with suppress(ValueError):  # it may take more digits than there are
            value, gradients = exact(self.theirs, *args, upstream=self.upstream)
            return [value, *gradients]
        return None


def _with_first(x: Number, entry: float) -> Number:
    return np.where(np.arange(np.size(x)).reshape(np.shape(x)) == 0, entry, x)[()]


def _roughly(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    """The value to 6 digits. A gradient is its formula, and so may lose what is tiny beside 1."""
    floors = [1e-300, *[1.0] * (len(theirs) - 1)]
    return all(
        _close(np.asarray(a), np.asarray(b), 1e-6, floor)
        for a, b, floor in zip(ours, theirs, floors, strict=True)
    )


def _as_f_saw_it(x: Number) -> Number:
    return Tensor(x, requires_grad=False) if np.ndim(x) and x.dtype.kind == "f" else x


def _close(ours: Any, theirs: Any, share: float = AGREEMENT, floor: float = 1e-30) -> bool:
    """Where the graph has a NaN, as at 0 log 0, a formula in which that has cancelled may not."""
    finite = np.isfinite(theirs)
    room = share * np.abs(theirs[finite]).max(initial=floor)
    return ours.shape == theirs.shape and bool(np.all(abs(ours - theirs)[finite] <= room))
