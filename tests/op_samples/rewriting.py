"""The stable forms that only `fuse` makes."""

import numpy as np

from autograd.rewriting.stable import log1mexp, log_cosh

from .table import Positive, add

add("log1mexp", lambda x: log1mexp(-x), lambda x: np.log(1 - np.exp(-x)), Positive((2, 3)))
add("log_cosh", log_cosh, lambda x: np.log(np.cosh(x)), (2, 3))
