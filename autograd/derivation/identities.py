"""What the forward pass says about its own symbols, and a search for the shortest use of that.

If σ = 1 / (1 + exp(-z)), then exp(-z) = (1 - σ) / σ. If also S = Σe and q = e / S, then Σq = 1.
"""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import sympy
from sympy import Expr, Mul

from .algebra import Algebra, at_this_level, substituted
from .arrays import Chosen, Mean, Summed, lengths_of
from .rational import Ratio, as_power, length

MAX_FORMULAS = 400  # that are tried in one derivation: after that the chain rule is left as it is
PATIENCE = 4  # formulas that are explored without progress before the search ends


class Identity(NamedTuple):
    old: Expr
    new: Expr
    reason: tuple[Expr, Expr] | None = None  # the same, as a reader would know it
    only: Expr | None = None  # an indicator 1(y, j), if it holds only where that is 1


class Shortened(NamedTuple):
    formula: Expr
    used: tuple[Identity, ...]


class Identities:
    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self.all: dict[tuple[Expr, Expr], Identity] = {}
        self._auxiliary: set[Expr] = set()  # symbols whose meaning a reader has to look up
        self._familiar: set[Expr] = set()  # and those that everyone knows: σ and q
        self.budget = MAX_FORMULAS
        self._needless: set[Expr] = set()  # symbols that σ can replace
        self._nonzero: set[Expr] = set()  # what may be divided by, since f does or it is an exp
        self._sums: list[Expr] = []  # equations, as `... = 0`, with a sum in them

    def define(
        self, symbol: Expr, definition: Expr, reason: tuple[Expr, Expr] | None = None
    ) -> None:
        """Learn what follows from `symbol = definition`."""
        forms = dict.fromkeys(self.algebra.short(definition, split) for split in (False, True))
        form = next(iter(forms))
        self._nonzero |= {p.base for p in form.atoms(sympy.Pow) if p.exp.is_negative}
        if self._is_nonzero(form):
            self._nonzero.add(symbol)
        self._add(Identity(symbol, form, reason))
        self._auxiliary.add(symbol)
        for identity in (each for form in forms for each in self._solved(symbol, form)):
            self._add(identity._replace(reason=reason or (symbol, form)))
            self._rewrite_sums(identity)
        if form.has(Summed):
            self._sums.append(symbol - form)
        for total in form.atoms(Summed):
            for chosen in Mul.make_args(total.args[0]):
                if isinstance(chosen, Chosen):  # in the true class's place, q[y] is q
                    self._pick(total, chosen, symbol if form == total else None)

    def _add(self, identity: Identity) -> None:
        self.all[identity.old, identity.new] = identity

    def is_softmax(self, q: Expr, formula: Expr, axes: tuple[int, ...]) -> None:
        self._is_familiar(q, formula, (q, formula))
        lengths = {axis: self.algebra.length(q, axis) for axis in axes}
        self._add(Identity(self.algebra.reduced(Summed, q, lengths), sympy.S.One))

    def is_sigmoid(self, sigma: Expr, formula: Expr, u: Expr, meanings: dict[Expr, Expr]) -> None:
        """`meanings` has the other symbols in terms of u. Some, as 1 + exp(u), σ can replace."""
        (below,) = (
            power.base for power in Mul.make_args(formula) if power.is_Pow and power.base.is_Add
        )
        self._is_familiar(sigma, formula, (1 - sigma, (below - formula * below) / below))
        for symbol, meaning in meanings.items():
            if symbol != sigma and meaning.free_symbols == u.free_symbols:
                new = self.algebra.short(substituted(meaning, sympy.exp(u), sigma / (1 - sigma)))
                if new.free_symbols == {sigma}:
                    self._add(Identity(symbol, new))
                    self._needless.add(symbol)

    def _is_familiar(self, symbol: Expr, formula: Expr, reason: tuple[Expr, Expr]) -> None:
        self.define(symbol, formula, reason)
        self._auxiliary.discard(symbol)
        self._familiar.add(symbol)

    def _pick(self, total: Expr, chosen: Expr, name: Expr | None) -> None:
        entry, classes = total.args[0] / chosen, self.algebra.axes(chosen.args[1])
        lengths = {axis: n for axis, n in lengths_of(total).items() if axis in classes}
        picked = name or self.algebra.reduced(Summed, total.args[0], lengths)
        if lengths == lengths_of(total) or (lengths and name is None):
            self._add(Identity(picked, entry, None, chosen))
            self._add(Identity(entry, picked, (picked, entry), chosen))

    def _is_nonzero(self, x: Expr) -> bool:
        return all(
            k < 0
            or base.is_Rational
            or base.is_positive
            or base in self._nonzero
            or isinstance(base, sympy.exp)
            for factor in Mul.make_args(x)
            for base, k in ([(factor, 1)] if factor in self._nonzero else as_power(factor))
        )

    def _solved(self, value: Expr, x: Expr) -> Iterator[Identity]:
        """`value = x`, solved for each unknown u for which x is (a u + b) / (c u + d)."""
        ratio = Ratio.of(x)
        for i, unknown in enumerate(ratio.unknowns if ratio else ()):
            assert ratio is not None
            powers = {each[i] for polynomial in ratio[:2] for each in polynomial} - {0}
            k = max(powers, default=1)  # u may be exp(2z), as it is for tanh
            if len(powers) != 1 or (k > 1 and not isinstance(unknown, sympy.exp)):
                continue
            if isinstance(unknown, Chosen) or unknown.is_integer or unknown.is_number:
                continue
            a, b, c, d = (p.coeff_wrt(i, power) for p in ratio[:2] for power in (k, 0))
            # Else the solution would divide by what may be 0, where f itself has no trouble.
            slope = self.algebra.short(ratio.written(a * d - b * c) / ratio.written(c + d) ** 2)
            if self._is_nonzero(slope):
                a, b, c, d = map(ratio.written, (a, b, c, d))
                yield Identity(unknown**k, self.algebra.short((value * d - b) / (a - value * c)))

    def _rewrite_sums(self, change: Identity) -> None:
        """A sum of the forward pass may be a plain number in the new variable."""
        for equation in list(self._sums):
            if any(total.has(change.old) for total in equation.atoms(Summed)):
                rewritten = self.algebra.short(substituted(equation, *change[:2]), True)
                for factor in Mul.make_args(rewritten):
                    if len(factor.atoms(Summed)) == 1:
                        self._learn_sum(factor)

    def _learn_sum(self, equation: Expr) -> None:
        for identity in self._solved(sympy.S.Zero, equation):
            plain = all(symbol.is_integer for symbol in identity.new.free_symbols)
            if isinstance(identity.old, Summed) and plain and identity[:2] not in self.all:
                self._add(identity)
                self._sums.append(identity.old - identity.new)

    def shortest(self, start: Expr) -> Shortened:
        """Apply identities one at a time, always to the shortest formula that is waiting."""
        queue: list[tuple[float, int, Shortened]] = []
        seen: set[Expr] = set()
        order, axes = itertools.count(), self.algebra.axes(start)
        plainest_first = sorted(self.all.values(), key=lambda identity: length(identity.new))

        def consider(x: Expr, used: tuple[Identity, ...]) -> None:
            for split in (False, True) if x.has(Summed, Mean) else (False,):
                form = self.algebra.short(x, split)
                if form not in seen and self.algebra.axes(form) <= axes:
                    seen.add(form)
                    heapq.heappush(
                        queue,
                        (
                            self._score(form, start) + 0.2 * len(used),
                            next(order),
                            Shortened(form, used),
                        ),
                    )

        consider(start, ())
        best, idle = queue[0], 0
        while queue and idle < PATIENCE and self.budget > 0 and not best[2].formula.is_Number:
            formula, used = heapq.heappop(queue)[2]
            for identity in plainest_first:
                if (changed := self._applied(identity, formula)) != formula:
                    consider(changed, (*used, identity))
                    self.budget -= max(1, round((length(changed) / 20) ** 2))
            best, idle = (queue[0], 0) if queue and queue[0][0] < best[0] else (best, idle + 1)
        return Shortened(self._with_means(best[2].formula), best[2].used)

    def _applied(self, identity: Identity, x: Expr) -> Expr:
        old, new, _, only = identity
        if only is not None:
            return self._where_chosen(identity, x) if x.has(only) and x.has(old) else x
        if isinstance(old, Summed):  # it may be the inner part of a sum over more axes
            for total in x.atoms(Summed):
                inner, lengths = lengths_of(old), lengths_of(total)
                if total.args[0] == old.args[0] and inner.keys() < lengths.keys():
                    rest = {axis: n for axis, n in lengths.items() if axis not in inner}
                    x = x.xreplace({total: self.algebra.reduced(Summed, new, rest)})
        return substituted(x, old, new)

    def _where_chosen(self, identity: Identity, x: Expr) -> Expr:
        """x is x₀ + 1(y, j) (x₁ - x₀), and the identity may be used in the second part."""
        old, new, _, chosen = identity
        for total in x.atoms(Summed) - old.atoms(Summed) - new.atoms(Summed):
            if chosen in Mul.make_args(body := total.args[0]):
                x = x.xreplace({total: Summed(at_this_level(body, {old: new}), *total.args[1:])})
        off, on = (at_this_level(x, {chosen: sympy.S(truth)}) for truth in (0, 1))
        return x if on == off else off + chosen * at_this_level(on - off, {old: new})

    def _with_means(self, x: Expr) -> Expr:
        """mean(u) for Σu / N, if that is shorter."""
        for axes in sorted({total.args[1:] for total in x.atoms(Summed)}, key=str):
            means = x.replace(
                lambda total, axes=axes: isinstance(total, Summed) and total.args[1:] == axes,
                lambda total: Mul(*total.args[2]) * Mean(*total.args),
            )
            if x.has(*axes[1]):
                ratio = Ratio.of(means)
                x = min(x, means, means if ratio is None else ratio.shortest(), key=length)
        return x

    def _score(self, x: Expr, start: Expr) -> float:
        """With S = 1 + exp(z), σ / S is short, but σ (1 - σ) is plainer."""
        familiar = (start.free_symbols | x.free_symbols) & self._familiar
        others = familiar and x.free_symbols & self._auxiliary
        to_look_up = bool(others) + len(x.free_symbols & self._needless)
        return length(self._with_means(x)) + 1.5 * to_look_up
