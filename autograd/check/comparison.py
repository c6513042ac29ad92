"""`compare`: two forms of a function side by side, with exact arithmetic as the referee."""

from __future__ import annotations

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
from .findings import examine
from .precision import Unavailable, flushed, same, shaken
from .problem import Problem, Trial, require_repeatable
from .referee import Referee, referees
from .report import Report, Table, apart, number
from .rules import GradientCheck


class Cost(NamedTuple):
    """What one side takes: ops in its graph, and the time and memory of both passes."""

    nodes: int
    seconds: float
    bytes: int  # the numbers that the graph and its gradients hold


class Comparison(Report):
    """What `compare` found.

    ok          whether the two are the same function with the same gradient in exact arithmetic,
                and floats compute both to rounding at the problem's scale
    names       what the two sides are called
    quantities  the value, and each input's gradient: see `Quantity`
    costs       each side's nodes, seconds and bytes
    method      "exact", "sampled" (exact, on some entries) or "float64"
    """

    @quiet
    def __init__(self, problems: Sequence[Problem]) -> None:
        self._problems = problems
        self.names = _names([problem.function for problem in problems])
        self.quantities: list[Quantity] = []
        self.method = "float64"
        self._seeds = [problem.seeds(1.0) for problem in problems]
        if all(problem.entrywise for problem in problems):  # then a sum hides nothing
            self._seeds = [[np.ones_like(seeds[0])] for seeds in self._seeds]
        self.costs = [_cost(*pair) for pair in zip(problems, self._seeds, strict=True)]
        first, second = ([y.shape for y in problem.floats.values] for problem in problems)
        if first != second:
            self.ok = False
            self.verdict = (
                f"not the same function: {self.names[0]} gives shape {', '.join(map(str, first))}, "
                f"and {self.names[1]} gives {', '.join(map(str, second))}."
            )
            return
        everything = quantities(problems, self._seeds[0])
        try:
            self.notes = [self._consult(everything)]
        except Unavailable as error:
            self.notes = [f"The two were only held against each other, because {error}."]
        self.quantities = [q for q in everything if q.used]
        self.ok, self.verdict = self._judge()
        if any((seed != 1).any() for seed in self._seeds[0]):
            self.notes.append("Gradients are of an unevenly weighted sum, so every output counts.")

    def _consult(self, everything: Sequence[Quantity]) -> str:
        """Fill in the exact results, and say what was checked."""
        judges = referees(
            self._problems, self._seeds[0], lambda: [q.suspects() for q in everything]
        )
        first, second = (np.concatenate(judge.settled()) for judge in judges)
        if any(judge.rule_in_floats for judge in judges):
            raise Unavailable("a custom rule cannot run on mpmath")
        agreed = same(first, second)
        if not agreed.all():
            for reach in shaken(lambda seed: _gap(judges, seed), first - second):
                if (agreed := same(first, second, reach)).all():
                    break
        start = 0
        for q, places in zip(everything, judges[0].places, strict=True):
            part = slice(start, start := start + len(places))
            q.settle(places, (flushed(first[part]), flushed(second[part])), agreed[part])

        bits = max(judge.bits for judge in judges)
        self.method = "sampled" if judges[0].sampled else "exact"
        if not judges[0].sampled:
            return f"Every entry was checked in exact arithmetic ({bits:,} bits)."
        counts = ", ".join(
            f"{len(q.places)} of {q.results[0].size:,} for {q.name}" for q in everything if q.used
        )
        return (
            f"Entries checked in exact arithmetic ({bits:,} bits): {counts}, starting where the "
            "two differ most. In all other entries they were held against each other."
        )

    def _judge(self) -> tuple[bool, str]:
        if not any(q.is_gradient for q in self.quantities):
            return False, "neither result has a graph that leads back to the arguments."
        for q in self.quantities:
            if q.difference is not None:
                return False, self._different(q, *q.difference)
        for q in self.quantities:
            if not q.is_gradient and q.results[0].size and q.undefined():
                return False, f"there is nothing to compare: the {q.name} is NaN here."
        for q in self.quantities:
            for side, name in enumerate(self.names):
                if (i := q.beyond_rounding(side)) is not None:
                    return False, f"the same function, but {self._loses(q, side, i, name)}."
        for q in self.quantities:
            if (place := q.disagreement()) is not None:
                both = self._both(q, place)
                return False, f"the two differ by more than rounding: {both}{self._blame(q)}."
        # With no exact entry to judge by, a tiny difference may be rounding or a wrong rule.
        for q in reversed(self.quantities):
            if not len(q.places) and (place := q.far_apart()) is not None:
                if q.is_gradient and any(check.fault for check in self._checks):
                    return False, f"the gradients differ: {self._both(q, place)}{self._blame(q)}."
                return True, f"the two agree at this scale, though {self._both(q, place)}."
        if self.method == "float64":
            return True, "the two agree to rounding, in value and in gradient."
        verdict = "the same function with the same gradient"
        verdict += " in the sampled entries" if self.method == "sampled" else ""
        verdict += ", and both are right to rounding"
        for q in reversed(self.quantities):
            for side, name in enumerate(self.names):
                if (i := q.lost(side)) is not None:
                    return True, f"{verdict} at this scale, though {self._loses(q, side, i, name)}."
        return True, f"{verdict}."

    def _both(self, q: Quantity, place: int) -> str:
        a, b = apart(*(result.flat[place] for result in q.results))
        return f"{q.entry(place)} is {a} for {self.names[0]} and {b} for {self.names[1]}"

    def _loses(self, q: Quantity, side: int, i: int, name: str) -> str:
        place = int(q.places[i])
        computed, true = apart(q.results[side].flat[place], q.exact[i])
        return f"in {q.results[side].dtype} {name} gives {computed} for {true} at {q.entry(place)}"

    def _different(self, q: Quantity, place: int, first: Any, second: Any) -> str:
        a, b = apart(first, second)
        what = (
            "the values agree but the gradients differ" if q.is_gradient else "different functions"
        )
        return (
            f"{what}: in exact arithmetic {q.entry(place)} is {a} for {self.names[0]} and {b} for "
            f"{self.names[1]}{self._blame(q)}."
        )

    @cached_property
    def _checks(self) -> list[GradientCheck]:
        return [GradientCheck([examine(problem)]) for problem in self._problems]

    def _blame(self, q: Quantity) -> str:
        """Which side's gradient is wrong, by differences of its own forward pass."""
        if not q.is_gradient:
            return ""
        checks = self._checks
        wrong = [side for side, check in enumerate(checks) if check.fault]
        if len(wrong) == 1:
            for other in self.quantities:
                other.trust(1 - wrong[0])
            looks = checks[wrong[0]].looks
            return f"; {self.names[wrong[0]]} is the wrong one{looks and ', as '}{looks}"
        if wrong:
            return "; both are wrong"
        return "; there is a kink here" if any(check.kink for check in checks) else ""

    def _tables(self) -> Sequence[Table]:
        a, b = self.names
        rows = [["worst entry", a, b, "exact", f"{a} ULP", f"{b} ULP"]]
        for q in self.quantities:
            if (place := q.worst) is not None:
                digits = 9 if q.results[0].dtype == np.float32 else 12
                exact = q.exact_at(place)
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


