"""A check that takes long shows that it is alive."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

PATIENCE = 2.0  # seconds


class _Waiting(threading.local):
    who = ""  # the outermost check that this thread is running
    since = 0.0
    bar: Any = None


_waiting = _Waiting()


@contextmanager
def progress(who: str) -> Iterator[None]:
    """Within this, `tick` counts the steps on the screen once the check has grown long."""
    if _waiting.who:
        yield
        return
    _waiting.who, _waiting.since = who, time.monotonic()
    try:
        yield
    finally:
        if _waiting.bar is not None:
            _waiting.bar.close()
        _waiting.who, _waiting.bar = "", None


def tick() -> None:
    if _waiting.bar is not None:
        _waiting.bar.update()
    elif _waiting.who and time.monotonic() - _waiting.since > PATIENCE:
        from tqdm import tqdm

        _waiting.bar = tqdm(desc=_waiting.who, unit=" steps", leave=False)
