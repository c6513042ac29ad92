"""A notebook's cell may redefine anything, even the code that is taken on trust."""

import sys
import weakref
from collections.abc import Callable

_methods: list[weakref.WeakMethod[Callable[[], None]]] = []


def call_before_each_cell(method: Callable[[], None]) -> bool:
    """For as long as its object lives. False, if this is not IPython."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is not None:
        _methods[:] = [x for x in _methods if x() not in (None, method)]
        _methods.append(weakref.WeakMethod(method))
        shell.events.register("pre_run_cell", _call_all)  # which ignores a second request
    return shell is not None


def _call_all(_: object = None) -> None:
    for reference in list(_methods):
        if (method := reference()) is not None:
            method()
