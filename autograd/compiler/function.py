"""The compiled function: its variants, and when to make another."""

from __future__ import annotations

import functools
import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..mode import mode, switched
from ..node import Node
from .arguments import Arguments
from .call import BRANCHED, MISS, Call
from .errors import JitError
from .program import same_recording
from .source import Source
from .trace import Trace
from .watch import Watch, is_traced

MAX_VARIANTS = 64
MAX_STALE = 4  # variants for state that has changed since; it may change back, as train() does


def compile_function(function: Callable[..., Any]) -> Any:
    variants = Variants(function)

    @functools.wraps(function, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        # Inside `grad`, a checker or another compiled function, the caller needs the ops.
        if mode.differentiating or (switched and mode.tracer is not None):
            return function(*args, **kwargs)
        result = variants.latest(args, kwargs)
        return variants.dispatch(args, kwargs) if result is MISS or result is BRANCHED else result

    vars(compiled).update(report=variants.report)
    return compiled


@dataclass(eq=False)
class Variant:
    """One recording, compiled, with the checks that say when it applies."""

    call: Callable[[Any, Any], Any]
    watch: Watch
    signature: str
    branch_line: str | None
    kernels: list[str]


@dataclass
class Report:
    """What a compiled function has become."""

    name: str
    reasons: list[str]  # one for each time that it was traced
    traces: int
    kernels: dict[str, list[str]]  # for each variant

    def __repr__(self) -> str:
        lines = [f"{self.name}: traced {self.traces} time{'' if self.traces == 1 else 's'}"]
        lines += [f"  - {reason}" for reason in self.reasons]
        for signature, kernels in self.kernels.items():
            lines += [f"{signature}: {len(kernels)} kernels", *(f"  {k}" for k in kernels)]
        return "\n".join(lines)


class Variants:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.latest: Callable[[Any, Any], Any] = lambda args, kwargs: MISS
        self._variants: list[Variant] = []  # the most recently used first
        self._reasons: list[str] = []
        self._traces = 0
        self._integers: list[int] | None = None
        self._trace_integers = False
        self._hopeful = True
        self._lock = threading.RLock()

    def report(self) -> Report:
        """The kernels of each variant, and how often the function was traced and why."""
        name = getattr(self.function, "__name__", type(self.function).__name__)
        kernels = {
            f"variant {i + 1} {v.signature}": v.kernels for i, v in enumerate(self._variants)
        }
        return Report(name, list(self._reasons), self._traces, kernels)

    def dispatch(self, args: Any, kwargs: Any) -> Any:
        with self._lock:
            branched = None
            for variant in self._variants:
                result = variant.call(args, kwargs)
                if result is BRANCHED:
                    branched = variant
                elif result is not MISS:
                    self._prefer(variant)
                    return result
            while True:
                with _collector_paused():
                    variant, hopeful = self._new_variant(args, kwargs, branched)
                result = variant.call(args, kwargs)
                if result is not MISS and result is not BRANCHED:
                    self._prefer(variant)
                    return result
                if not hopeful:
                    # A comparison so close that compiled code rounds it the other way.
                    return self.function(*args, **kwargs)
                self._hopeful = False

    def _prefer(self, variant: Variant) -> None:
        self._variants = [variant, *(v for v in self._variants if v is not variant)]
        self.latest = variant.call

    def _record(self, args: Any, kwargs: Any, pinned: set[Node]) -> tuple[Source, Trace, Arguments]:
        source, trace = Source(), Trace()
        arguments = Arguments(source, trace, (args, kwargs), self._trace_integers, pinned)
        # An integer may be a size or an axis, so it is taken as fixed until it is seen to change.
        earlier, self._integers = self._integers, arguments.integers
        if earlier is not None and earlier != arguments.integers and not self._trace_integers:
            self._trace_integers = True
            try:
                return self._record(args, kwargs, pinned)
            except TypeError:
                self._trace_integers = False
        trace.run(self.function, arguments.args, arguments.kwargs)
        return source, trace, arguments

    def _new_variant(
        self, args: Any, kwargs: Any, branched: Variant | None
    ) -> tuple[Variant, bool]:
        stale = [v for v in self._variants if v.watch.changed()]
        changed = stale[0].watch.changed()[0].name if stale else None
        self._variants = [v for v in self._variants if v not in stale[MAX_STALE:]]

        source, trace, arguments = self._record(args, kwargs, set())
        pinned = {access.node for access in trace.accesses()} & arguments.nodes.keys()
        if pinned:
            source, trace, arguments = self._record(args, kwargs, pinned)
        signature = f"({', '.join(arguments.summary[:8])}{', ...' * (len(arguments.summary) > 8)})"
        if not self._traces:
            reason = f"first call, with {signature}"
        elif branched is not None:
            reason = f"another path, from {branched.branch_line or 'a result of another shape'}"
        elif all(v.signature != signature for v in self._variants):
            reason = f"other arguments: {signature}"
        elif changed is not None:
            reason = f"`{changed}` changed"
        else:
            reason = "no_grad, requires_grad, or whether a .grad is None, changed"
        if len(self._variants) - len(stale[:MAX_STALE]) >= MAX_VARIANTS:
            raise JitError(
                f"the function already has {MAX_VARIANTS} variants, and needs one more for "
                f"{reason}. Pad arguments to a few shapes, and use ag.where in place of `if`",
                self._definition(),
            )

        watch = Watch(source, self.function, arguments.objects)
        self._check_repeatable(trace, self._record(args, kwargs, pinned)[1], watch)
        call = Call(source, trace, arguments, self._hopeful)
        self._traces += 1
        self._reasons = [*self._reasons[-19:], reason]
        run, kernels = call.function(watch.expression), call.executable.description
        return Variant(run, watch, signature, trace.builder.branch_line, kernels), call.hopeful

    def _check_repeatable(self, first: Trace, second: Trace, watch: Watch) -> None:
        """Python runs only while tracing, so it must not matter that it does not run later."""
        own_changes = watch.changed()
        problem = None
        if watch.drew_random_numbers():
            problem = "draws random numbers from NumPy or Python. Use ag.Random or nn.Dropout, or"
        elif not same_recording(first.builder.instructions, second.builder.instructions):
            problem = "differs from call to call, through a counter, a clock or random numbers:"
        for check in own_changes:
            held = (
                check.container.values() if isinstance(check.container, dict) else check.container
            )
            if held is not None and any(map(is_traced, held)):
                raise JitError(
                    f"the function stores a traced value in `{check.name}`. Return the value, "
                    "and store it outside",
                    self._definition(),
                )
            if watch.loads[check.name] > 1:  # one load is the counting itself
                problem = f"both changes and reads `{check.name}`. Keep it in a Tensor's .data, or"
        if problem is not None:
            raise JitError(
                f"the function {problem} pass what changes as an argument", self._definition()
            )
        watch.checks = [c for c in watch.checks if not any(c is other for other in own_changes)]

    def _definition(self) -> str | None:
        code = getattr(self.function, "__code__", None)
        return code and f"{Path(code.co_filename).name}, line {code.co_firstlineno}: {code.co_name}"


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes many objects and little garbage: the collector would double its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
