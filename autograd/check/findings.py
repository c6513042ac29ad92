"""Holds a problem's gradients against differences, and finds the entries that disagree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ..operands import Array, Number, peek, quiet
from .differences import ExactDifferences, FloatDifferences, Slopes
from .precision import AGREE, FLOOR, Unavailable, finite, flushed, now, same, shaken
from .problem import Problem, Trial
from .referee import WHOLE, Nudge, Referee, Whole, referees, suspects

ENOUGH = 8  # wrong entries of one input: enough to tell what the fault looks like

Outcome = Literal["right", "wrong", "kink", "unknown"]


class Finding(NamedTuple):
    """What the rules give for one entry of an input, and the slopes measured there."""

    input: int
    place: int | None  # None for a random direction through the whole input
    claimed: Any
    slopes: Slopes

    @property
    def true(self) -> Any:
        ahead, behind, _ = self.slopes
        return ahead if ahead == ahead else behind


@dataclass
class Findings:
    """The outcome of one order of a gradient check."""

    problem: Problem
    seeds: list[Array]
    gradients: list[Array]  # as floats compute them
    wrong: list[Finding] = field(default_factory=list)
    kinks: list[Finding] = field(default_factory=list)
    checked: dict[int, set[int]] = field(default_factory=dict)  # the entries of each input
    directions: set[int] = field(default_factory=set)  # inputs checked along a random direction
    referee: Referee | None = None
    claims: list[Array] = field(default_factory=list)  # the gradients in exact arithmetic
    why_not_exact: str = ""

    def enter(self, outcome: Outcome, finding: Finding) -> None:
        if outcome in ("wrong", "kink"):
            (self.wrong if outcome == "wrong" else self.kinks).append(finding)
        if outcome != "unknown" and finding.place is None:
            self.directions.add(finding.input)
        elif outcome != "unknown" and finding.place is not None:
            self.checked.setdefault(finding.input, set()).add(finding.place)


@quiet
def examine(problem: Problem) -> Findings:
    """Check the gradient of a problem, in exact arithmetic as far as that is possible."""
    seeds = problem.seeds(-0.625)  # neither 1 nor positive, so a rule that drops it shows
    try:
        found = _start(problem, _without_infinities(problem, seeds, exactly=True))
        _examine_exactly(found)
    except Unavailable as error:
        found = _start(problem, _without_infinities(problem, seeds, exactly=False))
        found.why_not_exact = str(error)
    referee = found.referee
    if not found.wrong and (referee is None or referee.sampled or referee.rule_in_floats):
        _examine_in_floats(found)
    return found


def _start(problem: Problem, seeds: list[Array]) -> Findings:
    return Findings(problem, seeds, [peek(g) for g in problem.floats.gradients(seeds)])


def _without_infinities(problem: Problem, seeds: list[Array], exactly: bool) -> list[Array]:
    """An output that is not finite, such as the log-probability of a masked class, has no slope."""
    counted = [np.isfinite(y) for y in problem.floats.values]
    if exactly and problem.work <= WHOLE and not all(mask.all() for mask in counted):
        values = Whole(problem, seeds).settled()  # it may have been a mere overflow
        counted = [finite(y).reshape(w.shape) for w, y in zip(seeds, values, strict=False)]
    return [np.asarray(seed * mask) for seed, mask in zip(seeds, counted, strict=True)]


def _candidates(found: Findings) -> list[Array]:
    """For each input: its extreme entries, those of its gradient, and then random ones."""
    lists = []
    for x, g in zip(found.problem.inputs, found.gradients, strict=True):
        z = np.where(np.isfinite(x.array), x.array, 0)
        lists.append(suspects(z, -z, abs(g), -np.where(g == 0, math.inf, abs(g))))
    return lists


def _examine_exactly(found: Findings) -> None:
    outputs = [np.arange(0)] * len(found.seeds)
    (referee,) = referees([found.problem], found.seeds, lambda: outputs + _candidates(found))
    found.referee = referee
    found.claims = _Search(found, referee, {}).run()
    if found.kinks and not found.wrong:
        # No one slope is right at a kink, so step off it, to each side, and judge the rules there.
        kinks, inputs = list(found.kinks), found.problem.inputs
        for side in (1, -1):
            rng, origin = np.random.default_rng(1), {}
            for k in {kink.input for kink in kinks}:
                for place in referee.places[len(outputs) + k].tolist():
                    if math.isfinite(x := float(inputs[k].array.flat[place])):
                        size = rng.uniform(1, 2) * 2.0**-24 * (abs(x) or 1)
                        origin[k, place] = now.mp.mpf(side * _inwards(x) * size)
            try:
                _Search(found, referee, origin).run()
            except Unavailable:  # the function is not defined on this side
                continue
        found.kinks = kinks


def _inwards(x: float) -> int:
    """The way to step so that a probability stays in [0, 1], and a root stays real."""
    return 1 if x < 0.5 else -1


class _Search:
    """Tests many entries with one difference, and halves a group that fails until one is left.

    The step along each entry is inversely proportional to its gradient, so that a wrong 1e-300
    disturbs the difference as much as a wrong 1 does.
    """

    def __init__(self, found: Findings, referee: Referee, origin: Nudge) -> None:
        self.found, self.referee, self.origin = found, referee, origin
        self.first = len(found.seeds)
        self.claims = referee.settled(origin)[self.first :]
        # A rule or a sum that ran in float64 cannot be right to more than float64's digits.
        self.bits = 40 if referee.rule_in_floats else AGREE
        self.shaken_claims: dict[int, list[Array]] = {}
        mp = now.mp
        self.floor = mp.ldexp(1, -FLOOR)
        sizes = [self._size(c) for claims in self.claims for c in claims]
        depth = max((max(-mp.mag(size), 0) for size in sizes), default=0)
        self.differences = ExactDifferences(referee, depth, origin)

    def _size(self, claim: Any) -> Any:
        return max(abs(claim), self.floor) if now.mp.isfinite(claim) else now.mp.one

    def run(self) -> list[Array]:
        for k, claims in enumerate(self.claims):
            x, places = self.found.problem.inputs[k].array, self.referee.places[self.first + k]
            usable = np.isfinite(x.flat[places])
            ordinary = finite(claims)
            groups = [[i] for i in np.flatnonzero(usable & ~ordinary)[:ENOUGH].tolist()]
            groups.append(np.flatnonzero(usable & ordinary).tolist())
            self.singled_out = 0
            wrong, probes = len(self.found.wrong), 0
            most = int(np.clip(200_000 / min(self.found.problem.work, WHOLE), 12, 60))
            # However long it takes, a group that fails is followed down to one entry.
            while groups and (probes < most or not self.singled_out):
                if len(self.found.wrong) - wrong >= ENOUGH:
                    break
                if group := groups.pop():
                    groups += self._probe(k, group)
                    probes += 1
        return self.claims

    def _probe(self, k: int, group: list[int]) -> list[list[int]]:
        """Judge these entries of input k together. Returns the groups that are left to judge."""
        places = self.referee.places[self.first + k][group].tolist()
        x, claims = self.found.problem.inputs[k].array, self.claims[k][group]
        sizes = [self._size(c) for c in claims]
        unit = min(sizes)
        shares = np.random.default_rng(len(group)).uniform(0.5, 1, len(group)).tolist()
        weights = [
            _inwards(x.flat[place]) * (share * unit / size if len(group) > 1 else 1)
            for place, share, size in zip(places, shares, sizes, strict=True)
        ]
        direction = {(k, place): weight for place, weight in zip(places, weights, strict=True)}
        claimed = now.mp.fdot(weights, claims)
        slopes = self.differences.along(direction)

        def miss(jitter: int) -> Array:
            if jitter not in self.shaken_claims:
                self.shaken_claims[jitter] = self.referee.shaken(jitter, self.origin)[self.first :]
            moved = Finding(k, None, 0, self.differences.along(direction, jitter)).true
            return np.array([now.mp.fdot(weights, self.shaken_claims[jitter][k][group]) - moved])

        slack = now.mp.ldexp(unit, -self.bits) * len(group)
        slack += self.floor if len(group) == 1 else 0
        outcome = _judge(claimed, slopes, slack)
        error = claimed - Finding(k, None, 0, slopes).true
        if outcome == "wrong" and now.mp.isfinite(error):
            for (reach,) in shaken(miss, np.array([error])):
                if not reach < abs(error) < 1e5 * reach:  # explained, or hopeless
                    outcome = "right" if abs(error) <= reach else "wrong"
                    break
        if outcome == "right" and len(group) > 1:
            self.found.checked.setdefault(k, set()).update(places)
        elif len(group) == 1:
            sign = weights[0]
            sides = [sign * slope for slope in slopes[:2]][::sign]
            finding = Finding(k, places[0], claims[0], Slopes(*sides))
            if outcome == "wrong" and self.referee.rule_in_floats and _underflow(finding):
                outcome = "unknown"
            self.found.enter(outcome, finding)
            self.singled_out += outcome != "right"
        elif outcome != "unknown" or self.found.problem.floats.reached[k]:
            return [group[len(group) // 2 :], group[: len(group) // 2]]
        return []


def _underflow(finding: Finding) -> bool:
    """Whether a rule that ran in float64 is off by no more than its own rounding."""
    return bool(abs(finding.claimed - finding.true) < 1e-15 and finding.claimed * finding.true >= 0)


def _judge(claimed: Number, slopes: Slopes, slack: Number) -> Outcome:
    sides = [slope for slope in slopes[:2] if slope == slope]
    if not sides:
        return "unknown"
    steep = any(abs(slope) == math.inf for slope in sides)
    if not abs(claimed) < math.inf:  # sqrt at 0 has no finite slope, and its rule says so
        return "kink" if steep or slopes.doubt > 1e-3 * abs(sides[0]) else "wrong"
    if steep or abs(sides[0] - sides[-1]) > 2 * slack + 1e-18 * abs(sides[0]):
        return "kink"
    return "right" if abs(claimed - sides[0]) <= slack else "wrong"


def _examine_in_floats(found: Findings) -> None:
    """Single entries unless some were checked exactly, then one direction through each input."""
    problem = found.problem
    differences = FloatDifferences(problem, found.seeds)
    gradients = [peek(g) for g in Trial(problem, differences.data).gradients(found.seeds)]
    cost = (problem.work + 300 * len(problem.floats.nodes)) * len(problem.inputs)

    for k, places in enumerate(_candidates(found)):
        x, g = differences.data[k], gradients[k]
        count = 0 if k in found.checked else int(np.clip(2e6 / cost, 2, 64))
        usable = np.isfinite(x)
        scale = np.where(usable, np.maximum(abs(x), 1), 0)
        for place in places[:count].tolist():
            if usable.flat[place] and sum(f.input == k for f in found.wrong) < ENOUGH:
                direction = np.zeros(x.shape)
                direction.flat[place] = step = scale.flat[place]
                small = -math.log(min(abs(x.flat[place]) or 1, 1), 4)  # log(1e-9) needs more rungs
                slopes = differences.along(k, direction, 10 + int(min(small, 30)))
                slopes = Slopes(*(s / step for s in slopes))
                finding = Finding(k, place, g.flat[place], slopes)
                found.enter(_judge_roughly(finding, differences.eps), finding)
        if x.size > max(count, len(found.checked.get(k, ()))) and not found.wrong:
            size = np.where(usable & np.isfinite(g), np.where(x == 0, 1e-3, abs(x)), 0)
            direction = size * np.random.default_rng(k).uniform(-1, 1, x.shape)
            terms = np.where(size == 0, 0, g) * direction
            ahead, behind, doubt = differences.along(k, direction * 2.0**-6)
            doubt = doubt * 64 + differences.eps * 64 * abs(terms).sum()
            finding = Finding(k, None, terms.sum(), Slopes(ahead * 64, behind * 64, doubt))
            found.enter(_judge_roughly(finding, differences.eps), finding)


def _judge_roughly(finding: Finding, eps: float) -> Outcome:
    claimed, true, doubt = finding.claimed, finding.true, finding.slopes.doubt
    outcome = _judge(claimed, finding.slopes, 16 * doubt + max(4096 * eps, 1e-7) * abs(true))
    clear = doubt < 1e-3 * abs(true)
    if outcome == "wrong" and abs(claimed - true) < 4096 * eps:
        # Rounding inside a rule could be this large, and could leave 0.
        return "wrong" if clear and claimed and abs(claimed / true - 1) > 0.1 else "unknown"
    if outcome == "right" and not clear and (claimed or true):
        return "unknown"
    return outcome


def float_loss(found: Findings) -> tuple[int, int, Any] | None:
    """An entry (input, place, exact gradient) at which floats lose half of a gradient's digits."""
    if found.referee is None:
        return None
    places: Sequence[Array] = found.referee.places[len(found.seeds) :]
    for k, (g, claims) in enumerate(zip(found.gradients, found.claims, strict=True)):
        info = np.finfo(g.dtype)
        kept = same(g.flat[places[k]].astype(object), claims, float(info.tiny), info.nmant // 2)
        kept |= np.array([not 0 < abs(c) < float(info.max) for c in flushed(claims)], bool)
        if not kept.all():
            i = int(np.argmin(kept))
            return k, int(places[k][i]), claims[i]
    return None
