"""Writes an expression as LaTeX."""

import re
from collections.abc import Sequence

import sympy
from sympy import Expr

from ..view import notation
from .printing import ATOM, POWER, PRODUCT, Plain, Written

SPELT = {"σ": "sigma", "μ": "mu", "eps": "epsilon"}
GREEK = re.compile(
    r"(σ|μ|eps|alpha|beta|gamma|delta|epsilon|eta|theta|mu|nu|rho|sigma|tau|phi|psi|omega)(\d*)"
)


class Typeset(Plain):
    """LaTeX, as MathJax and KaTeX read it."""

    style = notation.Latex()
    minus, times, gap, pi = " - ", r" \cdot ", " ", r"{\pi}"

    def symbol(self, x: Expr) -> Written:
        if hatted := re.fullmatch(r"([A-Za-z])_hat", x.name):
            return rf"\hat{{{hatted[1]}}}", ATOM
        greek = GREEK.fullmatch(x.name)
        letter = greek and SPELT.get(greek[1], greek[1])
        # f may have both an eps and an epsilon.
        if greek and (letter == greek[1] or letter not in self.symbols.reserved):
            return f"{{\\{letter}}}" + f"_{{{greek[2]}}}" * bool(greek[2]), ATOM
        return super().symbol(x)

    def number(self, x: float) -> str:
        text = super().number(x).replace("∞", r"{\infty}")
        return re.sub(r"e(-?\d+)", r"{\\times}10^{\1}", text).removeprefix(r"1{\times}")

    def derivative(self, top: str, bottom: str) -> Written:
        return rf"\frac{{\partial {top}}}{{\partial {bottom}}}", POWER

    def quotient(self, above: Sequence[Expr | str], below: Sequence[Expr | str]) -> Written:
        return rf"\frac{{{self.joined(above)[0]}}}{{{self.joined(below)[0]}}}", POWER

    def power(self, base: Expr, exponent: Expr) -> Written:
        if exponent == sympy.S.Half:
            return rf"\sqrt{{{self(base)}}}", POWER
        above = (
            f"{exponent.p}/{exponent.q}"
            if exponent.is_Rational and exponent.q > 1
            else self(exponent)
        )
        return f"{{{self(base, ATOM)}}}^{{{above}}}", POWER

    def words(self, text: str) -> str:
        return r" \times " if text == " × " else super().words(text)

    def sigma(self, axes: Sequence[int]) -> str:
        return rf"{{\textstyle\sum{self.subscript(axes)}}}"  # the braces keep the rest at full size

    def subscript(self, axes: Sequence[int]) -> str:
        return f"_{{{self.indices(axes)}}}" * bool(axes)

    def matrixproduct(self, x: Expr) -> Written:
        return super().matrixproduct(x)[0].replace(" @ ", r" \mathbin{@} "), PRODUCT
