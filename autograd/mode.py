"""Per-thread switches: whether ops are recorded, and who is watching them."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, Protocol

from .operand import Number

if TYPE_CHECKING:
    from .node import Node

Field = Literal["data", "grad"]


class Tracer(Protocol):
    """Runs a function on stand-ins, and stands between it and the nodes that it did not make."""

    def adopt(self, data: Number) -> Number:
        """What a node holds, or an op saves, in place of `data`."""

    def operand(self, node: Node) -> Number:
        """What an op receives as the data of `node`."""

    def read(self, node: Node, field: Field) -> Number:
        """What the function receives as `node.data` or `node.grad`."""

    def write(self, node: Node, field: Field, value: Number) -> None:
        """The function assigns `node.data` or `node.grad`."""


class Mode(threading.local):
    recording = True
    differentiating = False  # inside `grad` or a relative, whose caller needs a graph
    tracer: Tracer | None = None


mode = Mode()

# Not empty while some thread has switched recording or tracing. Reading a thread-local costs as
# much as recording a scalar op does, so the hot paths look here first.
switched: list[None] = []


class switch:
    """Changes this thread's mode for the length of a `with` block."""

    def __init__(self, **settings: Any) -> None:
        self._settings = settings
        self._unusual = settings.get("recording") is False or settings.get("tracer") is not None

    def __enter__(self) -> None:
        self._before = vars(mode).copy()
        if self._unusual:
            switched.append(None)
        vars(mode).update(self._settings)

    def __exit__(self, *_: object) -> None:
        vars(mode).clear()
        vars(mode).update(self._before)
        if self._unusual:
            switched.pop()


@contextmanager
def no_grad() -> Iterator[None]:
    """Record nothing in this thread: `with ag.no_grad():`, or `@ag.no_grad()` on a function."""
    with switch(recording=False):
        yield
