"""Shortens a formula on arrays, knowing nothing of where its symbols came from.

A sum is linear, and what is the same along its axis comes out of it. A formula with a kink is
taken case by case. The rest is a ratio of polynomials.
"""

import time
from collections.abc import Callable, Iterator

import sympy
from sympy import Add, Expr, Mul, S

from . import arrays
from .arrays import (
    Chosen,
    Factors,
    Greater,
    Held,
    Holds,
    Lesser,
    MatrixProduct,
    Mean,
    Moved,
    Reduced,
    Space,
    Summands,
    Summed,
    Where,
    lengths_of,
    operands,
    with_operands,
)
from .rational import Ratio, as_power, length, product
from .steps import TooLarge

MAX_SECONDS = 10
MAX_KINKS = 3  # in one formula: each triples the work
MAX_SPLITS = 200  # into cases, in one derivation
MAX_PRODUCTS = 40  # into which one sum is split


class Algebra(Space):
    def __init__(self) -> None:
        super().__init__()
        self.varying: set[Expr] = set()  # the symbols that depend on what is differentiated for
        self._known: dict[tuple[Expr, bool], Expr] = {}
        self._spellings: dict[Expr, Expr] = {}
        self.start_clock()

    def start_clock(self) -> None:
        self._deadline, self._splits = time.thread_time() + MAX_SECONDS, 0

    def differentiate_for(self, varying: set[Expr]) -> None:
        self.varying, self._known = varying, {}

    def short(self, x: Expr, split: bool = False) -> Expr:
        """A short form of x. With `split`, Σ(a + b) becomes Σa + Σb, so that more can cancel."""
        if x.is_Atom:
            return x
        if (x, split) not in self._known:
            if time.thread_time() > self._deadline:
                raise TooLarge(f"derive: gave up after {MAX_SECONDS} s. Derive a part of f")
            self._known[x, split] = self._by_cases(self._inside(x, split), split)
        return self._known[x, split]

    def equal(self, a: Expr, b: Expr) -> bool:
        return bool(a == b or self.short(a - b, True) == 0)

    def _arranged(self, x: Expr) -> Expr:
        ratio = Ratio.of(x)
        return x if ratio is None else min(ratio.shortest(), product(x), key=length)

    def _spelling(self, x: Expr) -> Expr:
        """One spelling for all that equal x, so that their exps and logs are seen to be equal."""
        x = self.short(x)
        ratio = None if x.is_Atom else Ratio.of(x)
        return x if ratio is None else self._spellings.setdefault(ratio.shortest(), x)

    def _inside(self, x: Expr, split: bool) -> Expr:
        """x, with the argument of each function in it shortened."""
        if x.is_Atom:
            return x
        if isinstance(x, Add | Summands):
            return Add(*[self._inside(arg, split) for arg in x.args])
        if isinstance(x, Mul | Factors | Held):
            return Mul(*[self._inside(arg, split) for arg in x.args])
        if x.is_Pow and x.exp.is_Integer:
            return self._inside(x.base, split) ** x.exp
        if isinstance(x, Summed | Mean):
            lengths = lengths_of(x)
            count = Mul(*lengths.values()) if isinstance(x, Mean) else 1
            parts = _products(self._inside(x.args[0], True)) if split else x.args[:1]
            return Add(*[self._total(self.short(part, split), lengths) for part in parts]) / count
        if isinstance(x, Reduced):
            return self.reduced(x.func, self._spelling(x.args[0]), lengths_of(x))
        if isinstance(x, MatrixProduct | Moved):
            pairs = [self._without(self.short(arg, split), self.axes) for arg in operands(x)]
            rest = [part for _, part in pairs]
            whole = (
                self.moved(rest[0], x.args[1]) if isinstance(x, Moved) else with_operands(x, rest)
            )
            return Mul(*[scale for scale, _ in pairs], whole)
        if isinstance(x, Where):
            condition, a, b = (self.short(arg, split) for arg in x.args)
            if isinstance(condition, Chosen):
                return condition * a + (1 - condition) * b
            return (
                a if condition == 1 or a == b else b if condition == 0 else Where(condition, a, b)
            )
        if isinstance(x, sympy.exp):  # exp(a - log b) is exp(a) / b
            logs, rest = sympy.sift(Add.make_args(self.short(x.exp)), _is_log, binary=True)
            powers = [log.args[0] ** k for k, log in (term.as_coeff_Mul() for term in logs)]
            sign = -1 if Add(*rest).could_extract_minus_sign() else 1
            return Mul(*powers, sympy.exp(sign * self._spelling(sign * Add(*rest))))
        new = with_operands(x, [self._spelling(arg) for arg in operands(x)])
        if isinstance(new, sympy.log) and isinstance(new.args[0], sympy.exp):
            return new.args[0].exp
        return new

    def _without(self, x: Expr, varies: Callable[[Expr], object]) -> tuple[Expr, Expr]:
        """The factors of x that do not vary, and those that do."""
        inside, outside = sympy.sift(Mul.make_args(x), lambda f: bool(varies(f)), binary=True)
        return Mul(*outside), Mul(*inside)

    def _total(self, x: Expr, lengths: dict[int, Expr]) -> Expr:
        outside, inside = self._without(x, lambda factor: self.axes(factor) & lengths.keys())
        if isinstance(inside, Chosen) and (classes := self.axes(inside.args[1])) <= lengths.keys():
            others = [n for axis, n in lengths.items() if axis not in classes]
            return Mul(outside, *others)  # each row has one true class
        if isinstance(inside, Summed) and not lengths.keys() & lengths_of(inside).keys():
            return outside * self._total(inside.args[0], lengths | lengths_of(inside))
        for axis in sorted(lengths, reverse=True) if len(lengths) > 1 else ():
            if self._without(inside, lambda f, a=axis: a in self.axes(f))[0] != 1:  # type: ignore[misc]
                rest = {a: n for a, n in lengths.items() if a != axis}
                return outside * self._total(self._total(inside, {axis: lengths[axis]}), rest)
        return outside * self.reduced(Summed, inside, lengths)

    # Kinks

    def _by_cases(self, x: Expr, split: bool) -> Expr:
        kinks = list(self._kinks(x))
        selecting = [kink for kink in kinks if isinstance(kink[0], Holds)]
        if not kinks:
            return self._arranged(x)
        too_many = len({subject for _, subject, _ in kinks}) > MAX_KINKS
        if isinstance(x, Holds) or too_many or self._splits >= MAX_SPLITS:
            return x
        self._splits += 1

        subject = (selecting or kinks)[0][1]
        here = {atom: values for atom, u, values in kinks if u == subject}
        below, at, above = (
            self.short(at_this_level(x, {atom: v[k] for atom, v in here.items()}), split)
            for k in range(3)
        )
        bends = any(values[0] != values[2] for values in here.values())
        if _same(below, above):
            # Where f is smooth in spite of its spelling, the one point between is no exception.
            if _same(at, above) or (bends and subject.free_symbols & self.varying):
                return min(below, above, key=length)
            cases = self._choice(Holds(subject, 0, 1, 0), at, above)
        elif _same(at, below) or _same(at, above):
            cases = self._choice(Holds(subject, 0, int(_same(at, above)), 1), above, below)
        else:
            signs = [(1, 0, 0), (0, 1, 0), (0, 0, 1)]
            parts = zip(signs, (below, at, above), strict=True)
            cases = Add(*[self._choice(Holds(subject, *s), part, S.Zero) for s, part in parts])
        # A branch that is not taken may hold a NaN, so it has to stay apart from the other.
        return cases if selecting else min(self._arranged(x), cases, key=length)

    def _choice(self, condition: Expr, a: Expr, b: Expr) -> Expr:
        if a == 0:
            if b == 0:
                return S.Zero
            condition, a, b = Holds(condition.args[0], *[1 - s for s in condition.args[1:]]), b, a
        shared = set(Mul.make_args(a)) & set(Mul.make_args(b))
        if b == 0:  # a number is never a NaN
            scale, a = self._without(a, lambda f: any(not s.is_integer for s in f.free_symbols))
            return scale * Where(condition, a, b)
        a, b = (Mul(*[f for f in Mul.make_args(x) if f not in shared]) for x in (a, b))
        return Mul(*shared, Where(condition, a, b))

    def _kinks(self, x: Expr) -> Iterator[tuple[Expr, Expr, tuple[Expr, ...]]]:
        """Each function of the sign of some u: itself, u, and its values for -, 0 and +."""
        if isinstance(x, Holds):
            u, values = x.args[0], x.args[1:]
        elif isinstance(x, sympy.Abs | sympy.sign):
            u = x.args[0]
            values = (-u, S.Zero, u) if isinstance(x, sympy.Abs) else (-S.One, S.Zero, S.One)
        elif isinstance(x, Greater | Lesser):
            a, b = x.args
            u, values = a - b, (b, b, a) if isinstance(x, Greater) else (a, b, b)
        else:
            u = None
        if u is not None:
            sign = -1 if u.could_extract_minus_sign() else 1
            yield x, self._spelling(sign * u), tuple(values[::sign])
        if arrays.entrywise(x):
            for arg in operands(x):
                yield from self._kinks(arg)


