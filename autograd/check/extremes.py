"""`stress`: the search for an input at which two forms of a function part."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..functional.own import WrongShape
from ..node import Node
from ..operands import Array, quiet
from .accuracy import half_the_digits, quantities
from .arguments import Slot, walk
from .comparison import Comparison, both_sides, upstream_for
from .diagnosis import Diagnosis, diagnosis_of
from .precision import finfo, finite, rounded
from .problem import Problem
from .progress import progress
from .report import Report, Table

Change = Callable[[Array], Array]
MOST_TRIES = 300  # to make what was found simpler


class Stress(Report):
    """What `stress` found.

    ok          whether the two agreed at every input that was tried
    args        the simplest arguments found at which they part, or None
    comparison  `compare`'s report there
    diagnosis   `diagnose`'s report there, on the side at fault; None if neither graph has a fault
    """

    def __init__(self, found: tuple[str, Sequence[Problem], Comparison] | None, tried: int) -> None:
        self.ok, self.args, self.comparison = found is None, None, None
        self._problems: Sequence[Problem] = ()
        if found is None:
            self.verdict = (
                f"The two agree at all {tried} inputs tried: larger and smaller scales, offsets, "
                "ties, zeros and masks."
            )
            return
        how, self._problems, self.comparison = found
        self.ok, self.checked = False, self.comparison.checked
        self.args = _arguments(self._problems[0])
        at = ", ".join(f"{x.name} = {_brief(x.array)}" for x in self._problems[0].inputs[:4])
        self.verdict = f"The two part at {at}. " * self.checked + self.comparison.verdict
        self.notes = [f"Found {how}, and then made simpler."] * self.checked
        self.notes += [self.diagnosis.verdict] if self.diagnosis is not None else []

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        for problem in self._problems:
            for output in (y for y in problem.floats.outputs if isinstance(y, Node)):
                if (report := diagnosis_of(output, problem.half)).node is not None:
                    return report
        return None

    def _tables(self) -> Sequence[Table]:
        return () if self.comparison is None else self.comparison._tables()[:-1]


def _brief(x: Array) -> str:
    if x.size > 8:
        return f"a {x.shape} array from {x.min():.4g} to {x.max():.4g}"
    return np.array2string(x, separator=", ", formatter={"all": "{:.6g}".format}).replace("\n", "")


def _arguments(problem: Problem) -> tuple[Any, ...]:
    """The arguments as a user would pass them."""

    def item(_: str, slot: Any) -> Any:
        if not isinstance(slot, Slot) or isinstance(slot.number, dict):
            return slot.like if isinstance(slot, Slot) else slot
        x = problem.inputs[slot.number]
        return float(x.array) if x.form == "value" else x.array.astype(x.half or x.array.dtype)

    return tuple(walk(item, arg, "") for arg in problem.args)


def _changes(dtype: Any) -> Iterator[tuple[str, Change]]:
    """The mildest first, so that the simplest trouble is the one that is found."""
    top = float(finfo(dtype).max)

    def first_is(value: float) -> Change:
        return lambda x: np.where(np.arange(x.size).reshape(x.shape) == 0, value, x)

    yield "with zeros", np.zeros_like
    yield "with a zero", first_is(0)
    yield "with ties", lambda x: np.full_like(x, x.max(initial=0))
    yield "with the signs changed", np.negative
    for size in (s for s in (10, 100, 1e3, 1e4, 1e6, 1e9, 1e15, 1e25, 1e160) if s < top):
        for by in (size, -size):
            yield f"by scaling by {by:g}", lambda x, by=by: x * by  # type: ignore[misc]
            yield f"with an offset of {by:g}", lambda x, by=by: x + by  # type: ignore[misc]
            yield f"with one entry at {by:g}", first_is(by)
        yield f"by scaling by {1 / size:g}", lambda x, by=size: x / by  # type: ignore[misc]
    yield "with a mask of -inf", first_is(-np.inf)
    yield "with a mask of -inf", lambda x: np.flip(first_is(-np.inf)(np.flip(x)))


def _moved(problems: Sequence[Problem], arrays: Sequence[Array], args: Any = None) -> list[Problem]:
    pairs = zip(problems[0].inputs, arrays, strict=True)
    arrays = [np.asarray(a).astype(x.half or x.array.dtype).astype(x.array.dtype) for x, a in pairs]
    return [replace(problem.at(arrays), args=args or problem.args) for problem in problems]


def _part(problems: Sequence[Problem]) -> bool | None:
    """Whether floats show the two plainly apart. None if a function refuses these arguments."""
    try:
        found = quantities(problems, upstream_for(problems, problems[0]))
    except WrongShape:
        return True
    except Exception:
        return None
    return any(q.disagreement(half_the_digits(q.dtype)) is not None for q in found)


def _if_at_fault(report: Comparison) -> Comparison | None:
    """A kink is no difference. Nor is an input that is too hard for both, or for any float."""
    if report.ok or not report.checked or report.kink:
        return None
    found = report.quantities
    if report.fault or any(q.difference for q in found):
        return report
    both = all(any(q.beyond_rounding(side) is not None for q in found) for side in (0, 1))
    too_large = any((finite(q.exact) & ~finite(rounded(q.exact, q.dtype))).any() for q in found)
    return None if both or too_large else report


def _halved(length: int, later: bool, most: int | None, _: str, x: Any) -> Any:
    """The first or the later half of x, along each axis of this length, or the first `most`."""
    shape = () if isinstance(x, Slot) else np.shape(x)
    for axis in [a for a, size in enumerate(shape) if size == length][:most]:
        x = np.split(np.asarray(x), [length // 2], axis)[later]
    return x


def _smaller(problems: Sequence[Problem], free: Sequence[int]) -> Iterator[list[Problem]]:
    """Simpler inputs: half of the rows or columns, then zeros, round numbers and smaller ones."""
    first = problems[0]
    arrays = [x.array for x in first.inputs]
    if len(free) == len(arrays) and all(x.form != "values" for x in first.inputs):
        # Axes of one length probably belong together, in the labels too.
        lengths = sorted({n for x in arrays for n in x.shape if n > 1}, reverse=True)
        for n, later, most in itertools.product(lengths, (False, True), (None, 1)):
            cut = partial(_halved, n, later, most)
            args = [walk(cut, arg, "") for arg in first.args]
            yield _moved(problems, [cut("", x) for x in arrays], args)
    for k in free:
        x = arrays[k]
        unit = 10.0 ** np.floor(np.log10(np.where(np.isfinite(x) & (x != 0), abs(x), 1)))
        singles = [np.arange(x.size).reshape(x.shape) == i for i in range(x.size * (x.size <= 16))]
        simpler = [np.where(mask, 0, x) for mask in (True, *singles)]
        simpler += [np.round(x / unit, digits) * unit for digits in (0, 1)]
        simpler += [np.where(abs(x) > 20, np.round(x / by), x) for by in (10, 2)]
        for new in simpler:
            moved = _moved(problems, [new if i == k else y for i, y in enumerate(arrays)])
            if not np.array_equal(moved[0].inputs[k].array, x, equal_nan=True):
                yield moved


def _shrunk(problems: Sequence[Problem], free: Sequence[int]) -> list[Sequence[Problem]]:
    """Ever simpler inputs at which floats still show the two apart."""
    steps, candidates = [problems], _smaller(problems, free)
    for _ in range(MOST_TRIES):
        if (candidate := next(candidates, None)) is None:
            break
        if _part(candidate):
            steps.append(candidate)
            candidates = _smaller(candidate, free)
    return steps


@quiet
@progress("stress")
def stress(f: Callable[..., Any], g: Callable[..., Any], *args: Any, **kwargs: Any) -> Stress:
    """Look for an input at which `f` and `g` part, starting from `args`.

    It tries larger and smaller scales, offsets, ties, zeros and masks in each argument that holds
    floats, and makes what it finds as simple as it can. The report is true if it finds nothing.
    """
    given = both_sides(f, g, args, kwargs, "stress")
    start = Comparison(given)
    if not start.checked:
        return Stress(("as given", given, start), 1)
    skipped = frozenset(given[0].without_gradients()) | frozenset(given[1].without_gradients())
    problems = given if start.fault == "shape" else [replace(p, skipped=skipped) for p in given]
    inputs, slots = problems[0].inputs, []
    for arg in problems[0].args:  # a module's parameters stay as they are
        walk(lambda _, x: slots.append(x), arg, "")
    free = [x.number for x in slots if isinstance(x, Slot) and isinstance(x.number, int)]
    groups = [[k] for k in free] + [free] * (len(free) > 1)

    def trials() -> Iterator[tuple[str, Sequence[Problem], Comparison | None]]:
        yield "as given", problems, _if_at_fault(start)
        for (how, change), group in itertools.product(_changes(problems[0].dtype), groups):
            arrays = [change(x.array) if k in group else x.array for k, x in enumerate(inputs)]
            moved = _moved(problems, arrays)
            overflowed = any(np.isinf(x.array).any() for x in moved[0].inputs) and "mask" not in how
            if not overflowed and (apart := _part(moved)) is not None:
                yield how, moved, _if_at_fault(Comparison(moved)) if apart else None

    tried = 0
    for tried, (how, moved, report) in enumerate(trials(), 1):
        if report is not None:
            for simpler in _shrunk(moved, free)[:0:-1][:12]:
                if (again := _if_at_fault(Comparison(simpler))) is not None:
                    return Stress((how, simpler, again), tried)
            return Stress((how, moved, report), tried)
    return Stress(None, tried)
