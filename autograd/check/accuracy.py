"""How far a float is from the truth: in ULP, and against the scale of its problem."""

import math
from collections.abc import Container, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..node import Node
from ..op import Op
from ..operands import Array, Number, peek
from ..ops import elementwise as e, reductions
from ..ops.carriers import MOVES
from .precision import finfo, finite, lift, rounded
from .problem import Problem
from .report import entry

# "Right to rounding": off by no more than this, times the problem's scale.
ROUNDING = {"float64": 2.0**-40, "float32": 2.0**-15, "float16": 2.0**-6, "bfloat16": 2.0**-4}


def errors(computed: Array, exact: Array, dtype: Any) -> Array:
    """|computed - exact|: 0 where floats can do no better, and infinite for a stray NaN."""
    best = rounded(exact, dtype).astype(computed.dtype)
    gaps = rounded(abs((lift(computed) if exact.dtype.kind == "O" else computed) - exact))
    matched = (computed == best) | (np.isnan(computed) & np.isnan(best))
    return np.where(np.isfinite(computed) & np.isfinite(best), gaps, np.where(matched, 0, math.inf))


def relative(gaps: Array, exact: Array, dtype: Any) -> Array:
    """Errors as a part of each exact entry. Below the smallest normal float, underflow is fair."""
    with np.errstate(all="ignore"):
        parts = np.where(gaps < math.inf, gaps / abs(rounded(exact)), math.inf)
        return np.where(gaps <= float(finfo(dtype).tiny), 0.0, parts)


def half_the_digits(dtype: Any) -> float:
    """The relative error at which half of a float's digits are gone."""
    return math.sqrt(finfo(dtype).eps)


class Quantity:
    """The value of two functions, or their gradient for one input.

    name     "value", or "grad z"
    results  what each side computes, as arrays
    exact    the true entries in one row, as mpmath's numbers or wider floats; empty if not known
    places   their flat positions
    ulps     each side's largest error among them, in units in the last place; or None
    worst    the flat position of the worst entry
    """

    def __init__(self, name: str, results: Sequence[Array], floor: float, dtype: Any) -> None:
        self.name, self.results, self.dtype, self._floor = name, results, dtype, floor
        self.is_gradient = name.startswith("grad ")
        self.difference: tuple[int, Any, Any] | None = None  # where the true results part
        self.measure([np.empty(0)] * 2)

    def entry(self, place: int) -> str:
        return entry(self.name, self.results[0].shape, place)

    @cached_property
    def _gaps(self) -> Number:
        a, b = (result.astype(float) for result in self.results)
        return np.where(
            (a == b) | (np.isnan(a) & np.isnan(b)), 0, np.nan_to_num(abs(a - b), nan=1e308)
        )

    def far_apart(self) -> int | None:
        """The position, however small its entry, at which the sides share under half the digits."""
        a, b = self.results
        parts = np.nan_to_num(self._gaps / np.fmax(np.fmax(abs(a), abs(b)), finfo(a.dtype).tiny))
        far = parts.max(initial=0) > half_the_digits(a.dtype)  # of float32, for 16 bits
        return int(np.argmax(parts)) if far else None

    def measure(self, truths: Sequence[Array]) -> None:
        """Hold each side's floats against its true entries."""
        self.truths, self.exact, self.places = truths, truths[0], np.arange(len(truths[0]))
        self._errors, self._parts, ulps = [], [], []
        info = finfo(self.dtype)
        for result, exact in zip(self.results, truths, strict=True):
            gaps = errors(result.ravel()[: len(exact)], exact, self.dtype)
            near = rounded(exact)
            size = np.where(np.isfinite(near), abs(near), float(info.max))
            self._errors.append(gaps)
            # A true 0 has no digits and no last place. Take the largest entry's.
            size = np.where(exact == 0, size.max(initial=0) or self._floor, size)
            overflowed = np.isinf(result.ravel()[: len(exact)]) & finite(exact)
            self._parts.append(np.where(overflowed, math.inf, relative(gaps, size, self.dtype)))
            exponent = np.frexp(np.maximum(size, float(info.tiny)))[1] - 1
            ulps.append(gaps / np.ldexp(float(info.eps), exponent))
        self.ulps = [float(ulp.max()) if ulp.size else None for ulp in ulps]
        self.worst: int | None = None
        if self.difference is not None:
            self.worst = self.difference[0]
        elif self.results[0].size:
            self.worst = int(np.argmax(np.maximum(*ulps) if len(self.exact) else self._gaps))

    def undefined(self) -> bool:
        nans = self.results[0].size and np.isnan(self.results).all()
        return bool(nans and np.isnan(rounded(self.exact)).all())

    @cached_property
    def scale(self) -> float:
        # An entry that one side has blown up must not set it.
        sizes = np.minimum(*map(abs, self.results)).astype(float)
        sizes = abs(rounded(self.exact)) if len(self.exact) else sizes
        return max(self._floor, float(sizes[np.isfinite(sizes)].max(initial=0)))

    def beyond_rounding(self, side: int) -> int | None:
        """The position at which a side misses the truth by more than rounding, if it does."""
        gaps = self._errors[side]
        beyond = gaps.max(initial=0) > ROUNDING[self.dtype.name] * self.scale
        return int(np.argmax(gaps)) if beyond else None

    def disagreement(self, share: float = 0.0) -> int | None:
        """Where the sides differ by more than rounding, and by more than `share` of the scale."""
        limit = max(2 * ROUNDING[self.dtype.name], share) * self.scale
        return int(np.argmax(self._gaps)) if self._gaps.max(initial=0) > limit else None

    def digits(self, side: int) -> tuple[int, int]:
        """How many digits a side keeps in its worst entry, however small, and where that is."""
        parts, most = self._parts[side], int(finfo(self.dtype).precision)
        if not parts.any():
            return most, 0
        # Of the entries that have lost everything, the largest is the one to show.
        place = int(np.argmax(np.where(parts >= 0.5, 1 + np.log1p(self._errors[side]), parts)))
        return int(np.clip(-np.log10(parts[place]), 0, most)), place


