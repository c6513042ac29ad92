"""PyTorch's keywords, such as `dim=`, get an error that shows ours."""

import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

KEYWORDS = {
    "dim": "axis=",
    "dims": "axis=",
    "keepdim": "keepdims=",
    "diagonal": "k=",
    "shifts": "shift=",
    "correction": "ddof=",
    "unbiased": "ddof=1 for True and ddof=0 for False",
    "descending": "a minus sign on the input, or [..., ::-1] on the result",
    "start_dim": "t.reshape(*t.shape[:start_dim], -1)",
    "is_causal": "causal=",
    "attn_mask": "mask= for bools, or bias= for floats",
    "normalized_shape": "axis=",
    "in_dims": "in_axes=",
    "out_dims": "out_axes=",
    "retain_graph": "nothing: the graph is always kept",
    "create_graph": "ag.grad(f), which nests",
}
# Methods that both have, but to which PyTorch gives more arguments.
LONGER = {
    "ravel": ("t.flatten(n)", "t.reshape(*t.shape[:n], -1)"),
    "repeat": ("t.repeat(a, b, c)", "ag.tile(t, (a, b, c))"),
}


def advice(theirs: str, ours: str) -> str:
    return f"{theirs} is PyTorch's spelling. Here, write {ours}"


def advises_on_keywords(function: Function) -> Function:
    """The same function, but that `dim=` and the like get an error that shows our keyword."""

    @functools.wraps(function)
    def advising(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except TypeError as error:
            unexpected = re.search(r"unexpected keyword argument '(\w+)'", str(error))
            if unexpected and (word := unexpected[1]) in KEYWORDS.keys() & kwargs:
                message = f"{function.__name__}: {advice(f'{word}=', KEYWORDS[word])}"
            elif function.__name__ in LONGER and "were given" in str(error):
                message = advice(*LONGER[function.__name__])
            else:
                raise
        raise TypeError(message)

    return advising  # type: ignore[return-value]
