"""What a wrong gradient looks like. Each guess is tested at the entries whose slopes are known."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..node import Record
from ..op import Op
from ..operands import Array, Number, Params, peek, quiet, shape_of
from . import slips
from .altered import altered
from .examination import reference_for
from .findings import Findings
from .ladder import Ladder
from .problem import Problem
from .slips import RightPass, Slip, axes_in_words, subsets
from .wide import Wide

Guesses = Iterator[tuple[Slip, Array]]  # each with the gradient that would be right if it is


@quiet
def looks_like(found: Findings, k: int, other: Problem | None) -> Slip:
    """The slip in input k's gradient. `other` is another form of the function, to go by."""
    wrong, problem, seeds = found.wrong[k], found.problem.widened.only(k), found.seeds
    if not all(abs(f.claimed) < math.inf for f in wrong):
        return slips.NOT_FINITE
    g = peek(problem.floats.gradients(seeds)[k])
    places, true = [f.place for f in wrong], np.array([float(f.true) for f in wrong])
    slack = [float(1e-3 * abs(f.claimed - f.true) + 8 * f.slopes.doubt) for f in wrong]

    def is_right(gradient: Array) -> bool:
        return bool(true.any() and (abs(gradient.flat[places] - true) <= slack).all())

    # A right rule is linear in the upstream gradient. Doubling is exact, even in floats.
    doubled = peek(problem.floats.gradients([-2 * seed for seed in seeds])[k])
    if g.any() and np.array_equal(doubled, g):
        return slips.IGNORED
    if np.nan_to_num(abs(doubled + 2 * g)).max() > 1e-4 * np.nan_to_num(abs(g)).max() + 1e-30:
        return Slip("upstream", "it is not proportional to the upstream gradient")

    in_graph = None
    for reference in filter(None, (other, reference_for(found.problem))):
        call = reference.only(k).floats
        if not in_graph and is_right(right := peek(call.gradients(seeds)[k])):
            ends = [[v, *(x for x, y in call.aliases.items() if y is v)] for v in call.variables[k]]
            name = partial(lambda names, node: node.label or names.get(node), call.locals)
            rounding = 1e-6 * float(np.nan_to_num(abs(right)).max())
            in_graph = RightPass(call.nodes, call.found, ends, name).explain(g - right, rounding)

    ladder = Ladder(problem, seeds)
    guesses = itertools.chain(slips.rearranged(g), _repairs(problem, seeds, k))
    everywhere = in_graph is None or not g.any()
    if everywhere and all(f.claimed == 0 for f in wrong):
        return slips.ZERO
    ratios = [float(f.claimed / f.true) if f.true else math.inf for f in wrong]
    tolerance = min(1e-6, wrong[0].miss / 100)
    tolerance += 16 * max(float(f.slopes.doubt / abs(f.true)) if f.true else 0 for f in wrong)
    if max(ratios) - min(ratios) < tolerance * abs(ratios[0]):
        counts = slips.counts_in([shape_of(node) for node in problem.floats.nodes])
        slip = slips.scaled(ratios[0], counts, tolerance, len(wrong) > 1)
        if slip is not None and (in_graph is None or in_graph.kind != "overwritten"):
            return slip
    # J g in place of Jᵀ g: that is how the outputs move when the input moves along g.
    if ladder.weights.size == g.size > 1 and g.flat[places].all():
        moves = _moves(ladder, k, ladder.weights.reshape(g.shape))
        if (abs(moves[places] - g.flat[places]) <= slack).all():
            return slips.TRANSPOSED
    if in_graph is not None:
        return in_graph
    if _is_one_term(ladder, k, places, true):
        return slips.OVERWRITTEN
    return next((slip for slip, gradient in guesses if is_right(gradient)), slips.OTHER)


def _moves(ladder: Ladder, k: int, direction: Array) -> Number:
    """How each output moves as input k moves along `direction`."""
    h = ladder.eps ** (1 / 3)
    return (ladder.change(k, h * direction) - ladder.change(k, -h * direction)) / (2 * h)


def _is_one_term(ladder: Ladder, k: int, places: Sequence[int], true: Array) -> bool:
    """An entry's gradient is a sum over the outputs. Does it hold the last term alone?

    A loop over some axes of the output overwrites, while NumPy rightly sums over the others.
    """
    shape, g, columns = ladder.seeds[0].shape, ladder.gradients[k], []
    if len(ladder.seeds) > 1:
        return False
    for place in places:
        moves = _moves(ladder, k, (np.arange(g.size) == place).reshape(g.shape) * 1.0)
        columns.append((moves * ladder.weights).reshape(shape))
    for summed, end in itertools.product([(), *subsets(len(shape))], (-1, 0)):
        terms = [column.sum(summed).ravel() for column in columns]
        kept = np.array([t[abs(t) >= 1e-7 * abs(t).max()][end] for t in terms])
        claimed = g.flat[places]  # it is 0 where the last term falls on padding
        if claimed.any() and (abs(kept - claimed) < 1e-3 * abs(true - claimed))[claimed != 0].all():
            return True
    return False


def _repairs(problem: Problem, seeds: list[Array], k: int) -> Guesses:
    """Some slips undo themselves. Make each one again, in the user's own backward pass."""
    call = problem.floats
    own = [r for node in call.nodes if (r := node.record) and r.op.kind == "custom"]

    def attempt(slip: Slip, op: Op, repair: Any) -> Guesses:
        with suppress(Exception):  # the rule cannot run like this
            yield slip, peek(call.gradients(seeds, lambda r: repair(r) if r.op is op else r)[k])

    for record in {record.op: record for record in own}.values():
        for i, x in enumerate(record.values):
            for axes in subsets(np.ndim(x)) if np.asarray(x).dtype.kind == "f" else ():
                words = (
                    f"input {i} of `{record.op}`, a kernel, is flipped along {axes_in_words(axes)}"
                )
                yield from attempt(Slip("flipped", words), record.op, partial(_flipped, i, axes))
        seen: list[tuple[int, ...]] = []
        list(attempt(slips.OTHER, record.op, partial(_turned, {}, seen)))
        ndim = max(len(shape_of(x)) for x in record.values)
        for first, last in itertools.combinations(range(min(len(seen), 6) + 1), 2):
            was = seen[first]
            for axes, keep in itertools.product(subsets(ndim), (True, False)):
                turns = {n: (axes, keep) for n in range(first, last) if seen[n] == was}
                words = (
                    f"it reduces over {axes_in_words(was)}, where {axes_in_words(axes)} is needed"
                )
                words = words if axes != was else "a reduction needs `keepdims=True`"
                yield from attempt(Slip("axis", words), record.op, partial(_turned, turns, []))


def _flipped(i: int, axes: tuple[int, ...], record: Record) -> Record:
    values = [np.flip(x, axes).copy() if j == i else x for j, x in enumerate(record.values)]
    return record._replace(values=values, out=record.op(*values, **record.params), work=None)


def _turned(turns: dict[int, Any], seen: list[tuple[int, ...]], record: Record) -> Record:
    """The n-th reduction of the upstream gradient gets `turns[n]` as its axes and `keepdims`."""

    class Turning(Wide):
        def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
            if "keepdims" not in params:
                return super()._apply(op, operands, params)
            seen.append(params["axis"])
            axis, keepdims = turns.get(len(seen) - 1, (params["axis"], params["keepdims"]))
            return self.variable(op(self.entries, **params | {"axis": axis, "keepdims": keepdims}))

    seen.clear()
    return altered(record, before=Turning.variable, after=peek)
