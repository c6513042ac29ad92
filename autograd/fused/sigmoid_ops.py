"""The sigmoid σ(z) = 1 / (1 + exp(-z)) and binary cross-entropy. z is a logit, t its target.

`ag.binary_cross_entropy_with_logits` is one node, made in options.py. Its forward function is the
mean of `losses`, and its rule is `gradient` times g / N.
"""

from functools import partial
from typing import NamedTuple

from ..op import Op
from ..operands import Number
from ..ops.elementwise import divide, exp, in_type_of, log1p, relu, times
from ..ops.memory import in_place

Fused = partial(Op, kind="fused", elementwise=True)


def textbook_gradient(z: Number, t: Number) -> Number:
    """The gradient of the binary loss -[t log σ + (1 - t) log(1 - σ)] with respect to z.

    The loss's derivative in σ is (σ - t) / (σ (1 - σ)), and the sigmoid's own is σ (1 - σ).
    """
    return sigmoid_op(z) - t


class Parts(NamedTuple):
    """σ(z), measured from the nearer of 0 and 1: it is `nearer + side * e / (1 + e)`."""

    nearer_minus_t: Number
    side: Number  # -1 if σ is nearer to 1, and +1 if it is nearer to 0
    e: Number  # exp(-|z|), which cannot overflow


def parts(z: Number, t: Number) -> Parts:
    nearer = in_type_of(z > 0, z)
    side = 1 - 2 * nearer
    return Parts(nearer - t, side, in_place(exp, side * z))


def gradient(parts: Parts) -> Number:
    """The same σ - t, arranged so that nothing cancels. This is the form that runs.

    In floats σ(40) is exactly 1, so for t = 1 the textbook's form gives 0 in place of -4e-18.
    Subtracting t from the 1 first, and then the small remainder, keeps those digits.
    """
    return parts.nearer_minus_t + parts.side * (parts.e / (1 + parts.e))


def losses(z: Number, parts: Parts) -> Number:
    """The loss is log(1 + exp(z)) - t z, and log(1 + exp(z)) is log(1 + e) + nearer z."""
    return log1p(parts.e) + times(parts.nearer_minus_t, z)


# Each op is its forward function, then its rule. `work` is exp(-z), computed once for both.
sigmoid_op: Op = Fused(
    "sigmoid",
    lambda z, work: 1 / (1 + work),
    lambda g, out, z, work: g * (out * complement(z, work)),  # σ (1 - σ)
    work=lambda z: in_place(exp, -z),
)

# 1 - σ(z) without the subtraction, given exp(-z).
complement: Op = Fused(
    "complement",
    lambda z, exp_minus_z: 1 / (1 + divide(1, exp_minus_z)),
    lambda g, out, z, exp_minus_z: -g * out * sigmoid_op(z),
    None,  # that input only saves time: the rule for z is the whole derivative
)

# log(1 + exp(z)), and log σ(z)
softplus_op = Fused(
    "softplus", lambda z: relu(z) + log1p(exp(-abs(z))), lambda g, out, z: g * sigmoid_op(z)
)
log_sigmoid_op = Fused(
    "log_sigmoid", lambda z: -softplus_op(-z), lambda g, out, z: g * sigmoid_op(-z)
)
