"""`gradcheck`: are the gradient rules right, and if not, what does the fault look like?"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..operands import peek, quiet
from .arguments import name_of
from .differences import FloatDifferences, Slopes
from .findings import Finding, Findings, examine, float_loss
from .problem import Problem, require_repeatable
from .report import Report, Table, apart, entry, number

ORDINALS = ("gradient", "second derivative", "third derivative")


class GradientCheck(Report):
    """What `gradcheck` found.

    ok       whether every entry that could be judged is right, and there was one
    fault    what a wrong gradient looks like: "sign", "factor", "zero", "upstream", "transposed",
             "not finite" or "other"; None if it is right
    looks    the same, in words
    kink     whether the function has a kink at this point
    method   "exact", "sampled" (exact, on some entries) or "float64"
    """

    def __init__(self, orders: Sequence[Findings], obstacle: str = "") -> None:
        self._found = found = orders[-1]
        self.kink = any(order.kinks for order in orders)
        self.method = (
            "float64" if found.referee is None else "sampled" if found.referee.sampled else "exact"
        )
        self.fault: str | None = None
        self.looks = ""
        self.notes = [note for order in orders for note in _notes(order)]
        name = name_of(found.problem.function)
        what = _ordinal(found) + (f" of `{name}`" if name else "")
        unchecked = _why_unchecked(orders[0])
        self.ok = not (found.wrong or obstacle or unchecked)
        if found.wrong:
            self.fault, self.looks = _looks_like(found)
            worst = _per_unit(found, found.wrong[0], self.fault)
            claimed, true = apart(worst.claimed, worst.true)
            if self.fault == "upstream" and (unit := _upstream(found, None)):
                self.notes.append(f"The upstream gradient was {number(unit)}.")
            self.verdict = (
                f"the {what} is wrong{self.looks and ': '}{self.looks}. "
                f"{_where(found, worst)} the rules give {claimed}, but the slope is {true}."
            )
        elif obstacle or unchecked:
            self.verdict = obstacle or f"nothing could be checked: {unchecked}."
        elif self.kink:
            order = next(order for order in orders if order.kinks)
            self.verdict = f"{_kink(order)} The rules are right wherever there is one slope."
        else:
            also = ", and so are those of lower order" if len(orders) > 1 else ""
            self.verdict = f"the {what} is right{also}."

    def _tables(self) -> Sequence[Table]:
        found = self._found
        rows: list[list[str]] = []
        for f in (_per_unit(found, wrong, self.fault) for wrong in found.wrong):
            if f.place is not None and len(rows) < 8:
                x = found.problem.inputs[f.input]
                ratio = number(f.claimed / f.true, 9) if f.true else ""
                at = entry(x.name, x.array.shape, f.place), number(x.array.flat[f.place])
                rows.append([*at, number(f.claimed, 9), number(f.true, 9), ratio])
        return [[["entry", "at", "rules", "differences", "ratio"], *rows]] if rows else []


def _ordinal(found: Findings) -> str:
    order = found.problem.order
    return ORDINALS[order] if order < len(ORDINALS) else f"derivative of order {order + 1}"


def _upstream(found: Findings, place: int | None) -> float | None:
    """The one upstream gradient that an entry's gradient is a multiple of, if there is one."""
    seeds = np.concatenate([seed.ravel() for seed in found.seeds])
    if seeds.size == 1:
        return float(seeds[0])
    return float(seeds[place]) if place is not None and found.problem.entrywise else None


def _per_unit(found: Findings, finding: Finding, fault: str | None = None) -> Finding:
    """A finding in terms of the plain derivative, where there is one, as people expect it."""
    unit = (fault != "upstream" and _upstream(found, finding.place)) or 1.0
    slopes = Slopes(*(slope / unit for slope in finding.slopes))
    return finding._replace(claimed=finding.claimed / unit, slopes=slopes)


