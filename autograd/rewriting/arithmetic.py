"""Sums and products, seen as lists of parts in any order and grouping.

The two work alike. A part of a sum has a coefficient for its weight, and a part of a product has
the power 1 or -1. So a - 2b is [(1, a), (-2, b)], and both a / b and a * b**-1 are
[(1, a), (-1, b)].
"""

from collections.abc import Callable, Collection
from fractions import Fraction
from typing import Any, NamedTuple

from ..ops import elementwise as e
from ..ops.reductions import sum_op
from .expressions import Expr, entrywise, literal

Weight = Any  # an int or a Fraction, so that no constant is ever rounded into a match
Weighted = tuple[Weight, Expr]
Path = tuple[int, ...]
REACH = 16  # parts of one sum or product. It keeps the work for each node bounded.
ONE, MINUS_ONE = literal(1), literal(-1)


class Piece(NamedTuple):
    path: Path  # the way to it from the whole
    weight: Weight
    expr: Expr


def ratio(a: Weight, b: Weight) -> Weight:
    return a * b if b in (1, -1) else Fraction(a) / b


def _weight(x: Expr) -> Weight:
    if x.number is None or not 1e-15 < abs(x.number) < 1e15:
        return None
    return int(x.number) if x.number % 1 == 0 else Fraction(x.number)


def terms(x: Expr) -> list[Weighted]:
    """The parts that one step adds up; none if it is no such step."""
    op, args = x.op, x.args
    if op is e.add or op is e.subtract:
        return [(1, args[0]), (1 if op is e.add else -1, args[1])]
    if op is e.negative:
        return [(-1, args[0])]
    if op is e.multiply or op is e.divide:
        if (weight := _weight(args[1])) is not None:
            return [(weight if op is e.multiply else ratio(1, weight), args[0])]
        if op is e.multiply and (weight := _weight(args[0])) is not None:
            return [(weight, args[1])]
    return []


def factors(x: Expr) -> list[Weighted]:
    """The parts that one step multiplies together."""
    op, args = x.op, x.args
    if op is e.multiply or op is e.divide:
        return [(1, args[0]), (1 if op is e.multiply else -1, args[1])]
    if op is e.negative:
        return [(1, MINUS_ONE), (1, args[0])]
    if op is e.power and (n := args[1].number) is not None and n in (-2, -1, 2):
        return [(1 if n > 0 else -1, args[0])] * int(abs(n))
    return []


def unscaled(x: Expr) -> Weighted:
    """(-2, z) for -z * 2."""
    weight = 1
    for _ in range(REACH):
        if len(parts := terms(x)) != 1:
            break
        weight, x = weight * parts[0][0], parts[0][1]
    return weight, x


def scaled(weight: Weight, x: Expr) -> Expr:
    if weight == 1:
        return x
    inner, x = unscaled(x)
    weight *= inner
    if x.number is not None:
        return literal(x.number * float(weight))
    if weight in (1, -1):
        return x if weight == 1 else entrywise(e.negative, x)
    if float(weight) != weight and float(1 / weight) == 1 / weight:
        return entrywise(e.divide, x, literal(float(1 / weight)))
    return entrywise(e.multiply, literal(float(weight)), x)


def added(a: Weighted, b: Weighted) -> Weighted:
    if a[0] < 0 < b[0]:
        a, b = b, a
    sign = 1 if a[0] > 0 else -1
    op = e.add if a[0] * b[0] > 0 else e.subtract
    return sign, entrywise(op, scaled(abs(a[0]), a[1]), scaled(abs(b[0]), b[1]))


def multiplied(a: Weighted, b: Weighted) -> Weighted:
    if a[0] < 0 < b[0]:
        a, b = b, a
    for (_, x), other in ((a, b), (b, a)):
        if x.number in (1, -1):
            return other[0], scaled(int(x.number), other[1])
    return a[0], entrywise(e.multiply if a[0] == b[0] else e.divide, a[1], b[1])


def reciprocal(x: Expr) -> Expr:
    parts = [part for part in factors(x) if part[1].number != 1]
    return parts[0][1] if [w for w, _ in parts] == [-1] else entrywise(e.divide, ONE, x)


def _may_cancel(parts: list[Weighted]) -> bool:
    """1 - p, or 1 + x if x may be negative. Its digits come from this very step, so it is not
    regrouped: where x is -1, (1 + x) + eps is eps, but 1 + (x + eps) is 0."""
    if len(parts) != 2 or (parts[0][1].number is None) == (parts[1][1].number is None):
        return False
    (a, x), (b, y) = parts
    (c, x), (d, y) = unscaled(x), unscaled(y)
    sign = a * b * c * d * (x.number or y.number or 0)
    return bool(sign < 0 or (sign > 0 and not (_is_positive(x) or _is_positive(y))))


def _is_positive(x: Expr) -> bool:
    parts = [(weight, part.key) for weight, part in factors(x)]
    is_square = len(parts) == 2 and parts[0] == parts[1]
    return is_square or x.op is e.exp or (x.op is sum_op and x.args[0].op is e.exp)


class Operation(NamedTuple):
    """Addition or multiplication."""

    split: Callable[[Expr], list[Weighted]]
    join: Callable[[Weighted, Weighted], Weighted]

    def pieces(self, whole: Expr) -> list[Piece]:
        """The whole, its parts, their parts and so on, the nearest first."""
        found = [Piece((), 1, whole)]
        alone = True
        for path, weight, x in found:
            parts = self.split(x)
            if len(found) < 2 * REACH and (alone or self is PRODUCT or not _may_cancel(parts)):
                found += [Piece((*path, i), weight * w, part) for i, (w, part) in enumerate(parts)]
            alone = alone and len(parts) == 1
        return found

    def leaves(self, whole: Expr) -> list[Weighted]:
        """The smallest pieces."""
        pieces = self.pieces(whole)
        opened = {path[:-1] for path, _, _ in pieces[1:]}
        return [(weight, x) for path, weight, x in pieces if path not in opened]

    def without(self, whole: Expr, paths: Collection[Path]) -> Weighted | None:
        """What is left when these pieces are taken out, grouped as it was."""
        if not paths:
            return 1, whole
        if () in paths:
            return None
        left = []
        for i, (weight, part) in enumerate(self.split(whole)):
            rest = self.without(part, [path[1:] for path in paths if path[0] == i])
            if rest is not None and not (self is SUM and rest[1].number == 0):
                left.append((weight * rest[0], rest[1]))
        return self.join(*left) if len(left) == 2 else left[0] if left else None


SUM, PRODUCT = Operation(terms, added), Operation(factors, multiplied)


def equal(a: Expr, scale: Weight, b: Expr) -> bool:
    """Whether a = scale * b, whatever the order of their terms."""

    def total(scale: Weight, x: Expr) -> dict[Any, list[Weight]]:
        found: dict[Any, list[Weight]] = {}
        for weight, part in SUM.leaves(x):
            found.setdefault(part.key, []).append(scale * weight)
        return {key: sorted(weights) for key, weights in found.items()}

    if a.key == b.key:
        return bool(scale == 1)
    return a.shape == b.shape and total(1, a) == total(scale, b)
