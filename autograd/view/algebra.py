"""Rewrites a formula that was arranged for accuracy into the one that a textbook prints.

A fused rule says (1 - t) σ(z) - t σ(-z) so that nothing cancels. Multiplied out, with
σ(-z) = 1 - σ(z), that is σ(z) - t. Only identities are used here, never a derivative, and a result
is kept only if it has the numbers that the rule gave.
"""

import operator
from functools import reduce

import numpy as np
import sympy
from sympy import Add, Expr, Mul, S

from ..fused.sigmoid_ops import sigmoid_op
from ..fused.softmax_ops import softmax_op
from ..op import Op
from ..ops import elementwise as ew, indexing, logic, reductions, shapes
from .notation import indicator
from .terms import Term

# A fused rule compares numbers only to choose between equal forms: take the ordinary case.
ORDINARY = {logic.greater: S.Zero, logic.not_equal: S.One}
ARITHMETIC = {
    ew.add: operator.add,
    ew.subtract: operator.sub,
    ew.negative: operator.neg,
    ew.multiply: operator.mul,
}


def tidy(formula: Term, result: Term, named: Term) -> Term:
    """`formula` multiplied out and factored, with `named` in place of `result`."""
    tidied = _Rewriter({result.key: named}).tidied(formula)
    exact = np.asarray(formula.value)
    room = 1e-4 * max(1.0, np.abs(exact[np.isfinite(exact)]).max(initial=0))
    return tidied if np.allclose(tidied.value, exact, 0, room, equal_nan=True) else formula


