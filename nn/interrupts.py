"""Makes Ctrl-C, or a notebook's Stop, wait for a good moment."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def interrupts_held() -> Iterator[Callable[[], None]]:
    """Hold an interrupt back until the block ends, or calls the function that it is given.

    A second interrupt is not held, so that code which hangs can still be stopped.
    """
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield lambda: None  # Python will not interrupt this code
        return
    held: list[tuple[Any, ...]] = []

    def hold(*interrupt: Any) -> None:
        if held:
            let_through()
        else:
            held.append(interrupt)

    def let_through() -> None:
        if held:
            handler(*held.pop())  # which normally raises KeyboardInterrupt

    signal.signal(signal.SIGINT, hold)
    try:
        yield let_through
    finally:
        signal.signal(signal.SIGINT, handler)
        let_through()
