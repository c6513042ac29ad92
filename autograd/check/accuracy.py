"""How far a float is from the truth: in ULP, and against the scale of its problem."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..node import Node
from ..operands import Array, Number, peek
from .precision import each, lift, now, rounded
from .problem import Problem, float_type
from .referee import suspects
from .report import entry
from .sampling import linear_operands

# "Right to rounding": off by no more than this, times the problem's scale. 256 and 4,096 ULP.
ROUNDING = {np.dtype(np.float32): 2.0**-15, np.dtype(np.float64): 2.0**-40}


def errors(computed: Array, exact: Array) -> Array:
    """|computed - exact|: 0 where floats can do no better, and infinite for a stray NaN."""
    best = rounded(exact, computed.dtype)
    gaps = rounded(each(lambda x, y: abs(x - y), lift(computed), exact))
    matched = (computed == best) | (np.isnan(computed) & np.isnan(best))
    return np.where(np.isfinite(computed) & np.isfinite(best), gaps, np.where(matched, 0, math.inf))


def relative_errors(computed: Array, exact: Array) -> Array:
    """Errors as a part of each exact entry. Below the smallest normal float, underflow is fair."""
    gaps, size = errors(computed, exact), abs(rounded(exact))
    tiny = float(np.finfo(computed.dtype).tiny)
    with np.errstate(all="ignore"):
        return np.where(gaps <= tiny, 0.0, np.where(gaps < math.inf, gaps / size, math.inf))


def half_the_digits(dtype: Any) -> float:
    """The relative error at which half of a float's digits are gone."""
    return math.sqrt(np.finfo(dtype).eps)


class Quantity:
    """The value of two functions, or their gradient for one input.

    name     "value", or "grad z"
    results  what each side computes, as arrays
    places   the flat positions of the entries that are known exactly
    exact    those entries, as mpmath numbers
    ulps     each side's largest error among them, in units in the last place; or None
    worst    the flat position of the worst entry
    """

    def __init__(
        self, name: str, results: Sequence[Array], floor: float, dtype: Any, used: bool = True
    ) -> None:
        self.name, self.results, self.used = name, results, used
        self.is_gradient = name.startswith("grad ")
        self._floor, self._rounding = floor, ROUNDING[dtype]
        self.settle(np.arange(0), [np.empty(0, object)] * 2, np.ones(0, bool))

    def entry(self, place: int) -> str:
        return entry(self.name, self.results[0].shape, place)

    @cached_property
    def _gaps(self) -> Number:
        a, b = (result.astype(float) for result in self.results)
        return np.where(
            (a == b) | (np.isnan(a) & np.isnan(b)), 0, np.nan_to_num(abs(a - b), nan=1e308)
        )

    @cached_property
    def _sizes(self) -> Array:
        a, b = self.results
        return np.asarray(np.fmax(np.fmax(abs(a), abs(b)), np.finfo(a.dtype).tiny, dtype=float))

    def suspects(self) -> Array:
        """The entries most worth knowing exactly: those where the two sides differ most."""
        return suspects(self._gaps, self._gaps / self._sizes, self._sizes)

    def far_apart(self) -> int | None:
        """The position, however small its entry, at which the sides share under half the digits."""
        parts = np.nan_to_num(self._gaps / self._sizes)
        far = parts.max(initial=0) > half_the_digits(self.results[0].dtype)
        return int(np.argmax(parts)) if far else None

    def settle(self, places: Array, sides: Sequence[Array], agreed: Array) -> None:
        """Take each side's exact entries, and which of them agree."""
        self.places, self._sides = places, list(sides)
        self.difference: tuple[int, Any, Any] | None = None
        if not agreed.all():
            gaps = rounded(each(lambda x, y: abs(x - y), *sides))
            i = int(np.argmax(np.where(agreed, -1, gaps)))
            self.difference = int(places[i]), sides[0][i], sides[1][i]
        self._measure()

    def trust(self, side: int) -> None:
        """Measure both sides against this one's exact results."""
        self._sides = [self._sides[side]] * 2
        self._measure()

    def _measure(self) -> None:
        self.exact = self._sides[0]
        self._computed = [result.flat[self.places] for result in self.results]
        self._errors, ulps = [], []
        for computed, exact in zip(self._computed, self._sides, strict=True):
            self._errors.append(errors(computed, exact))
            size = np.nan_to_num(abs(rounded(exact, computed.dtype))) / 2
            # In place of a true 0, which has no last place, take the largest entry.
            size = np.where(exact == 0, size.max(initial=0) or self._floor, size)
            ulps.append(
                self._errors[-1] / (2 * np.spacing(size.astype(computed.dtype)).astype(float))
            )
        self.ulps = [float(ulp.max()) if ulp.size else None for ulp in ulps]
        self.worst: int | None = None
        if self.difference is not None:
            self.worst = self.difference[0]
        elif len(self.places):
            self.worst = int(self.places[np.argmax(np.maximum(*ulps))])
        elif self.results[0].size:
            self.worst = int(np.argmax(self._gaps))

    def exact_at(self, place: int) -> Any:
        """The exact entry at a flat position, if it is known and the sides do not dispute it."""
        for i in np.flatnonzero(self.places == place):
            if self.difference is None or self._sides[0] is self._sides[1]:
                return self.exact[i]
        return None

    def undefined(self) -> bool:
        return all(np.isnan(r).all() for r in self.results) and all(map(now.mp.isnan, self.exact))

    def _tolerance(self) -> float:
        # An entry that one side has blown up must not set the scale.
        sizes = np.minimum(*map(abs, self.results)).astype(float).ravel()
        sizes[self.places] = abs(rounded(self.exact))
        return self._rounding * max(self._floor, float(sizes[np.isfinite(sizes)].max(initial=0)))

    def beyond_rounding(self, side: int) -> int | None:
        """Which of the exact entries a side misses by more than rounding, if any."""
        gaps = self._errors[side]
        return int(np.argmax(gaps)) if gaps.max(initial=0) > self._tolerance() else None

    def disagreement(self) -> int | None:
        """The position at which the two sides differ by more than rounding, if they do."""
        gaps = self._gaps
        return int(np.argmax(gaps)) if gaps.max(initial=0) > 2 * self._tolerance() else None

    def lost(self, side: int) -> int | None:
        """Which of the exact entries, however small, has lost half its digits, if any."""
        computed = self._computed[side]
        parts = np.where(self.exact == 0, 0, relative_errors(computed, self.exact))
        gone = parts > half_the_digits(computed.dtype)
        return int(np.argmax(gone * np.maximum(self._errors[side], 1e-320))) if gone.any() else None


