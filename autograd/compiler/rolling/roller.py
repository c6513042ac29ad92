"""Does each group of scalar work as a few array ops, and notes where each result lies."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...node import Node, data_of
from ...operands import Array, Number, shape_of
from ...ops.elementwise import add, as_float, astype, identity, maximum
from ...ops.indexing import index
from ...ops.lists import EXTREMES, choose
from ...ops.reductions import max_op, min_op
from ...ops.shapes import broadcast_to
from ..program import guard
from ..record import Builder
from .gather import Gatherer
from .schedule import FEW, Group, size
from .work import Operands, Tap, Work

LARGE_PRODUCT = 1024  # multiplications; a smaller one is not worth a kernel of its own
Row = Operands


class Block(NamedTuple):
    """Dots of each of some rows with each of some others: a matrix product."""

    outer: list[Row]
    inner: list[Row]
    dots: Group  # row by row


class Roller:
    def __init__(self, builder: Builder) -> None:
        self.builder, self.gatherer = builder, Gatherer(builder)
        self._tracked = False

    def roll(self, groups: list[Group]) -> None:
        for group in groups:
            op, self._tracked = group[0].kind[:2]
            if size(group) < FEW and op is not choose:
                for each in group:
                    self._place([each], self._single(each), None)
            elif op is add:
                self._sums(group)
            elif op is choose:
                self._choices(group)
            elif op in EXTREMES:
                self._extremes(group)
            else:
                columns = zip(*[each.terms for each in group], strict=True)
                result = op(*[self.gatherer.column(column, self._tracked) for column in columns])
                self._place(group, result, f"{len(group):,}: {op.name}")

    def _single(self, each: Work) -> Number:
        def numbers(scalars: Operands) -> list[Number]:
            return [self.gatherer.scalar(x, self._tracked) for x in scalars]

        if each.kind[0] is not add:
            return each.kind[0](*numbers(each.terms))
        products = map(operator.mul, numbers(each.lefts), numbers(each.rights))
        terms = [*map(as_float, numbers(each.terms)), *products]
        signs = [*each.signs, *[each.sign] * len(each.lefts)]
        return _total([x if sign > 0 else -x for x, sign in zip(terms, signs, strict=True)])

    def _sums(self, group: Group) -> None:
        shapes: dict[tuple[int, int, int], list[Block]] = {}
        for block in _blocks([each for each in group if each.lefts]):
            shape = len(block.outer), len(block.inner), len(block.inner[0])
            shapes.setdefault(shape, []).append(block)
        rest = [each for each in group if not each.lefts]
        for (m, n, k), blocks in shapes.items():
            members = [each for block in blocks for each in block.dots]
            large = len(members) * k >= LARGE_PRODUCT or (len(shapes) == 1 and k > 2)
            if not large or m == n == 1 or min(m, n) == 1 >= k - 1:
                rest += members
                continue
            batch = (len(blocks),) * (len(blocks) > 1)
            a = self._matrix([row for block in blocks for row in block.outer]).reshape(*batch, m, k)
            if m > 2 and type(blocks[0].inner[0][0]) is Tap:  # weights can be fetched transposed
                columns = [column for block in blocks for column in zip(*block.inner, strict=True)]
                b = self._matrix(columns).reshape(*batch, k, n)
            else:
                rows = [row for block in blocks for row in block.inner]
                b = self._matrix(rows).reshape(*batch, n, k).mT
            title = "".join(f"{count} of " for count in batch) + f"{m}x{k} @ {k}x{n}: matmul"
            self._add_terms(members, (a @ b).reshape(-1), title)

        position = {each: i for i, each in enumerate(group)}
        for alike in _by_length(sorted(rest, key=position.__getitem__)):
            lefts, rights = [each.lefts for each in alike], [each.rights for each in alike]
            k = max(map(len, lefts))
            if k > 2:
                dots = (self._matrix(lefts) * self._matrix(rights)).sum(-1)
            else:
                products = map(operator.mul, self._columns(lefts), self._columns(rights))
                dots = functools.reduce(add, products) if k else None
            terms = k or max(len(each.terms) for each in alike)
            self._add_terms(alike, dots, f"{len(alike):,}x{terms}: {'dot' if k else 'sum'}")

    def _add_terms(self, group: Group, dots: Number, title: str) -> None:
        rows = [each.terms for each in group]
        signs = np.ones((len(group), width := max(map(len, rows))))
        for i, each in enumerate(group):
            signs[i, : len(each.signs)] = each.signs
        if width > 2:
            terms = [_signed(self._matrix(rows), signs).sum(-1)]
        else:
            terms = list(map(_signed, self._columns(rows), signs.T))
        if dots is not None:
            terms.insert(0, _signed(dots, np.array([each.sign for each in group], float)))
        self._place(group, _total(terms), title)

    def _extremes(self, group: Group) -> None:
        is_largest = EXTREMES[group[0].kind[0]] is maximum
        for alike in _by_length(group):
            rows = self._matrix([x.terms for x in alike], -math.inf if is_largest else math.inf)
            reduce = max_op if is_largest else min_op
            title = f"{len(alike):,}x{rows.shape[1]}: {reduce.name}"
            self._place(alike, reduce(rows, axis=(1,), keepdims=False), title)

    def _choices(self, group: Group) -> None:
        """All the lists that are chosen from go into one table."""
        lists = {items: i for i, items in enumerate(dict.fromkeys(x.terms[1:] for x in group))}
        table = self._matrix(list(lists))
        starts = np.array([lists[each.terms[1:]] for each in group]) * table.shape[1]
        chosen = self.gatherer.column(tuple([each.terms[0] for each in group]), False)
        result = index(table.reshape(-1), astype(chosen, np.int64) + starts)
        self._place(group, result, f"{len(group):,} of {table.size:,}: lookup")

    def _padded(self, rows: Sequence[Row], pad: float) -> list[Row]:
        width, filler = max(map(len, rows)), (self.builder.constant(pad).instruction,)
        return [row + filler * (width - len(row)) for row in rows]

    def _matrix(self, rows: Sequence[Row], pad: float = 0.0) -> Number:
        scalars = tuple(itertools.chain.from_iterable(self._padded(rows, pad)))
        return as_float(self.gatherer.vector(scalars, self._tracked)).reshape(len(rows), -1)

    def _columns(self, rows: Sequence[Row]) -> list[Number]:
        columns = zip(*self._padded(rows, 0.0), strict=True)
        return [as_float(self.gatherer.column(column, self._tracked)) for column in columns]

    def _place(self, group: Group, result: Number, title: str | None) -> None:
        builder = self.builder
        if title is not None:
            builder.rolled.append((sum(each.ops for each in group), title))
        if group[0].kind[0] is guard:
            return  # it has no result, and is in the recording already
        if title is not None and not shape_of(result):
            result = broadcast_to(result, len(group))
        data = builder.lift(data_of(result))
        entries = builder.entries(data) if data.shape else [data]
        for i, (each, entry) in enumerate(zip(group, entries, strict=True)):
            entry.instruction.example = entry.example
            if builder.home(entry.instruction) is not each.result:  # as a test made again is
                builder.homes.setdefault(each.result, entry.instruction)
            if self._tracked and isinstance(result, Node):
                self.gatherer.placed[each.result] = result, i  # type: ignore[assignment]


def _signed(x: Number, signs: Array) -> Number:
    return x if (signs > 0).all() else -x if (signs < 0).all() else x * signs


def _total(terms: list[Number]) -> Number:
    """Even the sum of one term is a node of its own, with a gradient of its own."""
    return functools.reduce(add, terms) if len(terms) > 1 else identity(terms[0]) if terms else 0.0


def _blocks(dots: Group) -> Iterator[Block]:
    """Rows on the left that meet the very same rows on the right make one block with those."""
    meetings: dict[Row, Group] = {}
    for each in dots:
        meetings.setdefault(each.lefts, []).append(each)
    blocks: dict[tuple[Row, ...], list[Group]] = {}
    for row in meetings.values():
        blocks.setdefault(tuple([each.rights for each in row]), []).append(row)
    position = {each: i for i, each in enumerate(dots)}
    for rights, rows in blocks.items():
        lefts = [row[0].lefts for row in rows]
        # Lay the results out in the order in which they were made, as they are likely to be read.
        if len(rights) > 1 and (len(rows) == 1 or position[rows[0][1]] < position[rows[1][0]]):
            yield Block(lefts, list(rights), list(itertools.chain(*rows)))
        else:
            yield Block(list(rights), lefts, list(itertools.chain(*zip(*rows, strict=True))))


def _by_length(group: Group) -> Iterator[Group]:
    """Parts in which padding each row to the longest at most doubles the work."""

    def lengths(each: Work) -> tuple[int, int]:
        return len(each.lefts), len(each.terms)

    if not group:
        return
    dots, terms = zip(*map(lengths, group), strict=True)
    if (max(dots) + max(terms)) * len(group) <= 2 * (sum(dots) + sum(terms)) + 8 * FEW:
        yield group
        return
    parts: dict[tuple[int, ...], Group] = {}
    for each in group:
        parts.setdefault(tuple([n.bit_length() for n in lengths(each)]), []).append(each)
    yield from parts.values()
