"""Large float64 inputs are checked in long double. On Windows and Apple silicon it is no wider."""

import numpy as np
import pytest


def skip_without_a_float_wider_than(dtype):
    if np.finfo(np.longdouble).nmant <= np.finfo(dtype).nmant:
        pytest.skip("long double is no wider than float64 here")