def quantities(problems: Sequence[Problem], seeds: Sequence[Array]) -> list[Quantity]:
    """Each output of two problems, and then each gradient."""
    calls, inputs = [problem.floats for problem in problems], problems[0].inputs
    gradients = [[peek(g) for g in call.gradients(seeds)] for call in calls]
    dtype = min((problem.dtype for problem in problems), key=lambda dtype: dtype.itemsize)
    gains = [_gain(problem) for problem in problems]
    total, largest = max(gain[0] for gain in gains), max(gain[1] for gain in gains)
    size = max(float(abs(np.nan_to_num(x.array)).max(initial=0)) for x in inputs)
    floor = min(size or 1, 1) * (total if sum(seed.size for seed in seeds) == 1 else largest)

    found = [
        Quantity(name, pair, floor, dtype)
        for name, *pair in zip(calls[0].names, calls[0].values, calls[1].values, strict=True)
    ]
    for k, x in enumerate(inputs):
        found.append(Quantity(f"grad {x.name}", [g[k] for g in gradients], largest, dtype))
    return found


def _linear_operands(op: Op | None, varying: Sequence[bool]) -> Container[int]:
    """The operands in which a step is linear, given which of them vary."""
    if op in MOVES or op in (e.add, e.subtract, e.negative, e.cast, e.identity):
        return range(len(varying))
    if op in (e.multiply, e.times) and sum(varying) == 1:
        return [varying.index(True)]
    if op in (reductions.sum_op, reductions.mean_op) or (op is e.divide and not varying[1]):
        return [0]
    return []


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
        linear = _linear_operands(node.op, [source is not None for source in sources])
        nonlinear.update(s for i, s in enumerate(sources) if node in nonlinear or i not in linear)
        if node not in nonlinear and node in call.found:
            weights = abs(np.nan_to_num(peek(call.found[node]), posinf=0, neginf=0))
            total = max(total, float(weights.sum()))
            largest = max(largest, float(weights.max(initial=0)))
    return total, largest
