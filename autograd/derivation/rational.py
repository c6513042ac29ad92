"""Writes a ratio of polynomials briefly. Any function in it counts as an unknown of its own."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import sympy
from sympy import Add, Expr, Mul

from .arrays import Chosen, Factors, Moved, Summands, operands

MAX_TERMS = 120  # a formula that would multiply out to more is left as it is

Terms = dict[tuple[int, ...], Any]  # the power of each unknown, and the coefficient


@lru_cache(maxsize=1 << 16)
def length(x: Expr) -> float:
    """How long a formula is: about one for each symbol, number and function in it."""
    if x.is_Rational:
        return (abs(x.p) != 1 or x.q == 1) + (x.q != 1) * 1.0  # type: ignore[no-any-return]
    if x.is_Atom or isinstance(x, Chosen):
        return 1
    if x.is_Mul and x.args[0] == -1:
        return 0.1 + sum(map(length, x.args[1:]))
    if x.is_Pow:
        return length(x.base) + (0.3 if x.exp == -1 else min(length(x.exp), 3))
    own = 0 if isinstance(x, Add | Mul | Summands | Factors) else 0.3 if isinstance(x, Moved) else 1
    return own + 1.5 * isinstance(x, sympy.exp) + sum(map(length, operands(x)))


def as_power(x: Expr) -> list[tuple[Expr, int]]:
    """x as a product of whole powers: exp(-2z) is exp(z)⁻², and p^(γ - 1) is p^γ p⁻¹."""
    if isinstance(x, sympy.exp):
        k, rest = x.exp.as_content_primitive()
        if k.q > 1 or k > 8:  # exp(x / 2) and exp(100 x) are unknowns of their own
            k, rest = sympy.S.One, x.exp
        sign = -1 if rest.could_extract_minus_sign() else 1
        return [(sympy.exp(sign * rest), sign * k.p)]
    if not x.is_Pow:
        return [(x, 1)]
    number, rest = x.exp.as_coeff_Add()
    if rest == 0:
        return [(x.base ** sympy.Rational(1, number.q), number.p)]
    whole = math.floor(number)
    sign = -1 if rest.could_extract_minus_sign() else 1
    return [(x.base ** (sign * (x.exp - whole)), sign), (x.base, whole)]


class Ratio(NamedTuple):
    """above / below, in lowest terms: SymPy's polynomials in `unknowns`."""

    above: Any
    below: Any
    unknowns: Sequence[Expr]

    @classmethod
    def of(cls, x: Expr) -> "Ratio | None":
        """None if it would be too long."""
        unknowns = sorted(set(_unknowns(x)), key=sympy.default_sort_key)
        ring = _ring(len(unknowns))
        generators = dict(zip(unknowns, ring.gens, strict=False))

        def convert(x: Expr) -> tuple[Any, Any]:
            if x.is_Rational:
                return ring(x.p), ring(x.q)
            if x in generators:
                return generators[x], ring.one
            if x.is_Add:
                return reduce(_plus, map(convert, x.args))
            powers = [(arg, 1) for arg in x.args] if x.is_Mul else as_power(x)
            above = below = ring.one
            for base, k in powers:
                a, b = convert(base)[:: 1 if k >= 0 else -1]
                if abs(k) > (8 if len(a) * len(b) > 1 else 64):
                    raise OverflowError
                above, below = _bounded(above * a ** abs(int(k)), below * b ** abs(int(k)))
            return above, below

        try:
            above, below = convert(x)
            chosen = [isinstance(unknown, Chosen) for unknown in unknowns]
            if any(chosen):  # 0² is 0 and 1² is 1
                squares = [g * g - g for g, flag in zip(ring.gens, chosen, strict=True) if flag]
                above, below = above.rem(squares), below.rem(squares)
            if not below:
                return None
            above, below = above.cancel(below)
            return cls(above, below, unknowns)
        except OverflowError:
            return None

    def written(self, polynomial: Any) -> Expr:
        return _collected(dict(polynomial), self.unknowns)

    def shortest(self) -> Expr:
        """Factored, or with the common parts taken out one by one: whichever is shorter."""
        if not self.above:
            return sympy.S.Zero
        (top, ups), (bottom, downs) = _factors(self.above), _factors(self.below)
        parts = [self.written(f) ** k for f, k in ups] + [self.written(f) ** -k for f, k in downs]
        factored = product(sympy.Rational(int(top), int(bottom)), *parts)
        if len(self.below) == 1 and len(self.above) > 1:
            ((powers, size),) = self.below.items()
            terms = {
                tuple(a - b for a, b in zip(each, powers, strict=True)): sympy.Rational(c, size)
                for each, c in self.above.items()
            }
            if length(collected := _collected(terms, self.unknowns)) < length(factored) - 1.5:
                return collected  # only for a clear gain, since factors are what cancels next
        return factored


