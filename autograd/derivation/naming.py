"""Which steps a textbook would give a letter, if f gives them no name; and which letter."""

import sympy
from sympy import Expr

from ..op import Op
from ..ops import elementwise as ew, matmul, reductions
from .arrays import Largest, MatrixProduct, Smallest, Summed, Where
from .rational import length
from .steps import RunStep
from .symbols import Symbols

LONGEST = 30  # a longer formula gets a letter

# Their rules mention the input again, and those of max and min compare it with the result.
NEED_A_NAME = {matmul.matmul, reductions.max_op, reductions.min_op, ew._clip}


def letters(step: RunStep, x: Expr, symbols: Symbols, definitions: dict[Expr, Expr]) -> str:
    """The letters to choose from for this step, which is x; none if it should stay nameless."""
    users: set[Op | None] = {user.op for user in step.users}
    if _is_root(x):
        return "sr" if x.exp > 0 else "r"
    if any(isinstance(term, MatrixProduct) for term in sympy.Add.make_args(x)):
        if users <= {ew.add, ew.subtract}:  # a bias is still to come
            return ""
        return "rz" if step.op is ew.subtract else "za"
    if step.op is ew.subtract and any(_is_mean(definitions.get(-term)) for term in x.args):
        return "d"
    if x.has(Summed, Largest, Smallest) and _is_repeated(step):
        return "μ" if _is_mean(x) else "S" if isinstance(x, Summed) else "mu"[not x.has(Largest)]
    if (length(x) > 1.5 and users & NEED_A_NAME) or (isinstance(x, sympy.tanh) and length(x) > 2):
        return "hu"
    masked = isinstance(x, Where) and any(_is_hugely_negative(a, symbols) for a in x.args[1:])
    return "u" if masked or length(x) > LONGEST else ""


def for_a_size(first: bool, last: bool) -> str:
    """N for what is always the first axis, and C for what is always the last."""
    return "NMK" if first else "CDK" if last else "DKM"


def _is_root(x: Expr) -> bool:
    fractional = x.is_Pow and x.exp.is_Rational and not x.exp.is_Integer
    return bool(fractional and (x.base.is_Add or x.has(Summed)))


def _is_mean(x: Expr | None) -> bool:
    if x is None or not x.is_Mul:
        return False
    share, total = x.as_independent(Summed)
    of_a_symbol = isinstance(total, Summed) and total.args[0].is_Symbol
    return bool(of_a_symbol and share * sympy.Mul(*total.args[2]) == 1)


def _is_repeated(step: RunStep) -> bool:
    """Whether it is broadcast, as each row's sum is over the row."""
    moves = (user for user in step.users if len(user.args) == 1 and user.size == step.size)
    rearranged = (user for user in moves if str(user.op) in ("reshape", "transpose", "constant"))
    return any(user.size > step.size for user in step.users) or any(map(_is_repeated, rearranged))


def _is_hugely_negative(x: Expr, symbols: Symbols) -> bool:
    return bool(x < -100 if x.is_Number else symbols.numbers.get(-x, 0) > 100)
