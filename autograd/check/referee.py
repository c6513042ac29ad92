"""A problem's value and gradients in exact arithmetic: all entries, or as many as is quick."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..operands import Array, Number, as_operand
from .arguments import walk
from .precision import FLOOR, MOST, Unavailable, lift, now, precision, rounded, settle
from .problem import Problem, Trial
from .sampling import Deferred, Plan, affordable, require_few, summed_only, touched
from .standins import Exact, custom, entries_of

WHOLE = 20_000  # operations up to which `compare` and `gradcheck` compute every entry exactly
LIMIT = 500_000  # operations past which `exact` refuses
SAMPLE = 256  # the most entries that are sampled from one array

Nudge = Mapping[tuple[int, int], Number]  # (input, flat position) -> how far it moves
UNMOVED: Nudge = {}


@contextmanager
def _on_stand_ins() -> Iterator[None]:
    """The function has run on floats, so if it raises now, it cannot take exact numbers."""
    try:
        yield
    except (Unavailable, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise Unavailable(f"the function cannot run on mpmath ({cause})") from error


class Referee:
    """Exact results for the entries at `places`: a list for each output, then for each gradient."""

    places: list[Array]
    sampled = False

    def __init__(self, problem: Problem, seeds: Sequence[Array]) -> None:
        self.problem, self.seeds = problem, seeds
        self.bits = 0
        self.rule_in_floats = False

    def compute(self, nudge: Nudge) -> list[Array]:
        """Those entries, at the working precision."""
        raise NotImplementedError

    def total(self, nudge: Nudge) -> Number:
        """Σ seed · output, give or take a constant, from the forward pass alone."""
        raise NotImplementedError

    def settled(self, nudge: Nudge = UNMOVED, reach: int = FLOOR) -> list[Array]:
        """Those entries, at a precision past which they do not change."""
        flat, self.bits = settle(lambda: np.concatenate(self.compute(nudge)), reach)
        return np.split(flat, np.cumsum([len(p) for p in self.places])[:-1])

    def shaken(self, jitter: int, nudge: Nudge = UNMOVED) -> list[Array]:
        """Those entries once more, with the rounded constants shaken."""
        with precision(self.bits, jitter):
            return self.compute(nudge)

    def _weigh(self, outputs: Sequence[Array], places: Sequence[Array]) -> Number:
        weights = np.concatenate([w.flat[p] for w, p in zip(self.seeds, places, strict=True)])
        return now.mp.fdot(lift(weights[weights != 0]), np.concatenate(outputs)[weights != 0])


class Whole(Referee):
    """Runs the function on exact numbers."""

    def __init__(self, problem: Problem, seeds: Sequence[Array]) -> None:
        super().__init__(problem, seeds)
        arrays = [*problem.floats.values, *(x.array for x in problem.inputs)]
        self.places = [np.arange(x.size) for x in arrays]

    def _call(self, nudge: Nudge) -> Trial:
        data = [lift(x.array) for x in self.problem.inputs]
        for (k, place), by in nudge.items():
            data[k].flat[place] += by
        return Trial(self.problem, [Exact(x) for x in data], Exact)

    def compute(self, nudge: Nudge) -> list[Array]:
        custom.rule_in_floats = False
        with _on_stand_ins():
            call = self._call(nudge)
            gradients = call.gradients([Exact(lift(seed)) for seed in self.seeds])
        self.rule_in_floats = custom.rule_in_floats
        return [entries_of(x) for x in (*call.data, *gradients)]

    def total(self, nudge: Nudge) -> Number:
        outputs = [entries_of(y) for y in self._call(nudge).data]
        return self._weigh(outputs, self.places[: len(outputs)])


class Sampled(Referee):
    """Takes, from a list of candidates for each array, as many as the budget allows."""

    sampled = True

    def __init__(self, problem: Problem, seeds: Sequence[Array], candidates: list[Array]) -> None:
        super().__init__(problem, seeds)
        custom.rule_in_floats = False
        self.leaves = [Deferred(x.array, variable=True) for x in problem.inputs]
        with _on_stand_ins():
            call = Trial(problem, self.leaves, Deferred)
            gradients = call.gradients([Deferred(seed, variable=True) for seed in seeds])
        self.rule_in_floats = custom.rule_in_floats
        self.arrays = [x if isinstance(x, Deferred) else Deferred(x) for x in call.data + gradients]
        self.places = list(candidates)
        for k, x in enumerate(self.arrays):  # a mean over the whole batch is out of reach
            try:
                Plan([(x, candidates[k][:1])])
            except Unavailable:
                self.places[k] = candidates[k][:0]
        if not any(map(len, self.places[len(seeds) :])):
            raise Unavailable("each gradient entry depends on too many others for exact arithmetic")
        most = max(map(len, self.places))
        count = affordable(lambda n: self._plan([p[:n] for p in self.places]), most)
        self.places = [p[:count] for p in self.places]

    def _plan(self, places: Sequence[Array]) -> Plan:
        return Plan(list(zip(self.arrays, places, strict=True)))

    @cached_property
    def _backward(self) -> Plan:
        return self._plan(self.places)

    @cached_property
    def _forward(self) -> Plan:
        outputs = self.arrays[: len(self.seeds)]
        masks = touched(outputs, dict(zip(self.leaves, self.places[len(outputs) :], strict=True)))
        requests = [(y, np.flatnonzero(masks.get(y, False))) for y in outputs]
        return Plan(requests, summed_only(outputs, masks))

    def _run(self, plan: Plan, nudge: Nudge) -> list[Array]:
        moves: dict[Deferred, dict[int, Number]] = {}
        for (k, place), by in nudge.items():
            moves.setdefault(self.leaves[k], {})[place] = by
        with np.errstate(all="ignore"):
            return plan.run(moves)

    def compute(self, nudge: Nudge) -> list[Array]:
        return self._run(self._backward, nudge)

    def total(self, nudge: Nudge) -> Number:
        plan = self._forward
        return self._weigh(self._run(plan, nudge), [places for _, places in plan.requests])


def referees(
    problems: Sequence[Problem], seeds: Sequence[Array], candidates: Callable[[], list[Array]]
) -> list[Referee]:
    """A referee for each problem, all for the same entries."""
    now.rounded = False
    if max(problem.work for problem in problems) <= WHOLE:
        return [Whole(problem, seeds) for problem in problems]
    require_few(max(len(problem.floats.nodes) for problem in problems))
    found: list[Referee] = []
    for problem in problems:
        found.append(Sampled(problem, seeds, found[-1].places if found else candidates()))
    for referee in found:
        referee.places = found[-1].places
    return found


def suspects(*scores: Array) -> Array:
    """Entries to sample: the highest by each score, others in their rows, then random ones.

    More entries of a row cost little, as they mostly depend on the same numbers.
    """
    size, width = scores[0].size, (1, *scores[0].shape)[-1]
    rng = np.random.default_rng(0)
    chosen = [int(np.argmax(score)) for score in scores if size]
    rows = np.array(chosen, int) // width * width if size else np.arange(0)
    chosen += (rows + rng.choice(width, (min(width, 32), 1), replace=False)).ravel().tolist()
    chosen += rng.choice(size, min(size, SAMPLE), replace=False).tolist()
    return np.array(list(dict.fromkeys(chosen))[:SAMPLE], int)


class ExactResult(NamedTuple):
    """A function's value, and a gradient for each argument (None where it holds no floats)."""

    value: Any
    gradients: tuple[Any, ...]