def _where(found: Findings, finding: Finding) -> str:
    x = found.problem.inputs[finding.input]
    if finding.place is None:
        return f"Along a random direction in {x.name}"
    return (
        f"At {entry(x.name, x.array.shape, finding.place)} = {number(x.array.flat[finding.place])}"
    )


def _kink(found: Findings) -> str:
    kink = _per_unit(found, found.kinks[0])
    ahead, behind = (
        "undefined" if s != s else "infinite" if abs(s) == math.inf else number(s, 4)
        for s in kink.slopes[:2]
    )
    part = f" in the {ORDINALS[min(found.problem.order - 1, 2)]}" if found.problem.order else ""
    return (
        f"a kink{part}. {_where(found, kink)} the slope is {behind} on the left and {ahead} on the "
        f"right, and the rules give {number(kink.claimed, 4)}."
    )


def _why_unchecked(found: Findings) -> str:
    if not any(x.array.size for x in found.problem.inputs):
        return ""
    if not any(seed.any() for seed in found.seeds) and any(seed.size for seed in found.seeds):
        return "the function's value is not finite here"
    if not any(found.problem.floats.reached):
        return "no graph leads from the arguments to the result"
    if not found.checked and not found.directions:
        return "the slopes here cannot be measured"
    return ""


def _notes(found: Findings) -> list[str]:
    inputs, referee = found.problem.inputs, found.referee
    total = sum(x.array.size for x in inputs)
    count = sum(map(len, found.checked.values()))
    entries = f"{count:,} of {total:,} entries" if count < total else f"every entry ({total:,})"
    if referee is None:
        how = f"{entries}, against float64 differences, because {found.why_not_exact}"
    else:
        how = f"{entries}, against differences of the forward pass in exact arithmetic"
        how += " (the extreme ones first, then random ones)" if referee.sampled else ""
        how += "; a custom rule could only run in float64" if referee.rule_in_floats else ""
    if found.directions:
        names = ", ".join(inputs[k].name for k in sorted(found.directions))
        how += f"; and all of {names} along a random direction, by float64 differences"
    notes = [f"Checked the {_ordinal(found)}: {how}."]
    if (quoted := found.wrong + found.kinks) and _upstream(found, quoted[0].place) is None:
        notes.append("Slopes are of an unevenly weighted sum, so every output counts.")
    ops = dict.fromkeys(node.op for node in found.problem.floats.nodes)
    own = [f"`{op.name}`" for op in ops if op is not None and op.kind == "custom"]
    if found.wrong and own and sum(op is not None for op in ops) > 1:
        notes.append(f"Custom ops in this graph: {', '.join(own)}.")
    if not found.wrong and not found.problem.order and (loss := float_loss(found)):
        k, place, exact = loss
        x, g = inputs[k], found.gradients[k]
        unit = _upstream(found, place) or 1.0
        computed, true = apart(g.flat[place] / unit, exact / unit)
        notes.append(
            f"The rules are right, but in {g.dtype} they give {computed} for {true} at "
            f"{entry(x.name, x.array.shape, place)}: ag.diagnose finds where digits are lost."
        )
    return notes


def _of_first_input(found: Findings) -> list[Finding]:
    return [f for f in found.wrong if f.input == found.wrong[0].input]


@quiet
def _looks_like(found: Findings) -> tuple[str, str]:
    """The kind of fault, and a clause that describes it."""
    wrong = _of_first_input(found)
    k = wrong[0].input
    x, g = found.problem.inputs[k].array, found.gradients[k]
    if not all(abs(f.claimed) < math.inf for f in wrong):
        return "not finite", "it is not finite, though the slope is"
    if all(f.claimed == 0 for f in wrong):
        return "zero", "it is zero, as if a rule returned 0 or the graph were cut"

    # A right rule is linear in the upstream gradient. Doubling is exact, even in floats.
    other = peek(found.problem.floats.gradients([-2 * seed for seed in found.seeds])[k])
    if g.any() and np.array_equal(other, g):
        return "upstream", "the upstream gradient `g` is ignored"
    if not _close(other, -2 * g):
        return "upstream", "it is not proportional to the upstream gradient `g`"

    ratios = [float(f.claimed / f.true) if f.true else math.inf for f in wrong]
    rough = max(float(f.slopes.doubt / abs(f.true)) if f.true else 0 for f in wrong)
    tolerance = 1e-9 + 16 * rough
    if all(abs(ratio + 1) < tolerance for ratio in ratios):
        return "sign", "the sign is flipped"
    if not _close(ratios, [1] * len(ratios)) and _transposed(found, wrong):
        return "transposed", "it looks transposed"
    if max(ratios) - min(ratios) < tolerance * abs(ratios[0]):
        return _factor(ratios[0], len(wrong) > 1, x.shape, tolerance)
    return "other", ""


