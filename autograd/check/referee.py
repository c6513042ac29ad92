"""A problem's value and gradients with more digits than floats have: exactly, if it is small."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..operands import Array, Number, as_operand
from .arguments import walk
from .precision import FLOOR, MOST, Unavailable, lift, now, precision, rounded, settle
from .problem import Problem, Trial
from .progress import progress
from .standins import Exact, StandIn, custom, on_stand_ins
from .wide import Shaken, wider_than

LIMIT = 500_000  # operations past which `exact` refuses

Nudge = Mapping[tuple[int, int], Number]  # (input, flat position) -> how far it moves
UNMOVED: Nudge = {}


class Referee:
    """Gives flat arrays: one for each output, then one for each input's gradient."""

    def __init__(self, problem: Problem, seeds: Sequence[Array], exactly: bool = True) -> None:
        self.problem, self.seeds, self.exactly = problem, seeds, exactly
        self.bits = now.mp.prec
        self.rule_in_floats = False

    def _call(self, kind: type[StandIn], nudge: Nudge) -> Trial:
        data = [kind.variable(x.array) for x in self.problem.inputs]
        for (k, place), by in nudge.items():
            data[k].entries.flat[place] += by
        return Trial(self.problem, data, kind)

    def _compute(self, kind: type[StandIn], nudge: Nudge) -> list[Array]:
        custom.rule_in_floats = False
        with on_stand_ins():
            call = self._call(kind, nudge)
            gradients = call.gradients([kind.variable(seed) for seed in self.seeds])
        self.rule_in_floats = custom.rule_in_floats
        return [kind.flat(x) for x in (*call.data, *gradients)]

    def total(self, nudge: Nudge) -> Number:
        """Σ seed · output in exact arithmetic, from the forward pass alone."""
        outputs = np.concatenate([Exact.flat(y) for y in self._call(Exact, nudge).data])
        weights = np.concatenate([seed.ravel() for seed in self.seeds])
        return now.mp.fdot(lift(weights[weights != 0]), outputs[weights != 0])

    def settled(self, nudge: Nudge = UNMOVED, reach: int = FLOOR) -> list[Array]:
        """The results, at a precision past which they do not change; or in a wider float."""
        if not self.exactly:
            return self._compute(wider_than(self.problem.dtype), nudge)
        results, self.bits = settle(lambda: self._compute(Exact, nudge), reach)
        return results

    def shaken(self, jitter: int, nudge: Nudge = UNMOVED) -> list[Array]:
        """The results once more, with whatever was rounded shaken."""
        with precision(self.bits, jitter):
            return self._compute(Exact if self.exactly else Shaken, nudge)

    def trusted(self, reach: int = FLOOR) -> list[Array]:
        """`settled`, unless a rule had to run in floats."""
        results = self.settled(reach=reach)
        if self.rule_in_floats:
            raise Unavailable("a custom rule runs on NumPy's floats alone")
        return results

    def doubts(self, results: Sequence[Array], draws: int) -> Iterator[list[Array]]:
        """Growing estimates of how far rounding may have moved each of `results`.

        There are several, since one random shake may happen to move nothing.
        """
        doubts: list[Any] = [0] * len(results)
        for jitter in range(draws if now.rounded or not self.exactly else 0):
            for i, (x, y) in enumerate(zip(self.shaken(jitter), results, strict=True)):
                moved = abs(x - y)
                doubts[i] = np.maximum(doubts[i], np.where(moved == moved, moved, np.inf))
            yield doubts


class ExactResult(NamedTuple):
    """A function's value, and a gradient for each argument (None where it holds no floats)."""

    value: Any
    gradients: tuple[Any, ...]


@progress("exact")
def exact(f: Callable[..., Any], *args: Any, upstream: Any = None, **kwargs: Any) -> ExactResult:
    """The value and the gradients of `f(*args, **kwargs)`, correctly rounded.

    The function and its rules run on mpmath's numbers, with more and more bits until the results
    settle. If there are several outputs, the gradients are those of their sum, or of
    Σ `upstream` · output. Past 500,000 operations it refuses.

    >>> exact(lambda x: (1 + x) - 1, 1e-30)
    ExactResult(value=1e-30, gradients=(1.0,))
    """
    problem = Problem.of(f, args, kwargs, "exact")
    if sum(x.array.size for x in problem.inputs) > LIMIT or problem.work > LIMIT:
        raise ValueError(
            f"exact: this takes more than {LIMIT:,} operations. Pass a slice of the batch, "
            "or use compare or gradcheck, which take any size"
        )
    floats = problem.floats
    referee = Referee(problem, _upstream(upstream, floats.values))
    try:
        results = referee.trusted(reach=MOST)
    except Unavailable as error:
        raise ValueError(f"exact: {error}") from error

    likes = [*floats.values, *(x.array for x in problem.inputs)]
    arrays = [rounded(x, y.dtype).reshape(y.shape) for x, y in zip(results, likes, strict=True)]
    plain = [float(x) if x.shape == () and x.dtype == float else x[()] for x in arrays]
    values, gradients = iter(plain[: len(floats.values)]), plain[len(floats.values) :]
    return ExactResult(
        walk(lambda *_: next(values), floats.result, ""), problem.per_argument(gradients)
    )


def _upstream(upstream: Any, values: Sequence[Array]) -> list[Array]:
    if upstream is None:
        return [np.ones(y.shape) for y in values]
    given: list[Array] = []
    walk(lambda _, g: given.append(np.array(as_operand(g, "exact: upstream"), float)), upstream, "")
    have, want = [g.shape for g in given], [y.shape for y in values]
    if have != want:
        raise ValueError(f"exact: upstream has shapes {have}, the outputs have {want}")
    return given
