"""Per-thread switches: whether ops are recorded, and who is watching them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Mode(threading.local):
    recording = True
    updating = False  # whether `leaf -= step` changes the leaf
    differentiating = False  # inside `grad` or a relative, whose caller needs a graph
    tracer: Any = None  # a `frontend.tracing.Tracer`, under `jit` or a check
    # Inside `fuse`: `rewriter(outputs, since)` repairs a graph that is about to be differentiated.
    rewriter: Any = None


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
def no_grad(*, in_place: bool = True) -> Iterator[None]:
    """Record nothing in this thread: `with ag.no_grad():`, or `@ag.no_grad()` on a function.

    Inside, `p -= step` updates a leaf. With `in_place=False` it makes a new node, as it does
    outside.
    """
    with switch(recording=False, updating=bool(in_place)):
        yield


def is_grad_enabled() -> bool:
    """Whether this thread records ops. It does, except under `no_grad`."""
    # There, `fuse` records for its own use, and the function is not to notice.
    return not switched or (mode.recording and not (mode.updating and mode.rewriter))
