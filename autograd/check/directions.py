"""Where to measure slopes in floats, when there are too many entries to try each."""

import math

import numpy as np

from ..operands import Array, Number, peek
from .findings import ENOUGH, Finding, Findings, Outcome, Slopes, inwards, is_mirror
from .ladder import Ladder, typical_size
from .problem import Problem


def examine_in_floats(found: Findings, ladder: Ladder, k: int, reference: Problem | None) -> None:
    """All the entries of input k at once, and then the most suspect ones singly."""
    x, g = ladder.data[k], ladder.gradients[k]
    if not np.isfinite(x).any():
        found.right[k] = "float64"
        return
    outcome, culprit, slopes = _all_at_once(ladder, k)
    if outcome == "kink" and (entry := _entry(ladder, k, culprit))[0] == "kink":
        found.enter(*entry)
    suspects = [culprit] * (outcome == "wrong") + np.flatnonzero(~np.isfinite(g))[:2].tolist()
    level = abs(slopes.ahead) <= 8 * slopes.doubt
    sharp = outcome == "right" and slopes.doubt <= 1e-6 * abs(slopes.ahead)
    # Where the function is coarse, one entry may sit on a single stair and tell nothing.
    if suspects or level or sharp or outcome == "kink":
        expected = None if reference is None else peek(reference.floats.gradients(found.seeds)[k])
        _single_out(found, ladder, k, suspects, expected)

    # At a kink no one slope is right, and where the slope is 0 any rule may be. Step aside.
    if k not in found.wrong and (outcome == "kink" or (outcome == "unknown" and level) or suspects):
        shift = np.random.default_rng(1).uniform(1, 2, x.shape) * np.where(x == 0, 1, abs(x))
        aside = (x + np.nan_to_num(shift, posinf=0) * 2.0**-12 * inwards(x)).astype(x.dtype)
        moved = ladder.problem.at([aside if i == k else y for i, y in enumerate(ladder.data)])
        try:
            beside = Ladder(moved, found.seeds)
        except ValueError:  # outside the function's domain
            return
        again, culprit, _ = _all_at_once(beside, k)
        if again == "wrong":
            _single_out(found, beside, k, [culprit], None)
        sound = np.isfinite(beside.gradients[k][np.isfinite(x)]).all()
        outcome = again if sound and outcome != "wrong" else "unknown"
    if outcome == "right" and k not in found.wrong:
        found.right[k] = "float64"


def _all_at_once(ladder: Ladder, k: int) -> tuple[Outcome, int, Slopes]:
    """Judge two random directions, and follow one that fails down to an entry.

    In one all entries move alike. In the other each moves by its own size, which suits log(1e-9),
    and uphill, so that an error of scale cannot cancel.
    """
    x, rng = ladder.data[k].astype(float), np.random.default_rng(k)
    usable = np.isfinite(x) & np.isfinite(ladder.gradients[k])
    sizes = np.where(usable, abs(x), 0)
    typical, outcomes = typical_size(x), []
    uphill = np.sign(np.nan_to_num(ladder.gradients[k]))
    alike, own = usable * max(typical, 1.0), np.where(usable & (x == 0), typical, sizes)
    for size, way in ((alike, 0), (own, uphill)):
        signs = np.where(way == 0, rng.choice([-1, 1], x.shape), way)
        signs = np.where((x == 0) | (x == 1), inwards(x), signs)
        direction = size * signs * rng.uniform(0.5, 1, x.shape)
        outcome, slopes = ladder.judge(k, direction)
        if outcome in ("wrong", "kink"):
            return outcome, _worst_entry(ladder, k, direction), slopes
        outcomes.append(outcome)
    return "right" if "right" in outcomes and usable.any() else "unknown", 0, slopes


def _worst_entry(ladder: Ladder, k: int, direction: Array) -> int:
    """Halve a direction again and again, keeping the half along which the rules miss more."""
    places, step = np.flatnonzero(direction), ladder.step

    def miss(half: Array) -> Number:
        move = np.zeros(direction.shape)
        move.flat[half] = direction.flat[half]
        return abs(ladder.slope(k, move, step) - ladder.gradients[k].flat[half] @ move.flat[half])

    while len(places) > 1:
        places = max(np.array_split(places, 2), key=miss)
    return int(places[0])


def _entry(ladder: Ladder, k: int, place: int) -> tuple[Outcome, Finding]:
    x = float(ladder.data[k].flat[place])
    direction, size = np.zeros(ladder.data[k].shape), max(abs(x), 1)
    direction.flat[place] = size
    outcome, slopes = ladder.judge(k, direction)
    claimed = ladder.gradients[k].flat[place]
    return outcome, Finding(k, place, claimed, Slopes(*(s / size for s in slopes)))


def _single_out(
    found: Findings, ladder: Ladder, k: int, suspects: list[int], expected: Array | None
) -> None:
    """Judge these entries, the extreme ones, and those that differ from the `expected` gradient."""
    x, g = ladder.data[k].ravel(), ladder.gradients[k].ravel()
    z, mirrored = np.where(np.isfinite(x), x, 0), np.zeros(g.shape, bool)
    places: list[Number] = [
        *suspects,
        *map(np.argmax, (z, -z, abs(g), -np.where(g == 0, math.inf, abs(g)))),
    ]
    others = np.random.default_rng(0).choice(x.size, min(x.size, 4 * ENOUGH), replace=False)
    if expected is not None:
        expected = expected.ravel()
        gaps, mirrored = np.nan_to_num(abs(g - expected)), is_mirror(g, expected)
        differing = np.flatnonzero(gaps > 1e-7 * abs(expected))
        others = differing[np.argsort(-gaps[differing])][: 4 * ENOUGH]
        places += [*others[:1], *np.flatnonzero(mirrored)[:1]]
    judged = set()
    for i, place in enumerate(map(int, [*places, *others])):
        wrong = len(found.wrong.get(k, ()))
        if wrong >= ENOUGH or (i >= len(places) and not wrong):
            return  # the others only help to tell what a fault looks like
        if place not in judged and math.isfinite(x[place]):
            judged.add(place)
            outcome, finding = _entry(ladder, k, place)
            # A slope that is too small to measure may still be known from the reference.
            steady = outcome == "unknown" and ladder.wobble[k].flat[place] < 1e-6 * abs(g[place])
            if steady and expected is not None and mirrored[place]:
                outcome, finding = "wrong", finding._replace(slopes=Slopes(*[expected[place]] * 2))
            found.enter(outcome if outcome != "kink" or not found.kinks else "unknown", finding)
