"""Slopes measured from the forward pass alone, which know nothing of the rules."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..operands import Array, Number, quiet
from .precision import FLOOR, GUARD, Unavailable, now, precision
from .problem import Problem, Trial, float_type
from .referee import Nudge, Referee


class Slopes(NamedTuple):
    """The slope of Σ seed · output on each side of a point. NaN where the function is undefined."""

    ahead: Any
    behind: Any
    doubt: Any = 0  # how far off they may be


class ExactDifferences:
    """One-sided differences, with a step so small that they are right to `depth` + 70 bits."""

    def __init__(self, referee: Referee, depth: int, origin: Nudge) -> None:
        self.referee, self.origin = referee, origin
        spans = [
            np.abs(np.frexp(x.array[np.isfinite(x.array)])[1]).max(initial=0)
            for x in referee.problem.inputs
        ]
        self.step_bits = depth + int(max(spans)) + 160
        self.bits = max(referee.bits, self.step_bits + depth + min(now.large, FLOOR) + GUARD)
        self._centres: dict[int | None, Number] = {}

    def _total(self, direction: Nudge, step: Number, jitter: int | None) -> Number:
        with precision(self.bits, jitter):
            nudge = dict(self.origin)
            for key, weight in direction.items():
                nudge[key] = nudge.get(key, 0) + step * weight
            try:
                return self.referee.total(nudge)
            except ValueError:  # a target has left [0, 1], or a label is no longer whole
                return now.mp.nan

    def along(self, direction: Nudge, jitter: int | None = None) -> Slopes:
        if jitter not in self._centres:
            self._centres[jitter] = self._total({}, 0, jitter)
        h, centre = now.mp.ldexp(1, -self.step_bits), self._centres[jitter]
        if not now.mp.isfinite(centre):
            raise Unavailable("the function's value is out of reach of exact arithmetic")

        def slope(step: Number) -> Number:
            found = (self._total(direction, step, jitter) - centre) / step
            if abs(found) > 2.0**60:  # at a jump, the slope depends on the step
                longer = (self._total(direction, 4 * step, jitter) - centre) / (4 * step)
                return found if abs(longer / found - 1) < 0.01 else found * now.mp.inf
            return found

        return Slopes(slope(h), slope(-h))


class FloatDifferences:
    """Central differences in float64, extrapolated, over a ladder of steps."""

    def __init__(self, problem: Problem, seeds: Sequence[Array]) -> None:
        self.problem = problem
        self.data = [x.array.astype(float) for x in problem.inputs]
        centre = Trial(problem, self.data).values
        self.eps = float(np.finfo(float_type(centre)).eps)
        weights = np.concatenate([seed.ravel() for seed in seeds])
        self.counted = weights != 0
        self.weights = weights[self.counted]
        self.centre = np.concatenate([y.ravel() for y in centre])[self.counted]

    @quiet
    def change(self, k: int, move: Array) -> Number:
        """How the outputs change when input k moves."""
        data = [x + move if i == k else x for i, x in enumerate(self.data)]
        try:
            values = Trial(self.problem, data).values
        except (ValueError, ArithmeticError):  # outside the function's domain
            return self.centre * np.nan
        return np.concatenate([y.ravel() for y in values])[self.counted] - self.centre

    @quiet
    def along(self, k: int, direction: Array, rungs: int = 10) -> Slopes:
        """The slopes along `direction`, whose size is that of a step that is surely too long."""
        steps = 0.25 ** np.arange(2, 2 + rungs)
        ahead, behind, noise, unit = np.empty((4, rungs))
        for i, h in enumerate(steps):
            up, down = self.change(k, h * direction), self.change(k, -h * direction)
            ahead[i], behind[i] = up @ self.weights / h, -down @ self.weights / h
            moved = (up != 0) | (down != 0)
            noise[i] = self.eps * np.abs(self.weights * self.centre)[moved].sum() / h
            unit[i] = self.eps * np.abs(self.weights[moved]).max(initial=0) / h
        # Unless all steps tell the same story, a small output may be a staircase left by
        # cancellation, as 1 + erf(-6) is. Then it is only as fine as a number of size 1.
        both = (ahead + behind)[1:]
        if not np.ptp(both) < 0.2 * abs(both[-1]):
            noise += unit * np.abs(direction).max()
        # An output that a long step moves may be too coarse to show a short one.
        noise = np.maximum.accumulate(noise * steps) / steps
        gap = np.abs(ahead - behind)
        if gap[-1] > 0.5 * gap[-2] > 0.25 * gap[-3] and gap[-1] > 1e3 * (noise[-1] + 1e-9 * gap[0]):
            return Slopes(ahead[-1], behind[-1], np.abs(np.diff(ahead[-2:])).sum() + noise[-1])

        # The error of a central difference goes as h², and that of a one-sided one as h.
        one_sided = np.isnan(ahead[-1]) or np.isnan(behind[-1])
        slopes = np.fmax(ahead, behind) if one_sided else (ahead + behind) / 2
        ratio = 4 if one_sided else 16
        better = (ratio * slopes[1:] - slopes[:-1]) / (ratio - 1)
        doubts = np.abs(np.diff(better))
        # Between the shortest steps only rounding differs, so they show how much of it there is.
        doubts += noise[2:] + np.max((doubts * steps[2:])[-3:]) / steps[2:]
        best, doubt = better[-1], doubts[-1]
        for slope, its_doubt in zip(better[-2:0:-1], doubts[-2::-1], strict=True):
            if not abs(slope - best) <= 8 * (doubt + its_doubt):
                break  # this step is too long to see what the short ones saw
            if its_doubt < doubt:
                best, doubt = slope, its_doubt
        return Slopes(best, best, doubt)