def quantities(problems: Sequence[Problem], seeds: Sequence[Array]) -> list[Quantity]:
    """Each output of two problems, and then each gradient."""
    calls, inputs = [problem.floats for problem in problems], problems[0].inputs
    gradients = [[peek(g) for g in call.gradients(seeds)] for call in calls]
    dtype = float_type([*(x.array for x in inputs), *calls[0].values, *calls[1].values])
    gains = [_gain(problem) for problem in problems]
    total, largest = max(gain[0] for gain in gains), max(gain[1] for gain in gains)
    size = max(float(abs(np.nan_to_num(x.array)).max(initial=0)) for x in inputs)
    floor = min(size or 1, 1) * (total if sum(seed.size for seed in seeds) == 1 else largest)

    found = [
        Quantity(name, pair, floor, dtype)
        for name, *pair in zip(calls[0].names, calls[0].values, calls[1].values, strict=True)
    ]
    for k, x in enumerate(inputs):
        used = any(call.reached[k] for call in calls)  # labels held as floats have no gradient
        found.append(Quantity(f"grad {x.name}", [g[k] for g in gradients], largest, dtype, used))
    return found


def _gain(problem: Problem) -> tuple[float, float]:
    """The total weight of the terms that a function sums at its end, and the largest weight.

    A loss is of size 1 for each example, however small it happens to be: a sum over 1,000
    examples, each weighted by 5, may be off by 5,000 roundings of 1.
    """
    call = problem.floats
    nonlinear: set[Node | None] = set()
    total = largest = 1.0
    for node in reversed(call.nodes):
        record = node.record
        sources = [] if record is None else record.sources
        linear = linear_operands(node.op, [source is not None for source in sources])
        nonlinear.update(s for i, s in enumerate(sources) if node in nonlinear or i not in linear)
        if node not in nonlinear and node in call.found:
            weights = abs(np.nan_to_num(peek(call.found[node]), posinf=0, neginf=0))
            total = max(total, float(weights.sum()))
            largest = max(largest, float(weights.max(initial=0)))
    return total, largest
