"""The record of a compiled call's result, which depends on tracked nodes but keeps no graph."""

from typing import Any, NoReturn

from ..node import Record
from ..op import Op
from ..value import Value
from .errors import JitError


def _refuse(*_: Any) -> NoReturn:
    raise JitError(
        "a compiled call keeps no graph to go back through. Call backward() inside the compiled "
        "function, or use ag.grad"
    )


_origin = Value(0.0, label="inputs")
COMPILED = Record(
    Op("jit", _refuse, _refuse, kind="compiled"), (_origin,), (_origin,), (0.0,), {}, 0.0
)
