"""The compiled function: its variants, and when to make another."""

from __future__ import annotations

import functools
import threading
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..collector import collector_paused
from ..mode import mode, switched
from ..node import Node
from .arguments import Arguments
from .call import BRANCHED, MISS, Caller
from .errors import JitError
from .repeatable import check_repeatable, check_same_numbers, settings
from .source import Source
from .watch import Watch

MAX_VARIANTS = 64
MAX_STALE = 4  # variants for state that has changed since; it may change back, as train() does


@dataclass(eq=False)
class Variant:
    """One recording, compiled, with the checks that say when it applies."""

    call: Callable[[Any, Any], Any]
    watch: Watch
    signature: str
    branch_line: str | None
    kernels: list[str]


@dataclass
class JitReport:
    """What a compiled function has become."""

    name: str
    reasons: list[str]  # for the latest traces
    traces: int
    kernels: dict[str, list[str]]  # for each variant

    def __repr__(self) -> str:
        lines = [f"{self.name}: traced {self.traces} time{'' if self.traces == 1 else 's'}"]
        lines += [f"  - {reason}" for reason in self.reasons]
        for signature, kernels in self.kernels.items():
            lines += [f"{signature}: {len(kernels)} kernels", *(f"  {k}" for k in kernels)]
        return "\n".join(lines)


class Compiled:
    """What `jit` returns."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._latest: Callable[[Any, Any], Any] = lambda args, kwargs: MISS
        self._variants: list[Variant] = []  # the most recently used first
        self._reasons: list[str] = []
        self._traces = 0
        self._integers: list[int] | None = None
        self._trace_integers = False
        self._lock = threading.RLock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Inside `grad`, a checker or another compiled function, the caller needs the ops.
        if mode.differentiating or (switched and mode.tracer is not None):
            return self._function(*args, **kwargs)
        latest = self._latest
        result = latest(args, kwargs)
        if result is MISS or result is BRANCHED:
            return self._dispatch(args, kwargs, latest, result)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._function,)  # so a copied object's step trains the copy

    def report(self) -> JitReport:
        """The kernels of each variant, and how often the function was traced and why."""
        name = getattr(self._function, "__name__", type(self._function).__name__)
        kernels = {f"variant {i} {v.signature}": v.kernels for i, v in enumerate(self._variants, 1)}
        return JitReport(name, list(self._reasons), self._traces, kernels)

    def _dispatch(self, args: Any, kwargs: Any, tried: object, outcome: object) -> Any:
        """Find or make the variant for a call, for which `tried` has already given `outcome`."""
        with self._lock:
            branched = None
            for variant in self._variants:
                result = outcome if variant.call is tried else variant.call(args, kwargs)
                if result is BRANCHED:
                    branched = variant
                elif result is not MISS:
                    self._prefer(variant)
                    return result
            with collector_paused():
                variant = self._new_variant(args, kwargs, branched)
            result = variant.call(args, kwargs)
            if result is MISS or result is BRANCHED:
                # A comparison so close that compiled code rounds it the other way.
                return self._function(*args, **kwargs)
            self._prefer(variant)
            return result

    def _prefer(self, variant: Variant) -> None:
        self._variants = [variant, *(v for v in self._variants if v is not variant)]
        self._latest = variant.call

    def _record(
        self, source: Source, call: Any, pinned: set[Node], pandas: bool = False
    ) -> Arguments:
        arguments = Arguments(source, call, pinned, self._trace_integers, pandas)
        # An integer may be a size or an axis, so it is taken as fixed until it is seen to change.
        earlier, self._integers = self._integers, arguments.integers
        if earlier is not None and earlier != arguments.integers and not self._trace_integers:
            self._trace_integers = True
            return self._record(source, call, pinned, pandas)
        try:
            arguments.trace.run(self._function, arguments.args, arguments.kwargs)
        except TypeError:
            if not (self._trace_integers and arguments.integers):
                raise
            self._trace_integers = False  # the function needs them as Python's own
            return self._record(source, call, pinned, pandas)
        arguments.check_unchanged(self._line())
        return arguments

    def _new_variant(self, args: Any, kwargs: Any, branched: Variant | None) -> Variant:
        changes = {v: changed for v in self._variants if (changed := v.watch.changed())}
        stale = list(changes)
        self._variants = [v for v in self._variants if v not in stale[MAX_STALE:]]

        source, call, line = Source(), (args, kwargs), self._line()
        before = None
        if stale:  # perhaps the function itself sets what changed
            before = Watch(source, self._function, Arguments(Source(), call, (), False).objects)
        arguments = self._record(source, call, set())
        pinned = {access.node for access in arguments.trace.accesses()} & arguments.nodes.keys()
        if pinned:
            arguments = self._record(source, call, pinned)
        trace = arguments.trace

        signature = f"({', '.join(arguments.summary[:8])}{', ...' * (len(arguments.summary) > 8)})"
        reason = self._reason(signature, branched, changes[stale[0]][0].name if stale else None)
        if len(self._variants) - len(stale[:MAX_STALE]) >= MAX_VARIANTS:
            raise JitError(
                f"the function already has {MAX_VARIANTS} variants, and needs one more for "
                f"{reason}. Pass data as arrays of a few shapes, sliced outside, in place of new "
                "objects; and use ag.where in place of `if`",
                line,
            )
        watch = Watch(source, self._function, arguments.objects)
        broken = before.changed() if before else []
        check_repeatable(trace, lambda: self._record(Source(), call, pinned).trace, watch, line)
        if arguments.has_pandas:
            check_same_numbers(trace, self._record(Source(), call, pinned, pandas=True).trace, line)

        made = Caller(source, arguments)
        statements = settings(broken, watch)
        run = made.function([check.unchanged for check in watch.checks], statements)
        self._traces += 1
        self._reasons = [*self._reasons[-19:], reason]
        kernels = made.executable.description
        return Variant(run, watch, signature, trace.builder.branch_line, kernels)

    def _reason(self, signature: str, branched: Variant | None, changed: str | None) -> str:
        if not self._traces:
            return f"first call, with {signature}"
        if branched is not None:
            return f"another path, from {branched.branch_line or 'a result of another shape'}"
        if all(v.signature != signature for v in self._variants):
            return f"other arguments: {signature}"
        if changed is not None:
            return f"`{changed}` changed"
        return "no_grad, requires_grad, or whether a .grad is None, changed"

    def _line(self) -> str | None:
        code = getattr(self._function, "__code__", None)
        return code and f"{Path(code.co_filename).name}, line {code.co_firstlineno}: {code.co_name}"
