"""Samples of the rest of NumPy and SciPy: special functions, rearranging, and linear algebra."""

from scipy import special

import autograd as ag

from .table import add

M = (2, 3)

for name in ("erf", "erfc"):
    add(name, getattr(ag, name), getattr(special, name), M)
