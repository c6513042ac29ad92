"""Puts scalars into an array, by the cheapest way that their places in memory allow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...node import Node, Record
from ...operands import Array, Number
from ...ops.elementwise import astype, identity
from ...ops.indexing import getitem, index
from ...ops.shapes import concatenate, stack
from ...ops.variadic import Variadic
from ...tensor import Tensor
from ..program import Instruction, dense
from ..record import Builder
from ..traced import Traced
from .work import Operands, Tap


def _to_each(g: Number, out: Number, *numbers: Number) -> list[Number]:
    if type(g) is Traced:
        return g.builder.entries(g)
    return [getitem(g, key=(i,)) for i in range(len(numbers))]


# The numbers of many nodes as one array. It is `stack`, at a fraction of the cost for each.
tapped = Variadic("stack", lambda *numbers: stack(numbers), _to_each)


class Gatherer:
    """With `tracked`, what it gives is a `Tensor` whose gradient flows back to each scalar."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.placed: dict[Instruction, tuple[Tensor, int]] = {}  # the differentiated ops, once done
        self.taps: list[Node] = []  # the nodes through which gradients leave the rolled graph
        self._made: dict[tuple[Operands, bool], Number] = {}
        self._examples: dict[Instruction, Array] = {}

    def scalar(self, x: Instruction, tracked: bool) -> Number:
        if tracked and x in self.placed:
            array, i = self.placed[x]
            return getitem(array, key=(i,)) if array.shape else array
        number, source = self._home(x), x.source if tracked and isinstance(x, Tap) else None
        value = Traced(self.builder, number, number.example)
        if source is None:
            return number.detail if number.kind == "constant" else value
        if x not in self.placed:
            out = Traced(self.builder, number, np.asarray(number.example, float))
            self.placed[x] = self._tap(Record(identity, (source,), (source,), (value,), {}, out)), 0
        return self.placed[x][0]

    def column(self, scalars: Operands, tracked: bool) -> Number:
        """An operand of an elementwise op, which may be one number for all."""
        alike = scalars.count(scalars[0]) == len(scalars)
        return self.scalar(scalars[0], tracked) if alike else self.vector(scalars, tracked)

    def vector(self, scalars: Operands, tracked: bool) -> Number:
        key = (scalars, tracked)  # the weights of a recurrent net are asked for at every step
        if key not in self._made:
            self._made[key] = self._vector(scalars, tracked)
        return self._made[key]

    def _vector(self, scalars: Operands, tracked: bool) -> Number:
        # Some lie in an array already. The others are put into one, by their kind.
        arrays: dict[Any, tuple[list[Instruction], list[int]]] = {}
        loose: dict[Any, list[Instruction]] = {}
        array: Any
        for x in dict.fromkeys(scalars):
            if tracked and type(x) is Tap and x.source is not None:
                loose.setdefault(Tap, []).append(x)
                continue
            if tracked and x in self.placed:
                array, i = self.placed[x]
                if not array.shape:
                    loose.setdefault(Tensor, []).append(x)
                    continue
            elif (home := self._home(x)).kind == "view" and home.base.size > 1:
                array, i = home.base, home.detail.offset
                self._example_of(array)[i] = home.example
            else:
                kind = home.detail if home.kind == "input" else home.kind == "constant"
                loose.setdefault(kind, []).append(x)
                continue
            members, places = arrays.setdefault(array, ([], []))
            members.append(x)
            places.append(i)

        parts: list[Number] = []
        position: dict[Instruction, int] = {}
        length = 0
        for array, (members, places) in arrays.items():
            whole = self._flat(array) if isinstance(array, Instruction) else array
            if len(arrays) + len(loose) == 1:
                start, stop = 0, len(whole)
            else:
                start, stop = min(places), max(places) + 1
            parts.append(whole if stop - start == len(whole) else whole[start:stop])
            position.update(zip(members, [i + length - start for i in places], strict=True))
            length += stop - start
        for kind, members in loose.items():
            parts.append(self._together(kind, members))
            position.update(zip(members, range(length, length + len(members)), strict=True))
            length += len(members)
        order = np.fromiter(map(position.__getitem__, scalars), np.int64, len(scalars))
        if len(parts) == 1:
            return _take(parts[0], order)
        # Often it is the parts themselves in some order, as the inside of a row is with its ends.
        ends = np.cumsum([len(part) for part in parts])
        owners = np.searchsorted(ends, order, "right")
        runs = np.flatnonzero((np.diff(order) != 1) | (np.diff(owners) != 0)) + 1
        if len(runs) > len(parts) + 1:
            return _take(concatenate(parts), order)
        within = np.split(order - (ends - list(map(len, parts)))[owners], runs)
        return concatenate(map(_take, [parts[i] for i in owners[[0, *runs]]], within))

    def _together(self, kind: Any, members: Sequence[Any]) -> Number:
        if kind is Tensor:
            return stack([self.placed[x][0] for x in members])
        if kind is Tap:
            numbers = tuple([tap.args[0] for tap in members])
            out = astype(self.vector(numbers, False), np.float64)
            sources = [tap.source for tap in members]
            return self._tap(Record(tapped, sources, sources, [1.0] * len(members), {}, out))
        homes = list(map(self._home, members))
        examples = np.array([x.example for x in homes])
        if kind is True:
            return self.builder.constant(examples if examples.dtype == bool else examples * 1.0)
        if kind:  # numbers from outside, which can be fetched in any order at no cost
            made = Instruction("input", None, (), examples.shape, examples.dtype, tuple(homes))
            return Traced(self.builder, self.builder.append(made), examples)
        return stack([Traced(self.builder, x, x.example) for x in homes])

    def _tap(self, record: Record) -> Tensor:
        node = Tensor.made_by(record, record.out)
        self.taps.append(node)
        return node

    def _home(self, x: Instruction) -> Instruction:
        return self.builder.home(x.args[0] if type(x) is Tap else x)

    def _example_of(self, array: Instruction) -> Array:
        """Only the entries that are taken from it are ever filled in."""
        if array not in self._examples:
            self._examples[array] = np.zeros(array.size, array.dtype)
        return self._examples[array]

    def _flat(self, array: Instruction) -> Traced:
        flat = self.builder.view(array, (array.size,), dense((array.size,)))
        return Traced(self.builder, flat, self._examples[array])


def _take(array: Number, order: Array) -> Number:
    """array[order]: a slice if it can be, and else in rows that are as long as they can be."""
    starts = np.flatnonzero(np.diff(order, prepend=-2) != 1)  # of each run of neighbours
    first, n = int(order[0]), len(order)
    if len(starts) == 1:
        return array if n == len(array) else array[first : first + n]
    low, high = int(order.min()), int(order.max()) + 1
    width = int(np.gcd.reduce([*starts, *(order[starts] - low), n]))
    rows = array if high - low == len(array) else array[low:high]
    return index(rows.reshape(-1, width), (order[::width] - low) // width).reshape(-1)
