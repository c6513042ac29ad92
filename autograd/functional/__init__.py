"""Functions of functions.

derivatives  `grad` and its relatives
pull         a backward pass from any outputs to any nodes, which leaves every `.grad` alone
custom       `custom_op`
lookup       indexing a list by a number that `jit` traces
"""

from .custom import custom_op
from .derivatives import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp

__all__ = ["custom_op", "grad", "hessian", "hvp", "jacobian", "jvp", "value_and_grad", "vjp"]
