"""Sums of products over named axes. Arrays are laid out as matrices and multiplied in pairs."""

import math
import string
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..operands import Number, Shape, as_operand, shape_of
from . import reductions
from .diagonals import diagonal
from .elementwise import multiply
from .matmul import matmul
from .shapes import reshape, transpose

LETTERS = string.ascii_uppercase + string.ascii_lowercase


class Factor(NamedTuple):
    """An array, and a letter for each of its axes."""

    x: Number
    letters: str

    def laid_out(self, *groups: Sequence[str]) -> Number:
        """The array with one axis for each group of letters."""
        order = [self.letters.index(c) for group in groups for c in group]
        x = self.x if order == sorted(order) else transpose(self.x, order)
        return _in_shape(x, [math.prod(self.sizes(group)) for group in groups])

    def sizes(self, letters: Sequence[str]) -> list[int]:
        return [self.x.shape[self.letters.index(c)] for c in letters]

    def reduced_to(self, needed: str) -> "Factor":
        """A letter that comes twice takes the diagonal, and one that is not needed is summed."""
        x, letters = self
        for c in dict.fromkeys(letters):
            while letters.count(c) > 1:
                i, j = letters.index(c), letters.rindex(c)
                x = diagonal(x, 0, i, j)
                letters = letters[:i] + letters[i + 1 : j] + letters[j + 1 :] + c
        if axes := [i for i, c in enumerate(letters) if c not in needed]:
            x = reductions.sum(x, axes)
        return Factor(x, "".join(c for c in letters if c in needed))


def _in_shape(x: Number, shape: Sequence[int]) -> Number:
    return x if shape_of(x) == tuple(shape) else reshape(x, tuple(shape))


def _contract(a: Factor, b: Factor, needed: str) -> Factor:
    """The product of two factors, summed over the letters that are not needed afterwards."""
    a, b = a.reduced_to(needed + b.letters), b.reduced_to(needed + a.letters)
    batch = [c for c in a.letters if c in b.letters and c in needed]
    summed = [c for c in a.letters if c not in needed]
    rows = [c for c in a.letters if c not in b.letters]
    columns = [c for c in b.letters if c not in a.letters]
    if batch and not rows and not columns:  # many dot products, each too small for a matmul
        product = multiply(a.laid_out(*batch, summed), b.laid_out(*batch, summed))
        product = reductions.sum(product, -1) if summed else product
    else:
        left, right = a.laid_out(*batch, rows, summed), b.laid_out(*batch, summed, columns)
        product = matmul(left, right) if summed else multiply(left, right)
    shape = a.sizes(batch + rows) + b.sizes(columns)
    return Factor(_in_shape(product, shape), "".join(batch + rows + columns))


def _spell(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with spare letters in place of `...`."""
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(shapes):
        raise ValueError(f"the subscripts are for {len(terms)} operands")
    if not arrow:
        result = "..." + "".join(c for c in LETTERS if given.count(c) == 1)
    spare, most = "".join(c for c in LETTERS if c not in subscripts), 0
    for i, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        unnamed = max(len(shape) - len(term) + 3, 0) if "..." in term else 0
        terms[i], most = term.replace("...", spare[:unnamed][::-1], 1), max(most, unnamed)
        if len(terms[i]) != len(shape) or not set(terms[i]) <= set(LETTERS):
            raise ValueError(f"{term!r} is not a letter for each axis of shape {shape}")
    if most and "..." not in result:
        raise ValueError("the result needs a ... too")
    result = result.replace("...", spare[:most][::-1], 1)
    if len(set(result)) < len(result) or not set(result) <= set("".join(terms)):
        raise ValueError("the result's letters must differ, and each must be an operand's")
    return terms, result


@lru_cache(maxsize=256)
def _plan(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, dict[str, int], Any]:
    """The letters, the length of each, and a cheap order in which to multiply the operands."""
    terms, result = _spell(subscripts, shapes)
    lengths: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for c, size in zip(term, shape, strict=True):
            known = lengths.get(c, 1)
            if size != shape[term.index(c)] or (size != known and 1 not in (size, known)):
                raise ValueError(f"the axes that are matched have lengths {known} and {size}")
            lengths[c] = size if known == 1 else known
    blanks = [np.broadcast_to(0.0, shape) for shape in shapes]
    path, _ = np.einsum_path(f"{','.join(terms)}->{result}", *blanks, optimize=("greedy", 2**62))
    return terms, result, lengths, path[1:]


def _from_lists(*items: Any) -> tuple[str, Sequence[Any]]:
    """NumPy's other spelling, `einsum(a, [0, 1], b, [1], [0])`, as subscripts and operands."""

    def spelt(axes: Any) -> str:
        return "".join("..." if a is Ellipsis else LETTERS[a] for a in axes)

    result = f"->{spelt(items[-1])}" if len(items) % 2 else ""
    return ",".join(map(spelt, items[1::2])) + result, items[:-1:2]


def einsum(subscripts: Any, *operands: Any, optimize: Any = True) -> Number:
    """NumPy's `einsum`, as in `einsum("ij,jk->ik", a, b)`. It always chooses a cheap order."""
    arrays: Sequence[Any] = operands
    if not isinstance(subscripts, str):
        subscripts, arrays = _from_lists(subscripts, *operands)
    arrays = [as_operand(x, "einsum") for x in arrays]
    shapes = tuple(map(shape_of, arrays))
    try:
        terms, result, lengths, path = _plan(subscripts, shapes)
    except ValueError as error:
        listed = " and ".join(map(str, shapes))
        raise ValueError(f"einsum {subscripts!r} on shapes {listed}: {error}") from None
    factors = []
    for x, term in zip(arrays, terms, strict=True):
        # An axis of length 1 that is broadcast may as well not be there.
        kept = "".join(c for c, size in zip(term, shape_of(x), strict=True) if size == lengths[c])
        factors.append(Factor(_in_shape(x, [lengths[c] for c in kept]), kept))
    for step in path:
        product, *chosen = [factors.pop(i) for i in sorted(step, reverse=True)][::-1]
        while chosen:
            other = chosen.pop(0)
            needed = result + "".join(factor.letters for factor in factors + chosen)
            product = _contract(product, other, needed)
        factors.append(product)
    return factors[0].reduced_to(result).laid_out(*result)


def tensordot(a: Number, b: Number, axes: Any = 2) -> Number:
    """The sum over the last `axes` axes of a and the first of b, or over (a's axes, b's axes)."""
    a, b = as_operand(a, "tensordot"), as_operand(b, "tensordot")
    left, right = shape_of(a), shape_of(b)
    if not np.iterable(axes):
        axes = range(-axes, 0), range(axes)
    ours = normalize_axis_tuple(axes[0], len(left), "tensordot")
    theirs = normalize_axis_tuple(axes[1], len(right), "tensordot")
    if [left[i] for i in ours] != [right[j] for j in theirs]:
        raise ValueError(f"tensordot: axes {ours} of {left} do not match axes {theirs} of {right}")
    first, second = LETTERS[: len(left)], list(LETTERS[len(left) :][: len(right)])
    for i, j in zip(ours, theirs, strict=True):
        second[j] = first[i]
    needed = "".join(set(first).symmetric_difference(second))
    return _contract(Factor(a, first), Factor(b, "".join(second)), needed).x
