"""The course of a gradient check: exact arithmetic if it can be had, and floats for the rest."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..operands import peek, quiet
from .differences import examine_exactly
from .directions import examine_in_floats
from .findings import Findings
from .ladder import Ladder
from .precision import Unavailable, finite, now
from .problem import Problem, is_small
from .referee import Referee

REPEATS = 4  # a forward function that takes one kind of step this often may be iterating


@quiet
def examine(problem: Problem) -> Findings:
    """Check the gradient of a problem."""
    absent = problem.without_gradients()
    problem = replace(problem, skipped=problem.skipped | absent.keys(), half=None)
    if is_small(problem.work * 10):
        return _examine(problem, absent, exactly=True)
    # Following a fault down to its entry is slow in exact arithmetic, and floats see most faults.
    found = _examine(problem, absent, exactly=False)
    if not is_small(problem.work):
        found.why_not_exact = "it is too large for exact arithmetic"
    elif not any(math.isfinite(f.claimed) for wrong in found.wrong.values() for f in wrong):
        return _examine(problem, absent, exactly=True)
    return found


def _examine(problem: Problem, absent: dict[int, str], exactly: bool) -> Findings:
    now.rounded = False
    try:
        found = _start(problem, absent, exactly)
        if exactly:
            examine_exactly(found)
    except Unavailable as error:
        found = _start(problem, absent, exactly=False)
        found.why_not_exact = str(error)

    # A solver or a series stops short of its limit, and its rule is that of the limit. Bisection
    # even has the slope 0 in exact arithmetic. In both cases longer steps have the last word.
    unfolded = reference_for(problem)
    iterates = unfolded is not None and _repeats(unfolded, problem) >= REPEATS
    ladder = None
    for k in found.asked:
        exact = found.wrong.get(k, [])
        near = iterates and all(f.miss < 1e-4 for f in exact)
        if k in found.right or not (near or all(f.true == 0 for f in exact)):
            continue
        ladder = ladder or Ladder(problem.widened, found.seeds)
        found.wrong.pop(k, None)
        examine_in_floats(found, ladder, k, None if exact else unfolded)
        wrong = found.wrong.pop(k, []) or exact
        if iterates and wrong and all(f.miss < 1e-4 for f in wrong):
            found.near_miss = max(found.near_miss, miss := max(f.miss for f in wrong))
            if miss < 1e-7:
                found.right[k] = "float64"
        elif wrong and k not in found.right:
            found.wrong[k] = exact or wrong
    return found


def reference_for(problem: Problem) -> Problem | None:
    """The problem with its custom ops unfolded, if any can be: the chain rule needs no rules."""
    if problem.order or not any(n.op and n.op.kind == "custom" for n in problem.floats.nodes):
        return None
    unfolded = replace(problem.widened, unfolded=True)
    with suppress(Exception):
        pairs = zip(unfolded.floats.values, problem.widened.floats.values, strict=True)
        if all(np.allclose(a, b, equal_nan=True) for a, b in pairs):
            return unfolded
    return None


def _repeats(unfolded: Problem, problem: Problem) -> float:
    """How often a call of a custom op takes its commonest kind of step."""
    inside, outside = (Counter(node.op for node in p.floats.nodes) for p in (unfolded, problem))
    return max((inside - outside).values(), default=0) / max((outside - inside).total(), 1)


def _start(problem: Problem, absent: dict[int, str], exactly: bool) -> Findings:
    """An output that is not finite, such as the log-probability of a masked class, has no slope."""
    seeds = problem.seeds(-0.625)  # neither 1 nor positive, so a rule that drops it shows
    counted = [np.isfinite(y) for y in (problem if exactly else problem.widened).floats.values]
    if exactly and not all(mask.all() for mask in counted):
        values = Referee(problem, seeds).settled()  # it may have been a mere overflow
        counted = [finite(y).reshape(w.shape) for w, y in zip(seeds, values, strict=False)]
    seeds = [np.asarray(seed * mask) for seed, mask in zip(seeds, counted, strict=True)]
    return Findings(problem, seeds, [peek(g) for g in problem.floats.gradients(seeds)], absent)
