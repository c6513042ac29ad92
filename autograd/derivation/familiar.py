"""Where there is an exp, σ may be of use; and where exps are summed, the softmax q."""

from typing import NamedTuple

import sympy
from sympy import Expr

from ..ops import elementwise as ew, reductions
from .arrays import Summed, Where
from .steps import RunStep
from .symbolic import Symbolic


class Familiar(NamedTuple):
    """σ(u); or, with `axes`, the softmax of u. The forward pass may or may not compute it."""

    u: Expr
    formula: Expr
    axes: tuple[int, ...] = ()

    @property
    def letter(self) -> str:
        return "q" if self.axes else "σ"


def suggested_by(step: RunStep, at: dict[RunStep, Symbolic]) -> Familiar | None:
    is_exp = step.op is ew.exp and isinstance(at[step].expr, sympy.exp)  # exp(log(x) / 2) is √x
    if is_exp and not any(user.op is reductions.sum_op for user in step.users):
        e, exponent = at[step].expr, at[step.args[0]].expr
        u = _without_kinks(exponent)
        u = -u if u.could_extract_minus_sign() else u
        if exponent == u:
            return Familiar(u, e / (1 + e))
        return Familiar(u, 1 / (1 + (e if exponent == -u else sympy.exp(-u))))
    if step.op is reductions.sum_op and step.args[0].op is ew.exp:
        terms, total = at[step.args[0]], at[step].expr
        if isinstance(total, Summed):
            u = at[step.args[0].args[0]].laid_out(terms.layout)
            return Familiar(u, terms.expr / total, tuple(map(int, total.args[1])))
    return None


def _without_kinks(u: Expr) -> Expr:
    """The z of -|z|, however that is spelt."""
    kinks = (x for x in sympy.preorder_traversal(u) if isinstance(x, sympy.Abs | Where))
    return next((kink.args[-1] for kink in kinks), u)
