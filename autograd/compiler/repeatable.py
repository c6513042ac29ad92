"""Python runs only while a function is traced, so it must not matter that it does not run later."""

from __future__ import annotations

import pickle
import random
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from .errors import JitError
from .program import same_recording
from .trace import Trace
from .traced import is_traced
from .watch import Check, Watch


def check_repeatable(
    first: Trace, again: Callable[[], Trace], watch: Watch, line: str | None
) -> None:
    """Trace the function again, and refuse it if that run differs or changes what it will read."""
    generators = watch.generators + [random, np.random] * ("random" in watch.attributes)
    states = [_state(generator) for generator in generators]
    second = again()
    changes = watch.changed()

    def refuse(problem: str) -> JitError:
        return JitError(f"the function {problem}", line)

    if states != [_state(generator) for generator in generators]:
        raise refuse(
            "draws random numbers from NumPy or Python. Use ag.Random or nn.Dropout, or pass "
            "them as an argument"
        )
    for check in changes:
        held = check.holds.values() if isinstance(check.holds, dict) else check.holds
        if check.place is None and isinstance(held, Collection) and any(map(is_traced, held)):
            raise refuse(
                f"stores a traced value in `{check.name}`. Return the value, and store it outside"
            )
        if check.name in watch.used:  # else it is a tally, which counts the traces
            raise refuse(
                f"changes `{check.name}` on each call, in Python. Do that outside, or keep it in "
                "a Tensor's .data"
            )
    if watch.iterators and "next" in watch.attributes:
        raise refuse(
            f"may advance the iterator `{watch.iterators[0]}`. Pass its items as arguments"
        )
    if not same_recording(first.builder.instructions, second.builder.instructions):
        raise refuse(
            "differs from call to call, through a counter, a clock or random numbers. Pass what "
            "changes as an argument"
        )
    tallies = {check.unchanged for check in changes}
    watch.checks = [check for check in watch.checks if check.unchanged not in tallies]


def _state(generator: Any) -> bytes:
    getter = getattr(generator, "getstate", None) or getattr(generator, "get_state", None)
    return pickle.dumps(getter() if getter else generator.bit_generator.state)


def settings(before: list[Check], watch: Watch) -> list[str]:
    """Statements that repeat what the function sets on every call, as `model.train()` does.

    `before` holds the checks that its first run broke. Both runs recorded the same program, so
    either state will do.
    """
    earlier = {check.place: check.unchanged for check in before if check.place}
    statements = []
    for i, check in enumerate(watch.checks):
        if check.place in earlier:
            watch.checks[i] = check._replace(
                unchanged=f"({check.unchanged} or {earlier[check.place]})"
            )
            statements.append(f"{check.place} = {watch.source.name(check.holds)}")
    return statements


def check_same_numbers(traced: Trace, given: Trace, line: str | None) -> None:
    """pandas objects are traced as arrays. Refuse a function to which that makes a difference."""
    ours, theirs = traced.examples(), given.examples()
    if len(ours) != len(theirs) or not all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-5, atol=1e-7, equal_nan=True)
        for a, b in zip(ours, theirs, strict=True)
    ):
        raise JitError(
            "the function relies on pandas' own rules, but its arguments are compiled as arrays. "
            "Do that part outside, and pass .to_numpy()",
            line,
        )
