"""Rewrites a formula that was arranged for accuracy into the one that a textbook prints.

A fused rule says (1 - t) σ(z) - t σ(-z) so that nothing cancels. Multiplied out, with
σ(-z) = 1 - σ(z), that is σ(z) - t. Only identities are used here, never a derivative, and a result
is kept only if it has the numbers that the rule gave.
"""

import math
import operator
from collections import Counter
from fractions import Fraction
from functools import reduce

import numpy as np

from ..fused.sigmoid_ops import complement, sigmoid_op
from ..fused.softmax_ops import softmax_op
from ..ops import elementwise as ew, indexing, logic, reductions, shapes
from .notation import indicator
from .terms import Term

Product = frozenset[tuple[str, int]]  # the key of each factor, and its power
Sum = dict[Product, Fraction]  # each product, and its coefficient
ONE: Sum = {frozenset(): Fraction(1)}

# A fused rule compares numbers only to choose between equal forms: take the ordinary case.
ORDINARY = {logic.greater: {}, logic.not_equal: ONE}


def tidy(formula: Term, result: Term, named: Term) -> Term:
    """`formula` multiplied out and factored, with `named` in place of `result`."""
    tidied = _Algebra({result.key: named}).tidied(formula)
    exact = np.asarray(formula.value)
    room = 1e-4 * max(1.0, np.abs(exact[np.isfinite(exact)]).max(initial=0))
    return tidied if np.allclose(tidied.value, exact, 0, room, equal_nan=True) else formula


