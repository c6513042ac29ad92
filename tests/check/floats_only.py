"""SciPy's special functions in a form that refuses stand-ins, as most foreign code does.

Several of the real ones dispatch to our ops, and would be checked in exact arithmetic.
"""

import numpy as np
import scipy.special


class _Special:
    def __getattr__(self, name):
        def function(x, *args):
            return theirs(np.asarray(x), *[a if type(a) is int else np.asarray(a) for a in args])

        theirs, function.__name__ = getattr(scipy.special, name), name
        return function


special = _Special()
