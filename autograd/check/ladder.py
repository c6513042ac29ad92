"""Holds the rules against differences of the forward pass in float64, over a ladder of steps.

No one step will do. A long one crosses kinks and bends, and a short one is lost in rounding, of
which a function may have any amount. So each slope is measured with many, and their disagreement
says how well it is known. A rule is only wrong where the slope is known well enough to say so.
"""

import math
from functools import cached_property

import numpy as np

from ..operands import Array, peek
from .findings import Outcome, Slopes, is_mirror
from .precision import finfo
from .problem import Problem, Trial

RATIO = 8  # between one step and the next
RUNGS = 14
MARGIN = 8  # times the doubt: a smaller error may be the measurement's own
CLEAR = 1e-3  # a slope that is not known to this part of its size confirms nothing


class Ladder:
    """Measures slopes at a problem's inputs, and judges its gradients by them."""

    def __init__(self, problem: Problem, seeds: list[Array]) -> None:
        self.problem, self.seeds = problem, seeds
        self.data = [x.array for x in problem.inputs]
        self.gradients = [peek(g).astype(float) for g in problem.floats.gradients(seeds)]
        self.weights, self.centre = _joined(seeds), _joined(problem.floats.values)
        self.eps = float(np.finfo(problem.dtype).eps)
        self.step = 0.0  # the one that gave the latest slope

    def change(self, k: int, move: Array) -> Array:
        """How the outputs that count change when input k moves."""
        data = [(x + move).astype(x.dtype) if i == k else x for i, x in enumerate(self.data)]
        try:
            values = _joined(Trial(self.problem, data).values)
        except Exception:  # it ran at the centre, so this is outside its domain
            values = self.centre * np.nan
        return np.where(self.weights == 0, 0, values - self.centre)

    def slope(self, k: int, direction: Array, h: float) -> float:
        """One central difference; or a one-sided one, at the edge of the function's domain."""
        sides = [sign * self.change(k, sign * h * direction) @ self.weights / h for sign in (1, -1)]
        return float(np.mean([side for side in sides if side == side] or math.nan))

    @cached_property
    def wobble(self) -> list[Array]:
        """How far the rules' own results move when the inputs move by a few roundings."""
        rng, wobble = np.random.default_rng(0), [np.zeros(x.shape) for x in self.data]
        for _ in range(2):
            shakes = [rng.uniform(-4, 4, x.shape) * (x != np.floor(x)) for x in self.data]
            pairs = zip(self.data, shakes, strict=True)  # whole numbers may be labels, and stay
            data = [(x * (1 + self.eps * shake)).astype(x.dtype) for x, shake in pairs]
            for k, g in enumerate(Trial(self.problem, data).gradients(self.seeds)):
                wobble[k] = np.fmax(wobble[k], abs(peek(g) - self.gradients[k]))
        return wobble

    @cached_property
    def grain(self) -> float:
        """How coarsely the rules round: they would be exactly linear in g if they did not.

        This finds a float16 deep inside. Rounding treats -g as it does g, which a slip does not.
        """
        call, parts = self.problem.floats, [self.eps]
        less, minus = (call.gradients([by * seed for seed in self.seeds]) for by in (0.7, -1))
        for g, a, b in zip(self.gradients, less, minus, strict=True):
            if (size := _length(np.nan_to_num(g))) and np.array_equal(peek(b), -g, equal_nan=True):
                parts.append(_length(np.nan_to_num(peek(a) / 0.7 - g)) / size)
        return max(part for part in parts if part < 0.05)

    def judge(self, k: int, direction: Array) -> tuple[Outcome, Slopes]:
        """Is input k's gradient right along `direction`? A step of that size is surely too long."""
        g = np.where(direction == 0, 0, self.gradients[k])
        claimed = float((g * direction).sum())
        size = max(_length(g * direction), abs(claimed))

        # A function may bend on the scale of its input, as log(1e-9) does. Reach below that.
        x = abs(self.data[k].astype(float))
        x = np.where(x > 0, x, typical_size(x))[direction != 0] / abs(direction[direction != 0])
        rungs = RUNGS + min(int(-math.log(x.min(initial=1), RATIO)), 120)
        steps = float(RATIO) ** -np.arange(1, rungs + 1)
        ahead, behind, rounding = np.zeros((3, rungs))
        for i in (5, 7, *range(5), 6, *range(8, rungs)):
            up, down = (self.change(k, sign * steps[i] * direction) for sign in (1, -1))
            ahead[i], behind[i] = up @ self.weights / steps[i], -down @ self.weights / steps[i]
            moved = np.nan_to_num(abs(up)) + np.nan_to_num(abs(down)) != 0
            if moved.any():
                rounding[i] = self.eps * _length((self.weights * self.centre)[moved]) + 1e-320
            # Chance does not agree to seven digits, so one such step is proof enough.
            central, gap = (ahead[i] + behind[i]) / 2, abs(ahead[i] - behind[i])
            if abs(central - claimed) < 1e-7 * size < math.inf and gap < CLEAR * size:
                return "right", Slopes(central, central)
        if np.isnan(ahead[-1]) and np.isnan(behind[-1]):
            return "unknown", Slopes(math.nan, math.nan)

        own = MARGIN * _length(self.wobble[k] * direction)  # the rule's own rounding
        rise = np.fmax(abs(ahead), abs(behind)) * steps
        # Perhaps nothing depends on this input, as on a bias before batch norm.
        if abs(claimed) <= own and np.fmax.reduce(rise) <= 1024 * rounding.max() * (own > 0):
            return "right", Slopes(0.0, 0.0)

        slopes, self.step, estimates = _best(steps, ahead, behind, rounding)
        true = slopes.ahead
        if abs(slopes.ahead - slopes.behind) > 0:
            return "kink", slopes
        if not math.isfinite(claimed):
            return "wrong" if slopes.doubt <= CLEAR * abs(true) else "unknown", slopes
        if slopes.doubt * self.step > rounding.max() / self.eps / 10 > 0:
            return "unknown", slopes  # even the shortest steps throw the function about
        miss = abs(claimed - true)
        slack = MARGIN * slopes.doubt + own + max(1e-7, 2 * math.sqrt(self.grain)) * size

        def two_steps_within(reach: float) -> bool:
            near = abs(estimates - claimed) < reach
            return bool((near[1:] & near[:-1]).any())

        if not miss > slack:
            return "right" if two_steps_within(CLEAR * size / 4) else "unknown", slopes
        # Other steps may tell the rule's story: on a staircase, the long ones do.
        if two_steps_within(min(miss, abs(claimed)) / 4):
            return "unknown", slopes
        # And a rule's rounding may not show in its wobble: 1 - σ(40) is 0 all around 40.
        typical = np.median(np.abs(np.nan_to_num(self.gradients[k])))
        hidden = (1e-13 + 4 * MARGIN * self.grain * typical) * _length(direction)
        if not true:  # or the function's own: it may be flat because it is as coarse as it looks
            y = self.centre[self.weights != 0]
            fitting = [t for t in (np.float16, np.float32) if (y.astype(t) == y).all()]
            coarse = [float(finfo(t).eps) for t in fitting]
            hidden += max([self.grain, *coarse]) * np.abs(y).max(initial=0) * MARGIN / steps[0]
        return "wrong" if miss > hidden or is_mirror(claimed, true) else "unknown", slopes


