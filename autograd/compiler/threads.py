"""The threads that share a large kernel's rows."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from functools import cache, partial
from queue import SimpleQueue

WORKERS = min(
    8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
)

# Python's own locks, by their C names: an interrupt cannot end the wait for one of these.
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_release, _free = (
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)((name, ctypes.pythonapi))
    for name in ("PyThread_release_lock", "PyThread_free_lock")
)

Job = tuple[Callable[[], object], int]  # with the lock to release when it is done


@cache
def _jobs(process: int) -> SimpleQueue[Job]:
    """One queue for each process, since threads do not survive a fork."""
    jobs: SimpleQueue[Job] = SimpleQueue()

    def serve() -> None:
        while True:
            work, lock = jobs.get()
            work()
            _release(lock)

    for _ in range(WORKERS - 1):
        threading.Thread(target=serve, name="glassgrad", daemon=True).start()
    return jobs


class Team:
    """The caller is worker 0, and waits for each of the others at a lock."""

    def __init__(self, workers: int) -> None:
        self._locks = [_new_lock() for _ in range(1, workers)]
        for lock in self._locks:
            _acquire(lock, 1)
            weakref.finalize(self, _free, lock)

    def share(self, kernel: Callable[[int], bool]) -> list[Callable[[], object]]:
        """Built-in functions that, called in turn, have each worker run the kernel."""
        starts = [
            partial(_jobs(os.getpid()).put, (partial(kernel, worker), lock))
            for worker, lock in enumerate(self._locks, 1)
        ]
        return [*starts, partial(kernel, 0), *(partial(_acquire, lock, 1) for lock in self._locks)]