def _same(a: Expr, b: Expr) -> bool:
    difference = Ratio.of(a - b)
    return difference is not None and not difference.above


def _is_log(term: Expr) -> bool:
    k, rest = term.as_coeff_Mul()
    return bool(k.is_Integer and isinstance(rest, sympy.log))


def _products(x: Expr) -> list[Expr]:
    """x as a sum of products. Denominators are not multiplied out."""
    if x.is_Add:
        terms = [term for arg in x.args for term in _products(arg)]
    elif x.is_Mul or (x.is_Pow and x.exp == 2):
        terms = [S.One]
        for factor in x.args if x.is_Mul else [x.base] * 2:
            terms = [a * b for a in terms[: MAX_PRODUCTS + 1] for b in _products(factor)]
    else:
        terms = [x]
    return terms if len(terms) <= MAX_PRODUCTS else [x]


def at_this_level(x: Expr, values: dict[Expr, Expr]) -> Expr:
    """Substitutes for one entry, and so not inside a sum, which runs over all of them."""
    if x in values:
        return values[x]
    if not arrays.entrywise(x):
        return x
    return with_operands(x, [at_this_level(arg, values) for arg in operands(x)])


def substituted(x: Expr, old: Expr, new: Expr) -> Expr:
    """x with `new` for `old`, in its powers too."""
    if x == old:
        return new
    # A sum that is a part of `new` stays, or it would come back inside itself. A condition stays,
    # since x == max(x) has to hold in floats. And log(1 + exp z) gains nothing as -log(1 - σ).
    whole = (
        isinstance(old, sympy.exp)
        and x.is_Function
        and arrays.entrywise(x)
        and not isinstance(x, sympy.exp | Where)
    )
    if x.is_Atom or isinstance(x, Holds) or (isinstance(x, Reduced) and new.has(x)) or whole:
        return x
    unit, size = as_power(old)[0]
    if not (x.is_Pow and x.exp.is_Integer) and any(base == unit for base, _ in as_power(x)):
        return Mul(
            *[
                new ** (k // size) * unit ** (k % size)
                if base == unit
                else substituted(base, old, new) ** k
                for base, k in as_power(x)
            ]
        )
    return with_operands(x, [substituted(arg, old, new) for arg in operands(x)])
