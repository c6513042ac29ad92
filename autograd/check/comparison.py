"""`compare`: two forms of a function side by side, with exact arithmetic as the referee."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..node import Node, topological_order
from ..operands import Array, peek, quiet
from ..operands.tree import leaves
from ..ops.shapes import concatenate
from ..view import Picture, draw
from .accuracy import Quantity, quantities
from .arguments import name_of, require_call
from .examination import examine
from .precision import Unavailable, finfo, finite, flushed, now, rounded, same
from .problem import Problem, Trial, is_small, require_repeatable
from .progress import progress
from .referee import Referee
from .report import Report, Table, apart, listed, number
from .rules import GradientCheck
from .wide import SHAKE


class Cost(NamedTuple):
    """What one side takes: ops in its graph, and the time and memory of both passes."""

    nodes: int
    seconds: float
    bytes: int  # the numbers that the graph and its gradients hold


class Comparison(Report):
    """What `compare` found.

    ok          whether the two are the same function with the same gradient, and floats compute
                both to rounding at the problem's scale
    checked     false if there is no verdict, either way
    faults      if one side's gradient is wrong: the kind of slip, for each argument's position
    kink        whether the gradients differ only because no one slope is right here
    names       what the two sides are called
    quantities  the value, and each input's gradient: see `Quantity`
    costs       each side's nodes, seconds and bytes
    method      the referee: "exact" arithmetic, a "wide" float, or none ("float64")
    """

    @quiet
    def __init__(self, problems: Sequence[Problem]) -> None:
        absent = [problem.without_gradients() for problem in problems]
        skipped = frozenset().union(*absent)
        self._given = problems
        self._problems = problems = [
            replace(p, skipped=skipped) if skipped else p for p in problems
        ]
        self.names = _names([problem.function for problem in problems])
        self.quantities: list[Quantity] = []
        self.faults: dict[int | str, str] = {}
        self.method, self.notes, self.kink = "float64", [], False
        self._seeds = [upstream_for(problems, problem) for problem in problems]
        self.costs = [_cost(*pair) for pair in zip(problems, self._seeds, strict=True)]
        first, second = ([y.shape for y in problem.floats.values] for problem in problems)
        if first != second:
            self.ok = False
            self.verdict = (
                f"Different functions: {self.names[0]} gives shape {', '.join(map(str, first))}, "
                f"and {self.names[1]} gives {', '.join(map(str, second))}."
            )
            return
        everything = quantities(problems, self._seeds[0])
        self._opaque: list[int] = []  # the sides that run on floats alone
        self.notes = [self._consult(problems, everything)]
        # Labels that are held as floats have no gradient.
        used = [
            k not in skipped and any(p.floats.reached[k] for p in problems)
            for k in range(len(problems[0].inputs))
        ]
        self.quantities = list(itertools.compress(everything, [True] * len(first) + used))
        self.ok, self.verdict = self._judge(any(any(side.values()) for side in absent))
        if declined := [x.name for k, x in enumerate(problems[0].inputs) if k in skipped]:
            self.notes.append(
                f"Left out, as one side has no gradient to compare: {listed(declined)}."
            )
        if any((seed != 1).any() for seed in self._seeds[0]):
            self.notes.append("Gradients are of an unevenly weighted sum, so every output counts.")

    @property
    def fault(self) -> str | None:
        """The first of `faults`."""
        return next(iter(self.faults.values()), None)

    def _consult(self, problems: Sequence[Problem], everything: Sequence[Quantity]) -> str:
        """Fill in the true results, from each side that can give them, and say how."""
        now.rounded, truths, why = False, [], ""
        exactly = is_small(max(problem.work for problem in problems))
        judges = [Referee(problem, self._seeds[0], exactly) for problem in problems]
        for side, judge in enumerate(judges):
            try:
                truths.append([flushed(x) for x in judge.trusted()])
            except Unavailable as error:
                self._opaque.append(side)
                why = str(error)
        if not truths:
            return f"The two were only held against each other, because {why}."
        if len(truths) == 2:
            _reconcile(judges, truths, everything)
        for q, first, second in zip(everything, truths[0], truths[-1], strict=True):
            q.measure([first, second])
        self.method = "exact" if exactly else "wide"
        bits = max(judge.bits for judge in judges)
        how = f"exact arithmetic ({bits:,} bits)" if exactly else "a wider float"
        whose = f", as {self.names[1 - self._opaque[0]]} runs there, and {why}" if why else ""
        return f"Every entry was checked in {how}{whose}."

    def _judge(self, misshapen: bool) -> tuple[bool, str]:
        values = [q for q in self.quantities if not q.is_gradient]
        gradients = [q for q in self.quantities if q.is_gradient]
        if any(q.undefined() for q in values) or not (gradients or misshapen):
            self.checked = False
            why = "the value is NaN here" if gradients else "no gradient leads to the arguments"
            return False, f"The two could not be compared: {why}."
        for q in values:
            if q.difference is not None:
                return False, f"Different functions: {self._both(q, *q.difference)}."
            # With no truth for one side, this may be another formula or lost digits.
            if self._opaque and (place := q.disagreement()) is not None:
                return False, f"The values differ: {self._both(q, place)}."
        different = "Same function, different gradients."
        if misshapen:
            return False, different + self._blame()
        for q in gradients:
            if difference := q.difference or (self._opaque and self._parting(q)):
                both = self._both(q, *difference)
                return False, f"{different}{self._blame()} {both[0].upper()}{both[1:]}."
        for q in self.quantities:
            for side, name in enumerate(self.names):
                if (place := q.beyond_rounding(side)) is not None:
                    got, true = apart(q.results[side].flat[place], q.truths[side][place])
                    lost = f"in {q.dtype} {name} gives {got} for {true}, at {q.entry(place)}"
                    return False, f"Same function, but {lost}."
            if (place := q.disagreement()) is not None:
                return False, f"The two differ by more than rounding: {self._both(q, place)}."
        alike = "Same function, same gradient."
        alike = "Same value, same gradient, to rounding." if self._opaque else alike
        return True, alike + ("" if self.method == "float64" else f" {self._digits()}")

    def _parting(self, q: Quantity) -> tuple[Any, ...]:
        """Where floats alone show two gradients apart, if a rule or a kink is the reason."""
        place = q.disagreement()
        if place is not None and any(check.kink for check in self._checks):
            return (place,)
        place = q.far_apart() if place is None else place
        return (place,) if place is not None and self._wrong else ()

    def _digits(self) -> str:
        """Who keeps how many digits, in the entry that has fewest. A tie goes to a gradient."""
        worst = [
            min(((*q.digits(side), q) for q in reversed(self.quantities)), key=lambda x: x[0])
            for side in (0, 1)
        ]
        poorer = int(worst[1][0] <= worst[0][0])
        (few, place, q), many = worst[poorer], worst[1 - poorer][0]
        if few == many == finfo(q.dtype).precision:
            return f"Both keep all {few} digits."
        if few == many:
            return f"At worst, at {q.entry(place)}, both keep {_count(few, 'digit')}."
        sentence = (
            f"{self.names[1 - poorer]} keeps {_count(many, 'digit')}, {self.names[poorer]} "
            f"{f'only {few}' if few else 'none'}, at {q.entry(place)}"
        )
        got, true = apart(q.results[poorer].flat[place], q.truths[poorer][place])
        return sentence + (f": it gives {got} for {true}." if not few else ".")

    def _both(self, q: Quantity, place: int, *truths: Any) -> str:
        a, b = apart(*(truths or [result.flat[place] for result in q.results]))
        return f"{q.entry(place)} is {a} for {self.names[0]} and {b} for {self.names[1]}"

    @cached_property
    def _checks(self) -> list[GradientCheck]:
        """Each side held against differences of its own forward pass, with the other as a guide."""
        guides = [replace(problem.widened, unfolded=True) for problem in reversed(self._given)]
        pairs = zip(self._given, guides, strict=True)
        return [GradientCheck([examine(problem)], other=guide) for problem, guide in pairs]

    @property
    def _wrong(self) -> list[int]:
        return [side for side, check in enumerate(self._checks) if check.fault]

    def _blame(self) -> str:
        if not self._wrong:
            self.kink = any(check.kink for check in self._checks)
            return " There is a kink here." * self.kink
        side = self._wrong[0]
        check = self._checks[side]
        self.faults = check.faults
        if len(self._wrong) == 2:
            return " Both are wrong."
        for q in self.quantities:
            q.measure([np.empty(0) if 1 - side in self._opaque else q.truths[1 - side]] * 2)
        return f" {self.names[side]} is the wrong one{check.looks and ': '}{check.looks}."

    def _tables(self) -> Sequence[Table]:
        a, b = self.names
        rows = [
            [
                "worst entry",
                a,
                b,
                "wide" if self.method == "wide" else "exact",
                f"{a} ULP",
                f"{b} ULP",
            ]
        ]
        for q in self.quantities:
            if (place := q.worst) is not None:
                digits = min(int(finfo(q.dtype).precision) + 3, 12)
                agreed = q.difference is None or q.truths[0] is q.truths[1]
                exact = q.exact[place] if agreed and len(q.exact) else None
                rows.append(
                    [
                        q.entry(place),
                        *(number(result.flat[place], digits) for result in q.results),
                        "-" if exact is None else number(exact, digits),
                        *("-" if ulp is None else _ulp(ulp) for ulp in q.ulps),
                    ]
                )
        costs = [["", "nodes", "time", "memory"]]
        for name, cost in zip(self.names, self.costs, strict=True):
            costs.append([name, f"{cost.nodes:,}", _time(cost.seconds), _memory(cost.bytes)])
        return [rows, costs] if len(rows) > 1 else [costs]

    def draw(self, **options: Any) -> Picture:
        """Both graphs side by side, with their values and gradients. Options go to `ag.draw`."""
        roots = []
        for problem, seeds in zip(self._problems, self._seeds, strict=True):
            call = Trial(problem, [x.array for x in problem.inputs])
            call.gradients(seeds)
            for node, gradient in call.found.items():
                node.grad = gradient
            outputs = call.outputs  # several are joined, since a picture has one root
            roots.append(concatenate(outputs, axis=None) if len(outputs) > 1 else outputs[0])
        return draw(*roots, **{"titles": self.names, **options})


def upstream_for(problems: Sequence[Problem], problem: Problem) -> list[Array]:
    """Ones, which read best, if they hide nothing; or else uneven weights."""
    seeds = problem.seeds(-0.625)
    return [np.ones_like(seeds[0])] if all(p.entrywise for p in problems) else seeds


def _reconcile(
    judges: Sequence[Referee], truths: list[list[Array]], everything: Sequence[Quantity]
) -> None:
    """Note where the sides' true results differ by more than their referees' doubt."""
    exactly = judges[0].exactly

    def agree(a: Array, b: Array, doubt: Any) -> Any:
        doubt = np.where(10 * doubt > abs(b), 10 * doubt, doubt)  # then it is a mere guess
        if exactly:
            return same(a, b, doubt)
        # A wider float overflows too, and then it has nothing to say.
        return ~(abs(a - b) > SHAKE * abs(b) + doubt) | ~finite(a) | ~finite(b)

    agreed = [agree(a, b, 0) for a, b in zip(*truths, strict=True)]
    estimates = (
        judge.doubts(truth, 6 if exactly else 3)
        for judge, truth in zip(judges, truths, strict=True)
    )
    rounds, doubts = zip(*estimates, strict=True), None
    while not all(x.all() for x in agreed) and (latest := next(rounds, None)):
        doubts = latest
        agreed = [agree(a, b, c + d) for a, b, c, d in zip(*truths, *doubts, strict=True)]
    for i, (q, a, b) in enumerate(zip(everything, *truths, strict=True)):
        if not agreed[i].all():
            place = int(np.argmax(np.where(agreed[i], -1, rounded(abs(a - b)))))
            q.difference = place, a[place], b[place]
        elif not exactly:  # one side may have kept its digits better
            second = ~finite(a) | (False if doubts is None else doubts[1][i] < doubts[0][i])
            truths[0][i] = truths[1][i] = np.where(second & finite(b), b, a)


def _count(n: int, noun: str) -> str:
    return f"{n or 'no'} {noun}{'s' * (n != 1)}"


def _names(functions: Sequence[Any]) -> tuple[str, str]:
    a, b = map(name_of, functions)
    if a != b and "." in a and a.partition(".")[2] == b.partition(".")[2]:
        return a.partition(".")[0], b.partition(".")[0]  # fused and composed
    return ("f", "g") if a == b else (a or "f", b or "g")


def _cost(problem: Problem, seeds: Sequence[Array]) -> Cost:
    # Isolation slows a function down, so time it without, if it touches nothing of the caller's.
    floats, data = problem.floats, [x.array for x in problem.inputs]
    isolated = not floats.stateless or any(node in floats.aliases for node in floats.nodes)
    isolated |= any(r.op.kind == "custom" and r.params for n in floats.nodes if (r := n.record))
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.02:
        start = time.perf_counter()
        call = Trial(problem, data, isolated=isolated)
        call.gradients(seeds)
        times.append(time.perf_counter() - start)

    roots = [y for y in leaves(call.result) if isinstance(y, Node)]
    records = [
        r for node in topological_order(roots, call.aliases.__contains__) if (r := node.record)
    ]
    held = leaves([[[r.out, r.work] for r in records], list(call.found.values())])
    arrays = {id(x): x for x in held if isinstance(x, float | np.ndarray)}
    return Cost(len(records), min(times), sum(peek(x).nbytes for x in arrays.values()))


def _ulp(ulp: float) -> str:
    return format(ulp, ".1f" if ulp < 100 else ".0f" if ulp < 1e5 else ".2g")


def _time(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.1f} ms"


def _memory(size: int) -> str:
    return (
        f"{size} B"
        if size < 1e3
        else f"{size / 1e3:.1f} kB"
        if size < 1e6
        else f"{size / 1e6:.1f} MB"
    )


def both_sides(
    f: Any, g: Any, args: Sequence[Any], kwargs: dict[str, Any], who: str
) -> list[Problem]:
    first = Problem.of(f, args, kwargs, who)
    if not callable(g):
        raise TypeError(f"{who}: expected a second function, got {type(g).__name__}")
    require_call(g, args, kwargs, who)
    problems = [first, replace(first, function=g).tried(who)]
    for problem in problems:
        require_repeatable(problem, who)
    return problems


@progress("compare")
def compare(f: Callable[..., Any], g: Callable[..., Any], *args: Any, **kwargs: Any) -> Comparison:
    """Run `f` and `g` on the same arguments, and hold both against exact arithmetic.

    Floats in `args` are differentiated; integers and keyword arguments are not. The report is true
    if the two are the same function with the same gradient, and floats compute both to rounding.
    """
    return Comparison(both_sides(f, g, args, kwargs, "compare"))