class _Rewriter:
    """SymPy does the algebra, with a symbol for each term that is not arithmetic."""

    def __init__(self, known: dict[str, Term]) -> None:
        self.known = known
        self.symbols: dict[str, Expr] = {}
        self.terms: dict[Expr, Term] = {}

    def tidied(self, term: Term) -> Term:
        return self.write(self.with_softmax(self.read(term)))

    def symbol(self, term: Term) -> Expr:
        term = self.known.get(term.key, term)
        symbol = self.symbols.setdefault(term.key, sympy.Symbol(f"x{len(self.symbols):04}"))
        self.terms.setdefault(symbol, term)
        return symbol

    def read(self, term: Term) -> Expr:
        op, args = term.op, term.args
        if (literal := term.literal) is not None and np.isfinite(literal):
            return sympy.Rational(literal) if literal * 1024 % 1 == 0 else sympy.Float(literal)
        if op in ARITHMETIC:
            return ARITHMETIC[op](*map(self.read, args))  # type: ignore[operator]
        if op is ew.divide and args[0].op is ew.exp and args[1].key == (1 + args[0]).key:
            return self.symbol(sigmoid_op(self.tidied(args[0].args[0])))
        if op is ew.divide:
            below = self.read(args[1]).expand()
            return self.read(args[0]) / (
                self.symbol(args[1]) if below.is_Add or not below else below
            )
        if op in ORDINARY:
            return ORDINARY[op]
        if op is ew.where and (condition := self.read(args[0])) in (0, 1):
            return self.read(args[1 if condition else 2])
        if op is sigmoid_op and args[0].op is ew.negative:
            return 1 - self.symbol(sigmoid_op(args[0].args[0]))
        if op is ew.sech2:
            return 1 - self.symbol(ew.tanh(args[0])) ** 2
        if op is ew.exp and args[0].op is indexing.pick:
            return self.symbol(indexing.pick(ew.exp(args[0].args[0]), args[0].args[1]))
        if op is indexing.replace:
            return self._replaced(*args)
        if op is shapes.transpose_op:
            return self.symbol(op(self.tidied(args[0]), **term.params))
        if op is reductions.sum_op:
            return self._summed(term)
        if op is indexing.getitem and not term.shape and len(term.params["key"]) == 1:
            return self._entry(term)
        return self.symbol(term)

    def _made_by(self, op: Op, x: Expr) -> list[Expr]:
        return [symbol for symbol in sympy.ordered(x.free_symbols) if self.terms[symbol].op is op]

    def _products(self, x: Expr) -> list[Expr]:
        """x multiplied out. An indicator is its own square, since it is 0 or 1."""
        x = x.expand()
        indicators = self._made_by(indicator, x)
        x = x.replace(lambda part: part.is_Pow and part.base in indicators, lambda part: part.base)
        return list(Add.make_args(x))

    def _replaced(self, x: Term, labels: Term, new: Term) -> Expr:
        """x + 1(y, j) (new - x), where the entry that y picks from a row is the row's own."""
        chosen = self.symbol(indicator(labels, Term(np.arange(x.shape[-1]), "j")))
        old, fresh = self.read(x), self.read(new)
        rows = {s: self.symbol(self.terms[s].args[0]) for s in self._made_by(indexing.pick, fresh)}
        return old + chosen * (fresh.xreplace(rows) - old)

    def _summed(self, term: Term) -> Expr:
        total = S.Zero
        for product in self._products(self.read(term.args[0])):
            size, product = product.as_coeff_Mul()
            chosen = self._made_by(indicator, product)
            rest = self._term(product / Mul(*chosen))
            if rest.shape != term.args[0].shape:
                return self.symbol(term)
            if chosen:
                total += size * self.symbol(indexing.pick(rest, self.terms[chosen[0]].args[0]))
            else:
                total += size * self.symbol(reductions.sum_op(rest, **term.params))
        return total

    def _entry(self, term: Term) -> Expr:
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

        total = self.with_softmax(self.read(whole))
        symbols = sympy.ordered(total.free_symbols)
        return total.xreplace({s: self.symbol(entry(self.terms[s])) for s in symbols})

    def with_softmax(self, x: Expr) -> Expr:
        """exp(z - max z) / Σ exp(z - max z) is softmax(z)."""
        products = self._products(x)
        for total in self._made_by(reductions.sum_op, x):
            if (above := self.terms[total].args[0]).op is ew.exp:
                (z,), e = above.args, self.symbol(above)
                q = self.symbol(softmax_op(z.args[0] if z.op is ew.subtract else z, axis=-1))
                products = [
                    p * q * total / e if p.has(e) and p.has(1 / total) else p for p in products
                ]
        return Add(*products)

    def write(self, x: Expr) -> Term:
        """The sum as a term, with what its products share taken outside the bracket."""
        size, rest = sympy.factor_terms(x, sign=False).as_coeff_Mul()
        if size < 0 and rest.has(Add):
            size, rest = -size, Mul(*[-f if f.is_Add else f for f in Mul.make_args(rest)])
        return self._term(Mul(size, rest, evaluate=False))

    def _term(self, x: Expr) -> Term:
        if x.is_Atom:
            return self.terms[x] if x.is_Symbol else Term(float(x))
        if x.is_Add:
            first, *others = sorted(
                x.args,
                key=lambda p: (
                    p.could_extract_minus_sign(),
                    len(p.free_symbols),
                    str(p.as_coeff_Mul()[1]),
                ),
            )
            total = self._term(first)
            for part in others:
                negative = part.could_extract_minus_sign()
                total = total - self._term(-part) if negative else total + self._term(part)
            return total
        size, rest = x.as_coeff_Mul()
        powers = sorted(rest.as_powers_dict().items(), key=lambda item: self._place(item[0]))
        above = [self._term(base) ** int(k) for base, k in powers if k > 0]
        below = [self._term(base) ** int(-k) for base, k in powers if k < 0]
        scale, count = (
            (size.p, size.q) if size.is_Rational and abs(size.p) == 1 else (float(size), 1)
        )
        product = reduce(operator.mul, above, Term(abs(float(scale))))
        quotient: Term = product / (reduce(operator.mul, below, Term(1.0)) * count)
        return -quotient if scale < 0 else quotient

    def _place(self, factor: Expr) -> tuple[bool, bool, str]:
        """A bracket comes last; and before it a sum, since Σt q would read as Σ(t q)."""
        is_sum = factor.is_Symbol and self.terms[factor].op is reductions.sum_op
        return factor.is_Add, is_sum, str(factor)
