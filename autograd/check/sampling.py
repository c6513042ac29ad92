"""Exact arithmetic for a few entries of a large computation.

The function runs once, in float64, on stand-ins that remember each primitive. To get some entries
exactly, walk back to find what they depend on (one row of a batch, say), and compute only that.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence

import numpy as np

from ..op import Op
from ..operands import Array, Number, Params, Shape, quiet, shape_of
from ..ops import elementwise as e, reductions
from ..ops.carriers import MOVES, SCATTERS
from ..ops.matmul import matmul
from .kernels import WHOLE, compute, destinations, numeric
from .precision import Unavailable, lift, now
from .standins import StandIn, is_plain_float

BUDGET = 40_000  # exact operations that one pass may take
MOST_NODES = 500  # in a graph that is sampled

_births = itertools.count()


class Deferred(StandIn):
    """An array in float64, and the primitive that made it."""

    __slots__ = ("birth", "op", "operands", "params", "shadow", "variable")

    def __init__(
        self,
        shadow: Number,
        op: Op | None = None,
        operands: Sequence[Deferred] = (),
        params: Params | None = None,
        variable: bool = False,
    ) -> None:
        self.shadow: Array = np.asarray(shadow)
        self.op, self.operands, self.params = op, operands, params or {}
        self.variable = variable
        self.birth = next(_births)

    @property
    def shape(self) -> Shape:
        return self.shadow.shape

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.dtype(float) if self.shadow.dtype.kind == "f" else self.shadow.dtype

    @classmethod
    def constant(cls, x: Number) -> Number:
        return cls(np.array(x)) if is_plain_float(x) else x

    @quiet
    def _primitive(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        parts = [x if isinstance(x, Deferred) else Deferred(x) for x in operands]
        if op is e.cast and np.dtype(params["dtype"]).kind == "f":
            params = {"dtype": np.dtype(float)}
        out = op.forward(*[x._peek() for x in parts], **params)
        if op is e.absorb:  # its kernel does not broadcast unless it meets a NaN
            out = np.broadcast_arrays(out, parts[0].shadow)[0]
        return Deferred(out, op, parts, params)

    def _peek(self) -> Number:
        return self.shadow.astype(self.dtype, copy=False)

    def __bool__(self) -> bool:
        return bool(self.shadow)


# Which entries of each operand some entries of a result are made from, and how.
Recipe = tuple[list[Array], Callable[..., Array]]


def _positions(x: Deferred, start: int = 0) -> Array:
    return np.arange(start, start + x.size).reshape(x.shape)


def _entrywise(x: Deferred, op: Op, wanted: Array) -> Recipe:
    needs = [
        wanted if a.shape == x.shape else np.broadcast_to(_positions(a), x.shape).flat[wanted]
        for a in x.operands
    ]
    return needs, lambda *values: compute(op, values, x.params)


def _moved(x: Deferred, op: Op, wanted: Array) -> Recipe:
    # Number the entries of the operands, and let the op itself move the numbers.
    inputs = [a.shadow for a in x.operands]
    starts = np.cumsum([0, *[a.size for a in x.operands]])
    for i in numeric(op, len(inputs)):
        inputs[i] = _positions(x.operands[i], starts[i])
    origins = np.asarray(op.forward(*inputs, **x.params)).flat[wanted]
    owners = np.searchsorted(starts, origins, "right") - 1

    def combine(*values: Array) -> Array:
        out = np.empty(len(wanted), object if x.dtype.kind == "f" else x.dtype)
        for i, value in enumerate(values):
            out[owners == i] = lift(value) if x.dtype.kind == "f" else value
        return out

    return [origins[owners == i] - starts[i] for i in range(len(inputs))], combine


def _scattered(x: Deferred, op: Op, wanted: Array) -> Recipe:
    needs = [wanted[:0]] * len(x.operands)
    slots = []
    for i, places in enumerate(destinations(op, [a.shadow for a in x.operands], x.params)):
        hit = np.isin(places, wanted)
        needs[i] = np.broadcast_to(_positions(x.operands[i]), places.shape)[hit]
        slots.append(np.searchsorted(wanted, places[hit]))

    def combine(*values: Array) -> Array:
        total = np.full(len(wanted), now.mp.zero, object)
        for slot, value in zip(slots, values, strict=False):
            np.add.at(total, slot, lift(value))
        return total

    return needs, combine


def _reduced(x: Deferred, op: Op, wanted: Array) -> Recipe:
    (a,), axis = x.operands, x.params["axis"]
    axes = range(a.ndim) if axis is None else np.atleast_1d(axis).tolist()
    rows = np.moveaxis(_positions(a), axes, range(-len(axes), 0)).reshape(x.size, -1)[wanted]
    along = 1 if op is reductions.argmax_op else (1,)
    return [rows], lambda values: compute(op, [values], {"axis": along, "keepdims": False})


def _multiplied(x: Deferred, op: Op, wanted: Array) -> Recipe:
    a, b = map(_positions, x.operands)
    rows = np.atleast_2d(a)[..., None, :]
    columns = (b[None] if b.ndim == 1 else b.swapaxes(-1, -2))[..., None, :, :]
    rows, columns = np.broadcast_arrays(rows, columns)
    if len(wanted) * rows.shape[-1] > BUDGET:
        raise _too_large()
    place = np.unravel_index(wanted, rows.shape[:-1])
    return [rows[place], columns[place]], lambda left, right: compute(
        op, [left[:, None, :], right[:, :, None]], {}
    ).ravel()


def require_few(nodes: int) -> None:
    """Sampling saves entries, not nodes: refuse a graph of too many."""
    if nodes > MOST_NODES:
        raise Unavailable("the graph has too many nodes for exact arithmetic")


def _too_large() -> Unavailable:
    return Unavailable("even one entry depends on too many others for exact arithmetic")


def _step(x: Deferred, wanted: Array) -> Recipe:
    op = x.op
    if op is None:
        return (
            [],
            lambda: (
                lift(x.shadow.flat[wanted], not x.variable)
                if x.dtype.kind == "f"
                else x.shadow.flat[wanted]
            ),
        )
    if op.elementwise:
        return _entrywise(x, op, wanted)
    if op is matmul:
        return _multiplied(x, op, wanted)
    return (_moved if op in MOVES else _scattered if op in SCATTERS else _reduced)(x, op, wanted)


def behind(roots: Iterable[Deferred]) -> list[Deferred]:
    """The roots and all that they were made from, latest first."""
    found, stack = set(), list(roots)
    while stack:
        if (x := stack.pop()) not in found:
            found.add(x)
            stack += x.operands
    return sorted(found, key=lambda x: -x.birth)


class Plan:
    """How to compute some entries exactly. Raises `Unavailable` if that is past the budget.

    In the arrays of `only`, entries outside the given mask are taken as 0.
    """

    def __init__(
        self, requests: Sequence[tuple[Deferred, Array]], only: Mapping[Deferred, Array] = {}
    ) -> None:
        self.requests, self.only = requests, only
        self.steps: list[tuple[Deferred, Array, Recipe]] = []
        demand: dict[Deferred, list[Array]] = {}
        for x, wanted in requests:
            demand.setdefault(x, []).append(wanted)
        cost = 0
        for x in behind(demand):
            if not (lists := [part.ravel() for part in demand.pop(x, ()) if part.size]):
                continue
            wanted = np.concatenate(lists)
            wanted = wanted[only[x].flat[wanted]] if x in only else wanted
            if len(wanted) > 20 * BUDGET:
                raise _too_large()
            wanted = np.unique(wanted)
            step = _step(x, wanted)
            cost += 0 if x.op in MOVES else len(wanted)
            cost += step[0][0].size // 4 if x.op is matmul else 0
            if cost > BUDGET:
                raise _too_large()
            self.steps.append((x, wanted, step))
            for a, needed in zip(x.operands, step[0], strict=True):
                demand.setdefault(a, []).append(needed)

    def run(self, nudges: Mapping[Deferred, Mapping[int, Number]] = {}) -> list[Array]:
        """The requested entries at the working precision, with some entries of leaves moved."""
        known: dict[Deferred, tuple[Array, Array]] = {}

        def read(x: Deferred, wanted: Array) -> Array:
            if not wanted.size:
                return np.empty(wanted.shape, object if x.dtype.kind == "f" else x.dtype)
            places, values = known[x]
            if x not in self.only:
                return values[np.searchsorted(places, wanted)]
            out, kept = np.full(wanted.shape, now.mp.zero, object), self.only[x].flat[wanted]
            out[kept] = values[np.searchsorted(places, wanted[kept])]
            return out

        for x, wanted, (needs, combine) in reversed(self.steps):
            values = combine(*map(read, x.operands, needs))
            for place, by in nudges.get(x, {}).items():
                values[wanted == place] += by
            known[x] = wanted, values
        return [lift(read(x, wanted)) for x, wanted in self.requests]


def affordable(build: Callable[[int], Plan], most: int) -> int:
    """For how many entries, up to `most`, a plan stays within the budget."""
    while True:
        try:
            build(most)
            return most
        except Unavailable:
            if most <= 1:
                raise
            most = most // 4 if most > 16 else math.ceil(most * 0.66 - 0.5)


def touched(outputs: Iterable[Deferred], moved: Mapping[Deferred, Array]) -> dict[Deferred, Array]:
    """For each array that can change when some entries of leaves move, a mask of where."""
    masks = {}
    for x in reversed(behind(outputs)):
        if x in moved:
            masks[x] = np.zeros(x.shape, bool)
            masks[x].flat[moved[x]] = True
        elif x.op is not None and any(a in masks for a in x.operands):
            masks[x] = np.broadcast_to(_spread(x, x.op, masks) != 0, x.shape)
    return masks


def _spread(x: Deferred, op: Op, masks: Mapping[Deferred, Array]) -> Number:
    marks = [masks.get(a, np.broadcast_to(False, a.shape)) for a in x.operands]
    if op.elementwise:
        return sum(marks[1:], marks[0])
    if op is matmul:
        a, b = (mark.astype(np.float32) for mark in marks)
        return a @ np.ones_like(b) + np.ones_like(a) @ b
    if op in WHOLE or op is reductions.argmax_op:
        return marks[0].any(x.params["axis"], keepdims=x.params["keepdims"])
    inputs = [a.shadow for a in x.operands]
    for i in numeric(op, len(inputs)):
        inputs[i] = marks[i]
    return op.forward(*inputs, **x.params)


def linear_operands(op: Op | None, varying: Sequence[bool]) -> Container[int]:
    """The operands in which a step is linear, given which of them vary."""
    if op in MOVES or op in (e.add, e.subtract, e.negative, e.cast, e.identity):
        return range(len(varying))
    if op in (e.multiply, e.times) and sum(varying) == 1:
        return [varying.index(True)]
    if op in (reductions.sum_op, reductions.mean_op) or (op is e.divide and not varying[1]):
        return [0]
    return []


def summed_only(outputs: Sequence[Deferred], masks: dict[Deferred, Array]) -> dict[Deferred, Array]:
    """The masks of the arrays that reach the outputs through linear steps alone.

    What does not move in them drops out of a difference: a mean over a batch needs one row.
    """
    nonlinear: set[Deferred] = set()
    for x in behind(outputs):
        linear = () if x in nonlinear else linear_operands(x.op, [a in masks for a in x.operands])
        nonlinear.update(a for i, a in enumerate(x.operands) if i not in linear)
    return {
        x: masks.get(x, np.broadcast_to(False, shape_of(x)))
        for x in behind(outputs)
        if x not in nonlinear and x.dtype.kind == "f"
    }
