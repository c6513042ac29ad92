"""The slips that people make in a backward pass, made on purpose in one that is right.

A backward pass is linear in its gradients. So a slip is an error added at some nodes, and its
effect further back is that error, passed back. The slip whose effect is the user's error names it.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..backprop import contributions
from ..functional.pull import downstream, pull
from ..gradients.basics import Gradients
from ..node import Node, Record
from ..operands import Array, Number, Shape, peek, shape_of
from ..ops.indexing import gather
from ..ops.reductions import max_op
from .report import apart, listed

MOST_NODES = 400  # a slip is tried at each node, and each costs a pass


class Slip(NamedTuple):
    kind: str
    words: str


OTHER = Slip("other", "")
NOT_FINITE = Slip("not finite", "it is not finite, though the slope is")
ZERO = Slip("zero", "it is zero, as if a rule returned 0 or the graph were cut")
IGNORED = Slip("upstream", "the upstream gradient is ignored")
TRANSPOSED = Slip("transposed", "it looks transposed")
OVERWRITTEN = Slip("overwritten", "contributions overwrite each other (`=` for `+=`?)")


def subsets(ndim: int) -> Iterator[Shape]:
    """Each choice of one or more axes, the smallest first."""
    for count in range(1, ndim + 1):
        yield from itertools.combinations(range(ndim), count)


def axes_in_words(axes: Shape) -> str:
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"


def counts_in(shapes: Collection[Shape]) -> set[int]:
    """Each N that a mean over arrays of these shapes could divide by."""
    return {math.prod(s[a] for a in axes) for s in set(shapes) for axes in subsets(len(s))}


def scaled(ratio: float, counts: set[int], tolerance: float, repeated: bool) -> Slip | None:
    """What it means to be `ratio` times the truth. A lone entry always has some ratio."""
    if abs(ratio + 1) < tolerance:
        return Slip("sign", "the sign is flipped")
    if not 0 < abs(ratio) < math.inf:
        return None
    large = abs(ratio) > 1
    size = abs(ratio) if large else 1 / abs(ratio)
    n = round(size)
    if n > 1 and abs(size - n) < tolerance * n and (n in counts or tolerance * n < 0.1):
        hint = f" ({'a missing' if large else 'an extra'} 1/N?)" if n in counts else ""
        sign = "the sign is flipped and " if ratio < 0 else ""
        way = "large" if large else "small"
        return Slip("factor", f"{sign}it is too {way} by a constant factor of {n}{hint}")
    for n in counts:
        if n > 2 and ratio > 0 and abs(size - n / (n - 1)) < min(tolerance, 0.01 / n):
            used, right = ("N − 1", "N") if large else ("N", "N − 1")
            return Slip("count", f"it divides by {used} in place of {right}, for N = {n}")
    if repeated or abs(ratio - 1) < 1e-3:
        return Slip("factor", f"it is off by a constant factor of {apart(ratio, 1)[0]}")
    return None


def rearranged(g: Array) -> Iterator[tuple[Slip, Array]]:
    """What `g` would be if its entries were only in the wrong order."""
    if g.ndim > 1:  # transposed, and perhaps reshaped to fit
        yield TRANSPOSED, g.reshape(*g.shape[:-2], g.shape[-1], g.shape[-2]).swapaxes(-1, -2)
    for axes in subsets(g.ndim):
        yield Slip("flipped", f"it is flipped along {axes_in_words(axes)}"), np.flip(g, axes)


class RightPass:
    """A finished backward pass, as far back as one input.

    That is one array, or a list of `Value`s. `ends` has, for each, the nodes that stand for it.
    """

    def __init__(
        self,
        order: Sequence[Node],
        gradients: Gradients,
        ends: Sequence[Sequence[Node]],
        name: Callable[[Node], str | None],
        stops: Collection[Node] = (),
    ) -> None:
        self.ends, self.gradients, self.name = ends, gradients, name
        self.starts = {node for nodes in ends for node in nodes}
        order = downstream(order, self.starts)
        # A maximum that is only subtracted for safety gets no gradient, and people leave it out.
        top = max(float(np.abs(peek(g)).max(initial=0)) for g in gradients.values())
        maxima = (n for n in order if n.op is max_op and n in gradients and n not in self.starts)
        stops = {*stops, *(n for n in maxima if np.all(abs(peek(gradients[n])) < 1e-6 * top))}
        self.order = [node for node in order if node not in stops]
        self.inside = set(self.order)
        self.records = {
            node: record
            for node in order
            if node in gradients and node not in self.starts and (record := node.record)
        }
        self.counts = counts_in([shape_of(node) for node in order])
        self.parts: dict[Node, dict[Node, Array]] = {}  # what each node gets from each user
        for user, record in self.records.items() if len(order) <= MOST_NODES else ():
            for source, part in self._parts(user, record).items():
                self.parts.setdefault(source, {})[user] = part

    def _parts(self, user: Node, record: Record, g: Array | None = None) -> dict[Node, Array]:
        sources = [x if x in self.inside else None for x in record.sources]
        parts = contributions(record, self.gradients[user] if g is None else g, sources)
        found: dict[Node, Array] = {}
        for source, part in zip(sources, parts, strict=True):
            if source is not None and part is not None:
                found[source] = found.get(source, 0) + peek(part)
        return found

    def _effect(self, errors: dict[Node, Array]) -> Number:
        found = pull(self.order, list(errors), list(errors.values()), self.starts)
        sums = [sum(peek(found.get(x, np.zeros(shape_of(x)))) for x in xs) for xs in self.ends]
        return np.nan_to_num(np.array(sums).ravel())

    def explain(self, error: Array, rounding: float) -> Slip | None:
        """The slip that leaves this error in the input's gradient, if there is one."""
        error = np.nan_to_num(error.ravel())
        slack = 1e-3 * abs(error).max() + min(rounding, 0.05 * abs(error).max())

        def fits(effect: Array) -> bool:
            return bool(abs(effect - error).max() <= slack)

        for slip, errors in self._overwritten_by_an_index():
            if fits(self._effect(errors)):
                return slip
        for path, errors in self._paths():
            carried = self._effect(errors)
            if fits(-carried):
                return Slip("path", f"{path} {'are' if len(errors) > 1 else 'is'} missing")
            unit = carried / (abs(carried).max() or 1)
            more = float(error @ unit / (carried @ unit or 1))
            scaling = scaled(1 + more, self.counts, 1e-3, int(np.count_nonzero(error)) > 2)
            if scaling is not None and fits(more * carried):
                return scaling._replace(words=f"on {path}, {scaling.words}")
        for slip, errors in itertools.chain(self._overwritten_at_a_fork(), self._in_one_rule()):
            if fits(self._effect(errors)):
                return slip
        return None

    def _paths(self) -> Iterator[tuple[str, dict[Node, Array]]]:
        """The gradient that each path carries. One path has many nodes: the best name is first."""
        through = {
            node: peek(self.gradients[node])
            for node in self.parts
            if node in self.records and node in self.inside
        }
        reductions = {n: g for n, g in through.items() if "keepdims" in self.records[n].params}
        named = [node for node in (*reductions, *through) if self.name(node)]
        for node in dict.fromkeys([*named, *reductions]):
            yield f"the path through {self._called(node)}", {node: through[node]}
        for source, parts in self.parts.items():
            for user, part in parts.items() if len(parts) > 1 else ():
                ends = f"from {self._called(source)} to {self._called(user)}"
                yield f"the path {ends}", {source: part}
        if len(reductions) > 1:
            names = dict.fromkeys(self._called(node) for node in self.order if node in reductions)
            yield f"the paths through {listed(list(names))}", reductions

    def _called(self, node: Node) -> str:
        name = self.name(node)
        return f"`{name}`" if name else f"the {node.op.name if node.op else 'input'}"

    def _overwritten_by_an_index(self) -> Iterator[tuple[Slip, dict[Node, Array]]]:
        for source, parts in self.parts.items():
            for user in (user for user in parts if user.op is gather):
                _, _, _, (x, *indices), params, _, _ = self.records[user]
                places = gather.forward(np.arange(x.size).reshape(x.shape), *indices, **params)
                last = np.zeros(x.shape)
                last.flat[np.ravel(places)] = np.ravel(self.gradients[user])
                words = "a repeated index overwrites what was there (use `np.add.at`)"
                yield OVERWRITTEN._replace(words=words), {source: last - parts[user]}

    def _overwritten_at_a_fork(self) -> Iterator[tuple[Slip, dict[Node, Array]]]:
        for source, parts in self.parts.items():
            for way in (1, -1) if len(parts) > 1 else ():
                kept = np.zeros(shape_of(source))
                for part in list(parts.values())[::way]:
                    kept = np.where(part != 0, part, kept)
                slip = OVERWRITTEN._replace(words=f"at {self._called(source)}, {OVERWRITTEN.words}")
                yield slip, {source: kept - sum(parts.values())}

    def _in_one_rule(self) -> Iterator[tuple[Slip, dict[Node, Array]]]:
        for source, parts in self.parts.items():
            for user, right in parts.items():
                for slip, wrong in self._misread(user, source):
                    if wrong.size == right.size:
                        yield slip, {source: wrong.reshape(right.shape) - right}

    def _misread(self, user: Node, source: Node) -> Iterator[tuple[Slip, Array]]:
        """What `user` would send to `source` with a factor left out, or by another axis."""
        record, g = self.records[user], peek(self.gradients[user])
        op, _, sources, values, params, out, work = record
        yield IGNORED, self._parts(user, record, np.ones_like(g)[()])[source]
        if op.elementwise:
            yield Slip("factor", f"the local derivative of {self._called(user)} is left out"), g
        if isinstance(axis := params.get("axis"), int | tuple):
            for axes in subsets(len(shape_of(source))):
                other = axes if isinstance(axis, tuple) else axes[0]
                turned = record._replace(params=params | {"axis": other})
                with suppress(ValueError, IndexError):  # then the user would have had an error too
                    wrong = self._parts(user, turned)[source]
                    yield Slip("axis", f"`{op.name}` is undone along the wrong axis"), wrong
        wanted = [x if x is source else None for x in sources]
        for part in op.pullback(g[()], out, values, params, wanted, work):
            for axes in subsets(np.ndim(part)) if np.shape(part) != shape_of(source) else ():
                words = f"it is summed over {axes_in_words(axes)}, which is the wrong one"
                yield Slip("axis", words), peek(part).sum(axes)
