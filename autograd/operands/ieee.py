"""Where NumPy warns and Python raises, the engine follows IEEE 754: an infinity, or a NaN."""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from .kinds import PYTHON_NUMBERS, Number

Function = TypeVar("Function", bound=Callable[..., Any])

# NumPy keeps its error state in a context variable. Setting that is many times quicker than
# `np.errstate`, which would cost more than a small op does.
_silent = contextvars.Context()
_silent.run(np.seterr, all="ignore")
((_error_state, _ignore_all),) = _silent.items()

error_state = _error_state.get  # another object whenever np.seterr or np.errstate has changed it

# `quiet_context().run(f, x)` is quicker still, for our own code, which reads no other variable.
quiet_context = _silent.copy


def quiet(function: Function) -> Function:
    """Let infinities and NaNs arise in `function` with no warning."""

    @functools.wraps(function)
    def quietly(*args: Any, **kwargs: Any) -> Any:
        before = _error_state.set(_ignore_all)
        try:
            return function(*args, **kwargs)
        finally:
            _error_state.reset(before)

    return quietly  # type: ignore[return-value]


def callers_context() -> contextvars.Context:
    """`quiet_context`, for a user's code: the caller's other variables stay as they are."""
    return quiet(contextvars.copy_context)()


def as_numpy_floats(numbers: Sequence[Number]) -> list[Number]:
    """For a second try, after Python's floats have raised: NumPy's do not."""
    return [np.float64(x) if type(x) in PYTHON_NUMBERS else x for x in numbers]
