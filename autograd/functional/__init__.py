"""Functions of functions.

derivatives  `grad` and its relatives
recorded     one recorded call of a function, which they pull back
jacobians    its Jacobian, many rows or columns at a time
batching/    `vmap`
pull         a backward pass from any outputs to any nodes, which leaves every `.grad` alone
custom       `custom_op`, with a rule for each input
layer        `custom_op`, with one `backward` and a cache
own          what those two share
foreign      `from_torch` and `from_jax`
lookup       indexing a list by a number that `jit` traces
"""

from .batching.axes import vmap
from .custom import custom_op
from .derivatives import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from .foreign import from_jax, from_torch

__all__ = [
    "custom_op", "from_jax", "from_torch", "grad", "hessian", "hvp", "jacobian", "jvp",
    "value_and_grad", "vjp", "vmap",
]  # fmt: skip
