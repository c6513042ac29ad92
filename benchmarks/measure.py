"""Measures cases for one engine, in a process of its own: `measure.py ENGINE < cases.json`.

An engine's module has one function for each kind of case. It returns a `Case`, or a figure that it
has measured itself.
"""

import gc
import importlib
import json
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    run: Callable
    check: Callable = list  # from the first run's result to numbers on which engines must agree
    wait: Callable = lambda result: None  # for an engine that runs asynchronously
    steps: int = 1  # in one run


def seconds_per_run(case, budget=0.25):
    """The median over batches of at least 20 ms. The garbage collector stays on."""

    def batch(runs):
        start = time.perf_counter()
        for _ in range(runs):
            result = case.run()
        case.wait(result)
        return (time.perf_counter() - start) / runs

    runs = 1
    while (once := batch(runs)) * runs < 0.02:
        runs *= 2
    return statistics.median(batch(runs) for _ in range(max(3, round(budget / (once * runs)))))


def first_run_seconds(case):
    start = time.perf_counter()
    case.wait(case.run())
    return time.perf_counter() - start


def peak_bytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(engine, kind, arguments):
    gc.collect()
    case = getattr(engine, kind)(*arguments)
    if isinstance(case, int | float):
        return case, None
    check = [float(x) for x in case.check(case.run())]
    case.run()  # by now, an integer argument has been seen to change
    return seconds_per_run(case) / case.steps, check


if __name__ == "__main__":
    module = importlib.import_module(f"with_{sys.argv[1]}")
    json.dump([measure(module, *case) for case in json.load(sys.stdin)], sys.stdout)