def exact(f: Callable[..., Any], *args: Any, upstream: Any = None, **kwargs: Any) -> ExactResult:
    """The value and the gradients of `f(*args, **kwargs)`, correctly rounded.

    The function and its rules run on mpmath's numbers, with more and more bits until the results
    settle. If there are several outputs, the gradients are those of their sum, or of
    Σ `upstream` · output. Past 500,000 operations it refuses.

    >>> exact(lambda x: (1 + x) - 1, 1e-30)
    ExactResult(value=1e-30, gradients=(1.0,))
    """
    problem = Problem.of(f, args, kwargs, "exact")
    if sum(x.array.size for x in problem.inputs) > LIMIT or problem.work > LIMIT:
        raise ValueError(
            f"exact: this takes more than {LIMIT:,} operations. Pass a slice of the batch, "
            "or use compare or gradcheck, which sample"
        )
    floats = problem.floats
    referee = Whole(problem, _upstream(upstream, floats.values))
    try:
        results = referee.settled(reach=MOST)
        if referee.rule_in_floats:
            raise Unavailable("a custom rule cannot run on mpmath")
    except Unavailable as error:
        raise ValueError(f"exact: {error}") from error

    likes = [*floats.values, *(x.array for x in problem.inputs)]
    arrays = [rounded(x, y.dtype).reshape(y.shape) for x, y in zip(results, likes, strict=True)]
    plain = [float(x) if x.shape == () and x.dtype == float else x[()] for x in arrays]
    values, gradients = iter(plain[: len(floats.values)]), plain[len(floats.values) :]
    return ExactResult(
        walk(lambda *_: next(values), floats.result, ""), problem.per_argument(gradients)
    )


def _upstream(upstream: Any, values: Sequence[Array]) -> list[Array]:
    if upstream is None:
        return [np.ones(y.shape) for y in values]
    given: list[Array] = []
    walk(lambda _, g: given.append(np.array(as_operand(g, "exact: upstream"), float)), upstream, "")
    have, want = [g.shape for g in given], [y.shape for y in values]
    if have != want:
        raise ValueError(f"exact: upstream has shapes {have}, the outputs have {want}")
    return given
