"""Holds the rules against differences of the forward pass, both in exact arithmetic."""

import math
from typing import Any

import numpy as np

from ..operands import Array, Number
from .findings import ENOUGH, Finding, Findings, Outcome, Slopes, inwards, is_mirror
from .precision import AGREE, FLOOR, GUARD, Unavailable, finite, now, precision
from .referee import Nudge, Referee


def examine_exactly(found: Findings) -> None:
    referee = Referee(found.problem, found.seeds)
    found.claims = _Search(found, referee, {}).run()
    if kinks := list(found.kinks):
        # No one slope is right at a kink, so step off it, to each side, and judge the rules there.
        for side in (1, -1):
            rng, origin = np.random.default_rng(1), {}
            for k in {kink.input for kink in kinks}:
                for place, x in enumerate(found.problem.inputs[k].array.ravel().tolist()):
                    if math.isfinite(x):
                        size = rng.uniform(1, 2) * 2.0**-24 * (abs(x) or 1)
                        origin[k, place] = now.mp.mpf(side * int(inwards(x)) * size)
            try:
                _Search(found, referee, origin).run()
            except Unavailable:  # the function is not defined on this side
                continue
        found.kinks = kinks


class _Differences:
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


class _Search:
    """Tests many entries with one difference, and halves a group that fails until one is left.

    The step along each entry is inversely proportional to its gradient, so that a wrong 1e-300
    disturbs the difference as much as a wrong 1 does.
    """

    def __init__(self, found: Findings, referee: Referee, origin: Nudge) -> None:
        self.found, self.referee, self.origin = found, referee, origin
        self.claims = referee.settled(origin)[len(found.seeds) :]
        self.in_floats = referee.rule_in_floats
        self.shaken_claims: dict[int, list[Array]] = {}
        self.floor = now.mp.ldexp(1, -FLOOR)
        sizes = [self._size(c) for k in found.asked for c in self.claims[k]]
        depth = max((max(-now.mp.mag(size), 0) for size in sizes), default=0)
        self.differences = _Differences(referee, depth, origin)

    def _size(self, claim: Any) -> Any:
        return max(abs(claim), self.floor) if now.mp.isfinite(claim) else now.mp.one

    def run(self) -> list[Array]:
        found = self.found
        most = int(np.clip(100_000 / found.problem.work, 8, 60))
        for k in found.asked:
            usable = np.isfinite(found.problem.inputs[k].array.ravel())
            ordinary = finite(self.claims[k])
            groups = [[i] for i in np.flatnonzero(usable & ~ordinary).tolist()]
            groups += [np.flatnonzero(usable & ordinary).tolist()]
            outcomes: list[Outcome] = []  # of single entries
            probes = 0
            # However long it takes, a group that fails is followed down to one entry.
            while groups and (probes < most or set(outcomes) <= {"right"}):
                if outcomes.count("wrong") >= ENOUGH:
                    break
                if group := groups.pop():
                    outcome, probes = self._probe(k, group), probes + 1
                    if len(group) == 1:
                        outcomes.append(outcome)
                    elif outcome != "right" and (
                        outcome != "unknown" or found.problem.floats.reached[k]
                    ):
                        groups += [group[len(group) // 2 :], group[: len(group) // 2]]
            if k in found.wrong:
                found.right.pop(k, None)
            elif not any(groups) and "unknown" not in outcomes:
                found.right[k] = "exact"
        return self.claims

    def _probe(self, k: int, group: list[int]) -> Outcome:
        """Judge these entries of input k together."""
        x, claims = self.found.problem.inputs[k].array, self.claims[k][group]
        sizes = [self._size(c) for c in claims]
        unit = min(sizes)
        shares = np.random.default_rng(len(group)).uniform(0.5, 1, len(group)).tolist()
        weights = [
            sign * (share * unit / size if len(group) > 1 else 1)
            for sign, share, size in zip(
                inwards(x.flat[group]).tolist(), shares, sizes, strict=True
            )
        ]
        direction = {(k, place): weight for place, weight in zip(group, weights, strict=True)}
        claimed = now.mp.fdot(weights, claims)
        slopes = self.differences.along(direction)

        def error_when_shaken(jitter: int) -> Any:
            if jitter not in self.shaken_claims:
                shaken = self.referee.shaken(jitter, self.origin)
                self.shaken_claims[jitter] = shaken[len(self.found.seeds) :]
            true = Finding(k, 0, 0, self.differences.along(direction, jitter)).true
            return now.mp.fdot(weights, self.shaken_claims[jitter][k][group]) - true

        # A rule that ran in float64 has no more digits than that, and loses some of them.
        slack = (
            now.mp.ldexp(unit, -23) if self.in_floats else now.mp.ldexp(unit, -AGREE) * len(group)
        )
        outcome = _judge(claimed, slopes, slack + (self.floor if len(group) == 1 else 0))
        error, reach = claimed - Finding(k, 0, 0, slopes).true, 0
        for jitter in range(6 if outcome == "wrong" and now.rounded else 0):
            moved = abs(error_when_shaken(jitter) - error)
            reach = max(reach, moved if now.mp.isfinite(moved) else 0)
            if not reach < abs(error) < 1e5 * reach:  # rounded constants explain it, or never will
                outcome = "right" if abs(error) <= reach else "wrong"
                break
        if len(group) == 1:
            sign = weights[0]
            sides = [sign * slope for slope in slopes[:2]][::sign]
            finding = Finding(k, group[0], claims[0], Slopes(*sides))
            if (
                outcome == "wrong"
                and self.in_floats
                and not _beyond_floats(finding, self.claims[k])
            ):
                outcome = "unknown"
            return self.found.enter(outcome, finding)
        return outcome


def _beyond_floats(finding: Finding, claims: Array) -> bool:
    """Whether a rule that ran in floats is further off than its own rounding could put it."""
    largest = max((abs(c) for c in claims[finite(claims)]), default=0)
    close = abs(finding.claimed - finding.true) < 1e-6 * largest + 1e-12
    return not close or bool(is_mirror(finding.claimed, finding.true))


def _judge(claimed: Number, slopes: Slopes, slack: Number) -> Outcome:
    sides = [slope for slope in slopes[:2] if slope == slope]
    if not sides:
        return "unknown"
    steep = any(abs(slope) == math.inf for slope in sides)
    if not abs(claimed) < math.inf:  # sqrt at 0 has no finite slope, and its rule says so
        return "kink" if steep else "wrong"
    if steep or abs(sides[0] - sides[-1]) > 2 * slack + 1e-18 * abs(sides[0]):
        return "kink"
    return "right" if abs(claimed - sides[0]) <= slack else "wrong"
