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
    "retain_graph": "nothing: the graph is always kept",
    "create_graph": "ag.grad(f), which nests",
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
            if unexpected is None or (word := unexpected[1]) not in KEYWORDS.keys() & kwargs:
                raise
        raise TypeError(f"{function.__name__}: {advice(f'{word}=', KEYWORDS[word])}")

    return advising  # type: ignore[return-value]