def _gap(judges: Sequence[Referee], seed: int) -> Array:
    first, second = (np.concatenate(j.shaken(2 * seed + i)) for i, j in enumerate(judges))
    return first - second  # type: ignore[no-any-return]


def _names(functions: Sequence[Any]) -> tuple[str, str]:
    a, b = map(name_of, functions)
    if a != b and "." in a and a.partition(".")[2] == b.partition(".")[2]:
        return a.partition(".")[0], b.partition(".")[0]  # fused and composed
    return ("f", "g") if a == b else (a or "f", b or "g")


def _cost(problem: Problem, seeds: Sequence[Array]) -> Cost:
    # Isolation slows a function down, so time it without, if it touches nothing of the caller's.
    floats, data = problem.floats, [x.array for x in problem.inputs]
    isolated = not floats.stateless or any(node in floats.aliases for node in floats.nodes)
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


def compare(f: Callable[..., Any], g: Callable[..., Any], *args: Any, **kwargs: Any) -> Comparison:
    """Run `f` and `g` on the same arguments, and hold both against exact arithmetic.

    Floats in `args` are differentiated; integers and keyword arguments are not. The report is true
    if the two are the same function with the same gradient, and floats compute both to rounding.
    """
    first = Problem.of(f, args, kwargs, "compare")
    if not callable(g):
        raise TypeError(f"compare: expected a second function, got {type(g).__name__}")
    require_call(g, args, kwargs, "compare")
    problems = [first, replace(first, function=g)]
    for problem in problems:
        require_repeatable(problem, "compare")
    return Comparison(problems)