def product(*parts: Expr) -> Expr:
    """The product, with signs as people write them: 1 - σ, and σ - t for -(t - σ)."""
    number, powers = sympy.S.One, []
    for factor in (factor for part in parts for factor in Mul.make_args(part)):
        base, k = factor.as_base_exp()
        if factor.is_Rational:
            number *= factor
            continue
        if base.is_Add and k.is_Integer:
            constant = base.as_coeff_Add()[0]
            of_sizes = bool(base.is_integer)  # N - 1
            negative = sum(term.could_extract_minus_sign() for term in base.args)
            if negative == len(base.args) or (negative and (constant < 0) != of_sizes and constant):
                number, factor = number * (-1) ** k, (-base) ** k
        powers.append(factor)
    for i, factor in enumerate(powers):  # 1 + 0.2 x, and not (5 + x) / 5
        if (
            factor.is_Add
            and (c := factor.as_coeff_Add()[0]).is_Integer
            and c > 1
            and number.q % c == 0
        ):
            number, powers[i] = number * c, factor / c
    differences = [
        x for x in powers if x.is_Add and any(t.could_extract_minus_sign() for t in x.args)
    ]
    free = [x for x in differences if not x.as_coeff_Add()[0] or len(powers) == 1]
    if number < 0 and free:
        number, powers[powers.index(free[0])] = -number, -free[0]
    rest = Mul(*powers)
    return Mul(number, rest, evaluate=False) if rest.is_Add and abs(number) != 1 else number * rest


def _unknowns(x: Expr) -> Iterator[Expr]:
    if x.is_Add or x.is_Mul:
        for arg in x.args:
            yield from _unknowns(arg)
    elif not x.is_Rational:
        for base, _ in as_power(x):
            yield from [x] if base == x else _unknowns(base)


@cache
def _ring(count: int) -> Any:
    return sympy.ring(sympy.symbols(f"x:{max(count, 1)}"), sympy.ZZ)[0]


def _bounded(above: Any, below: Any) -> tuple[Any, Any]:
    if len(above) + len(below) > MAX_TERMS:
        raise OverflowError
    return above, below


def _plus(x: tuple[Any, Any], y: tuple[Any, Any]) -> tuple[Any, Any]:
    _, left, right = x[1].cofactors(y[1])
    return _bounded(x[0] * right + y[0] * left, x[1] * right)


def _factors(polynomial: Any) -> tuple[Any, list[tuple[Any, int]]]:
    """The constant, and the factors with their powers. 1 - h² stays in one piece."""
    ring = polynomial.ring
    lowest = tuple(map(min, zip(*polynomial, strict=True)))
    constant, rest = polynomial.quo_term((lowest, 1)).primitive()
    found = [(g, k) for g, k in zip(ring.gens, lowest, strict=True) if k]
    pending = [rest]
    while pending:
        rest = pending.pop()
        if rest.is_ground:
            constant *= rest.LC
        elif (shared := _shared_factor(rest)) is not None:
            pending += [shared, rest.quo(shared)]
        elif min(filter(None, rest.degrees())) > 1 and len(rest) > 2:  # perhaps (1 - p)²
            size, repeated = _repeated(rest)
            constant, found = constant * size, found + repeated
        else:
            found.append((rest, 1))
    return constant, found


def _shared_factor(polynomial: Any) -> Any:
    """A factor that lacks one of the unknowns. SymPy's full factoring is a hundred times slower."""
    for i, degree in enumerate(polynomial.degrees()):
        if degree:
            parts = [polynomial.coeff_wrt(i, k) for k in range(degree + 1)]
            if all(len(part) != 1 for part in parts):
                shared = reduce(lambda a, b: a.gcd(b), filter(None, parts))
                if not shared.is_ground:
                    return shared
    return None


def _repeated(polynomial: Any) -> tuple[Any, list[tuple[Any, int]]]:
    if sum(map(bool, polynomial.degrees())) > 3:
        return 1, [(polynomial, 1)]
    return polynomial.sqf_list()  # type: ignore[no-any-return]


def _collected(terms: Terms, unknowns: Sequence[Expr]) -> Expr:
    """The sum of the terms, with the factor that most of them share taken out first."""
    sizes = {abs(c) for c in terms.values()}
    if len(terms) > 1 and len(sizes) == 1 and (size := sympy.S(sizes.pop())) != 1:
        return product(size, _collected({each: c / size for each, c in terms.items()}, unknowns))
    shared = Counter((i, 1 if k > 0 else -1) for each in terms for i, k in enumerate(each) if k)
    saving = {key: (count - 1) * length(unknowns[key[0]]) for key, count in shared.items()}
    if not any(saving.values()):
        return Add(
            *[
                Mul(sympy.S(c), *[u**k for u, k in zip(unknowns, each, strict=False) if k])
                for each, c in terms.items()
            ]
        )
    i, sign = max(saving, key=lambda key: (shared[key] == len(terms), saving[key]))
    inside = {each: c for each, c in terms.items() if each[i] * sign > 0}
    k = sign * min(abs(each[i]) for each in inside)
    lowered = {(*each[:i], each[i] - k, *each[i + 1 :]): c for each, c in inside.items()}
    others = {each: c for each, c in terms.items() if each not in inside}
    return product(unknowns[i] ** k, _collected(lowered, unknowns)) + _collected(others, unknowns)