def _close(a: Any, b: Any) -> bool:
    a, b = np.nan_to_num(np.asarray(a, float)), np.nan_to_num(np.asarray(b, float))
    return bool(np.abs(a - b).max() <= 1e-4 * np.abs(b).max() + 1e-30)


def _transposed(found: Findings, wrong: Sequence[Finding]) -> bool:
    k = wrong[0].input
    g, places = found.gradients[k], [f.place for f in wrong if f.place is not None]
    if g.size < 2 or np.abs(g).max() < 1e-20:
        return False
    if g.ndim > 1 and places:
        # The right gradient, transposed; or transposed and then reshaped to fit.
        flipped = g.reshape(*g.shape[:-2], g.shape[-1], g.shape[-2]).swapaxes(-1, -2)
        if _close(flipped.flat[places], [float(f.true) for f in wrong]):
            return True
    if len(found.seeds) > 1 or found.seeds[0].size != g.size or not found.seeds[0].all():
        return False
    # J g in place of Jᵀ g: that is how the outputs move when the input moves along g.
    step = 1e-5 * found.seeds[0].reshape(g.shape)
    differences = FloatDifferences(found.problem, found.seeds)
    return _close((differences.change(k, step) - differences.change(k, -step)) / 2e-5, g.ravel())


def _factor(
    ratio: float, repeated: bool, shape: tuple[int, ...], tolerance: float
) -> tuple[str, str]:
    sign = "the sign is flipped and " if ratio < 0 else ""
    size = abs(ratio) if abs(ratio) > 1 else 1 / abs(ratio)
    n = round(size)
    if n > 1 and abs(size - n) < tolerance * n:
        way, slip = ("large", "a missing") if abs(ratio) > 1 else ("small", "an extra")
        hint = f" ({slip} 1/N?)" if n in (*shape, math.prod(shape)) else ""
        return "factor", f"{sign}it is too {way} by a constant factor of {n}{hint}"
    if repeated or abs(ratio - 1) < 1e-3:
        return "factor", f"it is off by a constant factor of {apart(ratio, 1)[0]}"
    return "other", ""


def gradcheck(f: Callable[..., Any], *args: Any, order: int = 1, **kwargs: Any) -> GradientCheck:
    """Check the gradients of `f(*args, **kwargs)`, and its higher derivatives up to `order`.

    The rules run in exact arithmetic and are held against differences of the forward pass, so
    there is no tolerance to tune: a wrong gradient fails however small it is. Floats in `args` are
    differentiated, and so are the parameters of an `f` that is a module. The report is true if all
    is right, and otherwise says what is wrong.
    """
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"gradcheck: order must be a whole number from 1 up, got {order!r}")
    problem = Problem.of(f, args, kwargs, "gradcheck", own=True)
    require_repeatable(problem, "gradcheck")
    orders = [examine(problem)]
    while len(orders) < order and not orders[-1].wrong and not _why_unchecked(orders[0]):
        problem = problem.derivative(orders[-1].seeds)
        try:
            require_repeatable(problem, "gradcheck")
        except (TypeError, AttributeError) as error:
            return GradientCheck(
                orders, f"a rule cannot be differentiated again, as it cannot take nodes: {error}"
            )
        orders.append(examine(problem))
    return GradientCheck(orders)
