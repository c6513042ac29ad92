"""SymPy expressions that stand for arrays, and broadcast as NumPy's do.

A symbol is a whole array. Axes are counted from the end, and a sum keeps its axis as a 1, so
`e / Summed(e)` is a softmax as it stands. SymPy itself knows nothing about the functions here.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import sympy
from sympy import Expr, Function, Tuple

Lengths = tuple[Expr, ...]  # a shape, whose sizes may be symbols
ONE = sympy.S.One

# mypy: disable-error-code="misc"


class OfArrays(Function):
    is_commutative = True  # which SymPy would doubt, for the axes among the arguments


class Reduced(OfArrays):
    """(x, axes, their lengths)"""


class Summed(Reduced):
    """The sum over the axes."""


class Mean(Reduced):
    """The mean over the axes."""


class Largest(Reduced):
    """The maximum over the axes."""


class Smallest(Reduced):
    """The minimum over the axes."""


class MatrixProduct(OfArrays):
    """(a, b, the shape of a, the shape of b)"""


class Moved(OfArrays):
    """(x, for each axis of the result, the axis of x that it is; 0 for a new one)"""


class Positions(OfArrays):
    """(n): the array 0, 1, ..., n - 1."""


class Chosen(OfArrays):
    """(y, j): 1 for the class j that the label y names, and 0 for the others."""


class Holds(OfArrays):
    """(u, below, at, above): the second, third or fourth, each 0 or 1, as u is < 0, 0 or > 0."""


class Where(OfArrays):
    """(condition, a, b)"""


class Greater(OfArrays):
    """(a, b): the larger, entry by entry."""


class Lesser(OfArrays):
    """(a, b): the smaller, entry by entry."""


class Held(OfArrays):
    """(x): x as a constant."""


class Summands(OfArrays):
    """A sum that SymPy neither sorts nor works out, so that it can be shown as it arose."""


class Factors(OfArrays):
    """The same for a product."""


class Unknown(OfArrays):
    """(name, shape or (), *inputs): an op that algebra knows nothing about."""


ARRANGING = (Reduced, MatrixProduct, Moved)  # what does not work entry by entry


def operands(atom: Expr) -> Sequence[Expr]:
    """The arguments that are quantities, and not axes or shapes."""
    args: Sequence[Expr] = atom.args
    if isinstance(atom, Reduced | Moved | Holds):
        return args[:1]
    if isinstance(atom, MatrixProduct):
        return args[:2]
    return () if isinstance(atom, Positions) else args[2:] if isinstance(atom, Unknown) else args


def with_operands(atom: Expr, new: Sequence[Expr]) -> Expr:
    start = 2 * isinstance(atom, Unknown)
    if tuple(new) == tuple(operands(atom)):
        return atom
    return atom.func(*atom.args[:start], *new, *atom.args[start + len(new) :])


def entrywise(atom: Expr) -> bool:
    return not isinstance(atom, ARRANGING) and not (isinstance(atom, Unknown) and atom.args[1])


class Space:
    """The shape of each symbol, and so of any expression."""

    def __init__(self) -> None:
        self.shapes: dict[Expr, Lengths] = {}

    def shape(self, x: Expr) -> Lengths:
        if x not in self.shapes:
            self.shapes[x] = self._shape(x)
        return self.shapes[x]

    def _shape(self, x: Expr) -> Lengths:
        if isinstance(x, Positions):
            return tuple(x.args)
        if isinstance(x, Unknown) and x.args[1]:
            return tuple(x.args[1][0])
        if isinstance(x, Moved):
            return tuple(self.length(x.args[0], axis) if axis else ONE for axis in x.args[1])
        if isinstance(x, MatrixProduct):
            a, b = map(tuple, x.args[2:])
            return (*_broadcast([a[:-2], b[:-2]]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))
        if isinstance(x, Reduced):
            inner, axes = self.shape(x.args[0]), x.args[1]
            if self.axes(x.args[0]) <= set(map(int, axes)):
                return ()
            if self.drops_axes(x):
                return inner[len(axes) :]
            return tuple(ONE if a in axes else n for a, n in enumerate(inner, -len(inner)))
        return _broadcast([self.shape(arg) for arg in operands(x)])

    def drops_axes(self, x: Expr) -> bool:
        """Whether a reduction is over the first axes, whose 1s broadcasting would put back."""
        first = -len(self.shape(x.args[0]))
        return tuple(x.args[1]) == tuple(range(first, first + len(x.args[1])))

    def length(self, x: Expr, axis: int) -> Expr:
        shape = self.shape(x)
        return shape[axis] if -axis <= len(shape) else ONE

    def axes(self, x: Expr) -> set[int]:
        """The axes along which x varies."""
        shape = self.shape(x)
        return {axis for axis, n in enumerate(shape, -len(shape)) if n != 1}

    def reduced(self, kind: Any, x: Expr, lengths: dict[int, Expr]) -> Expr:
        """A sum, mean or extreme over some axes. Along one that x lacks, x is just repeated."""
        axes = sorted(self.axes(x) & lengths.keys())
        repeats = [n for axis, n in lengths.items() if axis not in axes and kind is Summed]
        inner = kind(x, Tuple(*axes), Tuple(*map(lengths.get, axes))) if axes else x
        return sympy.Mul(*repeats, inner)

    def moved(self, x: Expr, sources: Sequence[int]) -> Expr:
        """x with its axis `sources[k]` as the k-th; 0 makes a new axis."""
        varying = self.axes(x)
        sources = [int(axis) if int(axis) in varying else 0 for axis in sources]
        if isinstance(x, Moved):
            return self.moved(x.args[0], [axis and x.args[1][axis] for axis in sources])
        in_place = all(axis in (0, place) for place, axis in enumerate(sources, -len(sources)))
        if in_place and len(self.shape(x)) <= len(sources):
            return x
        swap = [*range(-len(sources), -2), -1, -2]
        if (
            isinstance(x, MatrixProduct)
            and sources == swap
            and all(len(s) == len(swap) for s in x.args[2:])
        ):
            b, a = (self.moved(factor, swap) for factor in x.args[:2])  # (AB)ᵀ = Bᵀ Aᵀ
            return MatrixProduct(a, b, *[Tuple(*[s[axis] for axis in swap]) for s in x.args[:1:-1]])
        if operands(x) and entrywise(x):
            return with_operands(x, [self.moved(arg, sources) for arg in operands(x)])
        return Moved(x, Tuple(*sources))


def lengths_of(x: Expr) -> dict[int, Expr]:
    """The axes of a reduction, each with its length."""
    return dict(zip(map(int, x.args[1]), x.args[2], strict=True))


def _broadcast(shapes: Sequence[Lengths]) -> Lengths:
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=ONE)
    return tuple(next((n for n in column if n != 1), ONE) for column in columns)[::-1]
