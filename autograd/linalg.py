"""`ag.linalg`: linear algebra on a matrix or a stack of them. ops/linalg.py has the rules."""

from . import signatures as typed
from .ops import linalg, reductions

__all__ = ["cho_solve", "cholesky", "det", "inv", "norm", "slogdet", "solve", "solve_triangular"]

cho_solve = linalg.cho_solve
cholesky = typed.reshaping(linalg.cholesky)
det = typed.reshaping(linalg.det)
inv = typed.reshaping(linalg.inv)
norm = typed.of_one(reductions.norm)
slogdet = linalg.slogdet
solve: typed.OfTwo = linalg.solve
solve_triangular = typed.reshaping(linalg.solve_triangular)