class _Algebra:
    def __init__(self, known: dict[str, Term]) -> None:
        self.known = known
        self.factors: dict[str, Term] = {}

    def tidied(self, term: Term) -> Term:
        return self.write(self.with_softmax(self.expand(term)))

    def factor(self, term: Term) -> Sum:
        term = self.known.get(term.key, term)
        self.factors.setdefault(term.key, term)
        return {frozenset({(term.key, 1)}): Fraction(1)}

    def expand(self, term: Term) -> Sum:
        op, args = term.op, term.args
        if (literal := term.literal) is not None and np.isfinite(literal):
            return _scaled(ONE, Fraction(literal))
        if op in (ew.add, ew.subtract):
            return _plus(self.expand(args[0]), self.expand(args[1]), 1 if op is ew.add else -1)
        if op is ew.negative:
            return _scaled(self.expand(args[0]), -1)
        if op is ew.multiply:
            return self.times(*map(self.expand, args))
        if op is ew.divide and args[0].op is ew.exp and args[1].key == (1 + args[0]).key:
            return self.factor(sigmoid_op(self.tidied(args[0].args[0])))
        if op is ew.divide:
            below = self.expand(args[1])
            ((product, size),) = (below if len(below) == 1 else self.factor(args[1])).items()
            inverse = {frozenset((key, -power) for key, power in product): 1 / size}
            return self.times(self.expand(args[0]), inverse)
        if op in ORDINARY:
            return ORDINARY[op]
        if op is ew.where and (condition := self.expand(args[0])) in ({}, ONE):
            return self.expand(args[1 if condition else 2])
        if op is sigmoid_op and args[0].op is ew.negative:
            return _plus(ONE, self.factor(sigmoid_op(args[0].args[0])), -1)
        if op is complement:
            return _plus(ONE, self.factor(sigmoid_op(args[0])), -1)
        if op is ew.sech2:
            tanh = self.factor(ew.tanh(args[0]))
            return _plus(ONE, self.times(tanh, tanh), -1)
        if op is ew.exp and args[0].op is indexing.pick:
            return self.factor(indexing.pick(ew.exp(args[0].args[0]), args[0].args[1]))
        if op is indexing.replace:
            return self._replaced(*args)
        if op is shapes.transpose_op:
            return self.factor(op(self.tidied(args[0]), **term.params))
        if op is reductions.sum_op:
            return self._summed(term)
        if op is indexing.getitem and not term.shape and len(term.params["key"]) == 1:
            return self._entry(term)
        return self.factor(term)

    def times(self, a: Sum, b: Sum) -> Sum:
        total: Sum = {}
        for left, p in a.items():
            for right, q in b.items():
                powers = Counter(dict(left))
                powers.update(dict(right))
                product = frozenset(
                    (key, 1 if self.factors[key].op is indicator else power)  # 1² is 1, 0² is 0
                    for key, power in powers.items()
                    if power
                )
                total = _plus(total, {product: p * q})
        return total

    def _substituted(self, total: Sum, change: dict[str, Term]) -> Sum:
        result: Sum = {}
        for product, size in total.items():
            part = _scaled(ONE, size)
            for key, power in sorted(product):
                (((key, _),),) = self.factor(change.get(key, self.factors[key]))
                part = self.times(part, {frozenset({(key, power)}): Fraction(1)})
            result = _plus(result, part)
        return result

    def _replaced(self, x: Term, labels: Term, new: Term) -> Sum:
        """x + 1(y, j) (new - x), where the entry that y picks from a row is the row's own."""
        chosen = self.factor(indicator(labels, Term(np.arange(x.shape[-1]), "j")))
        old, fresh = self.expand(x), self.expand(new)
        picks = {key: f.args[0] for key, f in self.factors.items() if f.op is indexing.pick}
        return _plus(old, self.times(chosen, _plus(self._substituted(fresh, picks), old, -1)))

    def _summed(self, term: Term) -> Sum:
        total: Sum = {}
        for product, size in self.expand(term.args[0]).items():
            chosen = [pair for pair in product if self.factors[pair[0]].op is indicator]
            rest = self._product(product.difference(chosen))
            if rest.shape != term.args[0].shape:
                return self.factor(term)
            if chosen:
                part = indexing.pick(rest, self.factors[chosen[0][0]].args[0])
            else:
                part = reductions.sum_op(rest, **term.params)
            total = _plus(total, self.factor(part), size)
        return total

    def _entry(self, term: Term) -> Sum:
        """One entry of a formula on arrays is that formula on their entries."""
        whole = term.args[0]
        whole = whole.args[0] if whole.op is shapes.reshape_op else whole
        place = tuple(map(int, np.unravel_index(term.params["key"][0], whole.shape)))

        def entry(x: Term) -> Term:
            if x.op is indicator:
                return indicator(entry(x.args[0]), place[-1])  # type: ignore[no-any-return]
            if np.size(x.value) == 1:
                return Term(np.asarray(x.value).item(), x.name, x.op, x.args, x.params)
            key = tuple(p % n for p, n in zip(place[-len(x.shape) :], x.shape, strict=True))
            return indexing.getitem(x, key=key)  # type: ignore[no-any-return]

        total = self.with_softmax(self.expand(whole))
        return self._substituted(total, {k: entry(self.factors[k]) for p in total for k, _ in p})

    def with_softmax(self, total: Sum) -> Sum:
        """exp(z - max z) / Σ exp(z - max z) is softmax(z)."""
        result: Sum = {}
        for product, size in total.items():
            part = {product: size}
            for key, power in sorted(product):
                below = self.factors[key]
                if power == -1 and below.op is reductions.sum_op and below.args[0].op is ew.exp:
                    above, (z,) = below.args[0], below.args[0].args
                    if (above.key, 1) in product:
                        z = z.args[0] if z.op is ew.subtract else z
                        rest = {product - {(key, -1), (above.key, 1)}: size}
                        part = self.times(rest, self.factor(softmax_op(z, axis=-1)))
            result = _plus(result, part)
        return result

    def write(self, total: Sum) -> Term:
        """The sum as a term, with what its products share taken outside the bracket."""
        if not total:
            return Term(0.0)
        powers = [dict(product) for product in total]
        shared = {
            key: min((p[key] for p in powers), key=abs)
            for key in powers[0]
            if all(p.get(key, 0) * powers[0][key] > 0 for p in powers)
        }
        sizes = set(map(abs, total.values()))
        common = math.lcm(*(size.denominator for size in sizes))
        size = sizes.pop() if len(sizes) == 1 else Fraction(1, common if common < 10**9 else 1)
        inside = self.times(total, {frozenset((k, -p) for k, p in shared.items()): 1 / size})
        bracket = None
        for product, part in sorted(inside.items(), key=lambda item: item[1] < 0):
            term = float(abs(part)) * self._product(product)
            if bracket is None:
                bracket = term if part > 0 else -term
            else:
                bracket = bracket + term if part > 0 else bracket - term
        above = self._product(frozenset(pair for pair in shared.items() if pair[1] > 0))
        below = self._product(frozenset((k, -p) for k, p in shared.items() if p < 0))
        if size.numerator == 1:
            return above * bracket / (below * size.denominator)  # type: ignore[no-any-return]
        return float(size) * above * bracket / below  # type: ignore[no-any-return]

    def _product(self, product: Product) -> Term:
        powers = dict(product)
        parts = [f ** powers[key] for key, f in self.factors.items() if key in powers]
        parts.sort(key=lambda part: part.op is reductions.sum_op)  # Σt q would read as Σ(t q)
        return reduce(operator.mul, parts, Term(1.0))


def _scaled(a: Sum, by: Fraction | int) -> Sum:
    return {product: size * by for product, size in a.items() if by}


def _plus(a: Sum, b: Sum, by: Fraction | int = 1) -> Sum:
    total = dict(a)
    for product, size in _scaled(b, by).items():
        total[product] = total.get(product, 0) + size
    return {product: size for product, size in total.items() if size}
