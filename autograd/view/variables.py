"""`keep_names`: notes what functions call their nodes, before those variables are gone."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from ..mode import mode
from ..node import Node, births
from .names import ENGINE, Variable

LIBRARIES = (ENGINE, "nn")
MAX_ITEMS = 1000  # of one list


@contextmanager
def keep_names() -> Iterator[None]:
    """Inside this block, nodes keep the names of the variables that hold them, for pictures.

    As each of your functions returns, `forward` for one, the nodes that it made are named after
    its variables. A node's own `.label` stays. Outside the block nothing is watched.
    """
    starts: list[int] = []  # for each call that is under way, the first node that it can make

    def watch(frame: FrameType, event: str, _: Any) -> None:
        if event == "call":
            starts.append(next(births))
        elif event == "return" and starts:
            start, module = starts.pop(), str(frame.f_globals.get("__name__"))
            # A comprehension's variable names one item of many, and a tracer's nodes are its own.
            ours = module.partition(".")[0] in LIBRARIES or frame.f_code.co_name[0] == "<"
            if not ours and mode.tracer is None:
                for name, x in reversed(list(frame.f_locals.items())):  # so the first name stays
                    _name(x, name, start)

    before = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield
    finally:
        if before is None or callable(before):
            sys.setprofile(before)
        else:  # cProfile's, which is not a function
            before.enable()


def _name(x: object, name: str, start: int, depth: int = 0) -> None:
    """A caller returns later, so its name replaces its callee's: `q` says more than `out`."""
    if issubclass(type(x), Node):
        node: Any = x
        if node.birth > start and type(node.label) in (type(None), Variable):
            node.label = Variable(name)
    elif (type(x) is list or type(x) is tuple) and depth < 2:
        for i, item in enumerate(x[:MAX_ITEMS]):
            _name(item, f"{name}[{i}]", start, depth + 1)
