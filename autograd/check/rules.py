"""`gradcheck`: are the gradient rules right, and if not, what is the slip?"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .arguments import name_of
from .examination import examine
from .faults import looks_like
from .findings import Finding, Findings, Slopes
from .precision import flushed, same
from .problem import Problem, require_repeatable
from .progress import progress
from .report import Report, Table, apart, entry, listed, number
from .slips import Slip

ORDINALS = ("gradient", "second derivative", "third derivative")


class GradientCheck(Report):
    """What `gradcheck` found.

    ok       whether every input's gradient was checked, and is right
    checked  false if there is no verdict, either way
    faults   the kind of slip, for the position of each argument whose gradient is wrong
    fault    the first of those, or None; and `looks`, the same in words
    kink     whether the function has a kink at this point
    method   "exact" or "float64": the arithmetic of the differences
    """

    def __init__(
        self, orders: Sequence[Findings], obstacle: str = "", other: Problem | None = None
    ) -> None:
        self._found = found = orders[-1]
        inputs = found.problem.inputs
        self.kink = any(order.kinks for order in orders)
        self.method = "exact" if found.claims else "float64"
        self._slips = slips = {
            k: looks_like(found, k, other) if k in found.wrong else Slip("shape", found.absent[k])
            for k in range(len(inputs))
            if k in found.wrong or found.absent.get(k)
        }
        self.faults: dict[int | str, str] = {}
        for k, slip in slips.items():
            self.faults.setdefault(inputs[k].position, slip.kind)
        self.fault = next(iter(self.faults.values()), None)
        self.looks = next((slip.words for slip in slips.values()), "")
        self.notes = [note for order in orders for note in _notes(order)]

        name = name_of(found.problem.function)
        what = _ordinal(found) + (f" of `{name}`" if name else "")
        obstacle = obstacle or why_unchecked(found)
        self.ok, self.checked = not (slips or obstacle), bool(slips) or not obstacle
        if slips:
            k, *others = slips
            whose = f" for {inputs[k].name}" * (len(inputs) > 1)
            self.verdict = f"The {what} is wrong{whose}{self.looks and ': '}{self.looks}."
            if k in found.wrong:
                worst = _per_unit(found, found.wrong[k][0], self.fault)
                claimed, true = apart(worst.claimed, worst.true)
                self.verdict += (
                    f" {_where(found, worst)} the rules give {claimed}, but the slope is {true}."
                )
            for k in others[:3]:
                words = slips[k].words
                self.verdict += f" It is also wrong for {inputs[k].name}{words and ': '}{words}."
            if self.fault == "upstream" and (unit := _upstream(found, None)):
                self.notes.append(f"The upstream gradient was {number(unit)}.")
        elif obstacle:
            self.verdict = f"The {what} could not be checked: {obstacle}."
        elif self.kink:
            order = next(order for order in orders if order.kinks)
            self.verdict = f"The {what} is right wherever there is one slope. {_kink(order)}"
        else:
            also = ", and so are those of lower order" if len(orders) > 1 else ""
            whose = f" for {_names(found, found.asked)}" if found.problem.skipped else ""
            self.verdict = f"The {what} is right{whose}{also}."

    def _tables(self) -> Sequence[Table]:
        found = self._found
        rows: list[list[str]] = []
        for k, wrong in found.wrong.items():
            x = found.problem.inputs[k]
            for finding in wrong[: max(8 // len(found.wrong), 1)]:
                f = _per_unit(found, finding, self._slips[k].kind)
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
    at = entry(x.name, x.array.shape, finding.place)
    return f"At {at} = {number(x.array.flat[finding.place])}"


def _kink(found: Findings) -> str:
    kink = _per_unit(found, found.kinks[0])
    ahead, behind = (
        "undefined" if s != s else "infinite" if abs(s) == math.inf else number(s, 4)
        for s in kink.slopes[:2]
    )
    part = f" in the {ORDINALS[min(found.problem.order - 1, 2)]}" if found.problem.order else ""
    return (
        f"{_where(found, kink)} there is a kink{part}: the slope is {behind} on the left and "
        f"{ahead} on the right, and the rules give {number(kink.claimed, 4)}."
    )


def _names(found: Findings, inputs: Any) -> str:
    return listed([found.problem.inputs[k].name for k in sorted(inputs)])


def why_unchecked(found: Findings) -> str:
    if not any(x.array.size for x in found.problem.inputs):
        return ""
    if not any(seed.any() for seed in found.seeds) and any(seed.size for seed in found.seeds):
        return "the function's value is not finite here"
    if not any(found.problem.floats.reached[k] for k in found.asked):
        return "no gradient leads from the result back to the arguments"
    if found.open and found.near_miss:
        return (
            f"the rules are within {found.near_miss:.0e} of the slope, but no closer. If the "
            "forward pass iterates, let it run for longer"
        )
    if found.open:
        return f"the slope for {_names(found, found.open)} is lost in the function's rounding"
    return ""


def _notes(found: Findings) -> list[str]:
    inputs, notes = found.problem.inputs, []
    if not found.wrong and not found.open and why_unchecked(found):
        return []  # it is right only in that there is nothing to be wrong
    if exact := [k for k, how in found.right.items() if how == "exact"]:
        total = sum(inputs[k].array.size for k in exact)
        notes.append(
            f"The {_ordinal(found)} for {_names(found, exact)} is right in every entry "
            f"({total:,}), by differences of the forward pass in exact arithmetic."
        )
    if rough := found.right.keys() - exact:
        because = f", because {found.why_not_exact}" if found.why_not_exact else ""
        notes.append(
            f"The {_ordinal(found)} for {_names(found, rough)} is right along random directions "
            f"through all the entries, by differences in floats{because}."
        )
    if found.near_miss and not found.open:
        notes.append(f"The rules miss by {found.near_miss:.0e}, as if the forward pass iterated.")
    if declined := [k for k, trouble in found.absent.items() if not trouble]:
        notes.append(f"Not checked, as its rule is None: {_names(found, declined)}.")
    quoted = [*(f for wrong in found.wrong.values() for f in wrong), *found.kinks]
    if quoted and _upstream(found, quoted[0].place) is None:
        notes.append("Slopes are of an unevenly weighted sum, so every output counts.")
    ops = dict.fromkeys(node.op for node in found.problem.floats.nodes)
    own = [f"`{op.name}`" for op in ops if op is not None and op.kind == "custom"]
    if found.wrong and own and sum(op is not None for op in ops) > 1:
        notes.append(f"Custom ops in this graph: {', '.join(own)}.")
    return notes + ([] if found.wrong or found.problem.order else _lost_digits(found))


def _lost_digits(found: Findings) -> list[str]:
    """A note, if floats lose half the digits of a gradient that is right in exact arithmetic."""
    for x, g, claims in zip(found.problem.inputs, found.gradients, found.claims, strict=False):
        info = np.finfo(g.dtype)
        kept = same(g.ravel().astype(object), claims, float(info.tiny), info.nmant // 2)
        kept |= np.array([not 0 < abs(c) < float(info.max) for c in flushed(claims)], bool)
        if not kept.all():
            place = int(np.argmin(kept))
            unit = _upstream(found, place) or 1.0
            computed, true = apart(g.flat[place] / unit, claims[place] / unit)
            return [
                f"The rules are right, but in {g.dtype} they give {computed} for {true} at "
                f"{entry(x.name, x.array.shape, place)}: ag.diagnose finds where digits are lost."
            ]
    return []


@progress("gradcheck")
def gradcheck(f: Callable[..., Any], *args: Any, order: int = 1, **kwargs: Any) -> GradientCheck:
    """Check the gradients of `f(*args, **kwargs)`, and its higher derivatives up to `order`.

    The rules are held against differences of the forward pass, in exact arithmetic if that can be
    had, and there is no tolerance to tune. Floats in `args` are differentiated, and so are the
    parameters of an `f` that is a module. The report is true if all was checked and is right.
    Otherwise it names the slip for each argument, or says why it could not tell.
    """
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"gradcheck: order must be a whole number from 1 up, got {order!r}")
    problem = Problem.of(f, args, kwargs, "gradcheck", own=True)
    require_repeatable(problem, "gradcheck")
    orders = [examine(problem)]
    while len(orders) < order:
        last = orders[-1]
        if last.wrong or any(last.absent.values()) or why_unchecked(last):
            break
        try:
            orders.append(examine(last.problem.derivative(last.seeds)))
        except (TypeError, AttributeError) as error:
            return GradientCheck(
                orders, f"a rule cannot be differentiated again, as it cannot take nodes ({error})"
            )
    return GradientCheck(orders)