def _best(
    steps: Array, ahead: Array, behind: Array, rounding: Array
) -> tuple[Slopes, float, Array]:
    """The best known slopes, which differ only at a kink; their step; and each step's estimate."""
    # A central difference is off by a multiple of h², and a one-sided one of h. Take that away.
    one_sided = np.isnan(ahead[-1]) or np.isnan(behind[-1])
    plain = behind if np.isnan(ahead[-1]) else ahead if one_sided else (ahead + behind) / 2
    shrink = RATIO if one_sided else RATIO**2
    estimates = (shrink * plain[1:] - plain[:-1]) / (shrink - 1)
    gaps = np.nan_to_num((RATIO * (ahead - behind)[1:] - (ahead - behind)[:-1]) / (RATIO - 1))

    # Rounding moves the function by about as much whatever the step, and the shortest steps show
    # how much. Those that move nothing at all show nothing, unless no step does.
    count = len(steps) if not rounding.any() else max(int(np.flatnonzero(rounding)[-1]) + 1, 3)
    h = steps[2:count]
    errors = abs(np.diff(estimates[: count - 1])) * h + rounding[2:count]
    errors = np.where(np.isfinite(errors), errors, math.inf)
    errors[-3:] = errors[-3:].max()
    doubts = np.maximum.accumulate(errors[::-1])[::-1] / h

    best = len(h) - 1
    for i in reversed(range(best)):
        if not abs(estimates[i + 1] - estimates[best + 1]) <= MARGIN * (doubts[i] + doubts[best]):
            break  # this step is too long to see what the short ones saw
        best = i if doubts[i] < doubts[best] else best
    slope, gap, doubt = estimates[best + 1], gaps[best + 1], doubts[best]
    if abs(gap) > 4 * MARGIN * doubt + 1e-7 * abs(slope) and abs(gap - gaps[best]) < abs(gap) / 4:
        return Slopes(slope + gap / 2, slope - gap / 2, doubt), h[best], estimates
    return Slopes(slope, slope, doubt + abs(gap) / MARGIN), h[best], estimates


def typical_size(x: Array) -> float:
    sizes = abs(x[np.isfinite(x) & (x != 0)])
    return float(np.median(sizes)) if sizes.size else 1.0


def _joined(arrays: list[Array]) -> Array:
    return np.concatenate([x.ravel() for x in arrays], dtype=float)


def _length(x: Array) -> float:
    top = float(np.abs(x).max(initial=0))
    return top * float(np.linalg.norm(x / top)) if 0 < top < math.inf else top
