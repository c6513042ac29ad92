"""The compiled function: its variants, and when to make another."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from ..callables import Wrapper
from ..collector import collector_paused
from ..mode import mode, switched
from ..node import Node
from .call import BRANCHED, MISS, Caller
from .cells import call_before_each_cell
from .errors import Plainly, Spot, Unsettled, users_spot
from .recording import Recording
from .variants import JitReport, Variant, why_another

MAX_VARIANTS = 64
MAX_STALE = 4  # variants for state that has changed since; it may change back, as train() does
# Tracing takes as long as some hundreds of plain calls, so it has to be earned.
MAX_CREDIT = 32  # traces
CALLS_PER_TRACE = 200
PATIENCE = 2.0  # seconds of compiling, before the user is told
SETTLING = 8  # calls in a row that may set something up, before the user is told


def _no_variant(args: Any, kwargs: Any) -> Any:
    return MISS


class Compiled(Wrapper):
    """What `jit` returns."""

    __slots__ = (
        "_complaint", "_credit", "_doubted", "_function", "_integers", "_latest", "_lock",
        "_plain_calls", "_reasons", "_served", "_setbacks", "_trace_integers", "_traces",
        "_variants", "_warned",
    )  # fmt: skip

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._function = function
        self._latest: Callable[[Any, Any], Any] = _no_variant
        self._variants: list[Variant] = []  # the most recently used first
        self._doubted: list[Variant] = []  # made before the latest cell of a notebook began
        self._reasons: list[str] = []
        self._traces = self._plain_calls = self._served = self._setbacks = 0
        self._credit: float = MAX_CREDIT
        self._complaint: Plainly | None = None  # why the latest trace was needed, or failed
        self._warned = False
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
            with self._lock:
                result = self._dispatch(args, kwargs, latest, result)
            if result is MISS:
                self._plain_calls += 1
                return self._function(*args, **kwargs)
        self._served += 1
        return result

    def report(self) -> JitReport:
        """The kernels of each variant, and how often the function was traced and why."""
        numbered = enumerate(self._variants + self._doubted, 1)
        variants = {f"variant {i} {v.signature}": v for i, v in numbered}
        kernels = {title: v.kernels for title, v in variants.items()}
        rolled = {title: v.rolled for title, v in variants.items()}
        return JitReport(
            self._name, list(self._reasons), self._traces, self._plain_calls, kernels, rolled
        )

    def doubt(self) -> None:
        """Trust no variant until the function has been seen to make the same recording again."""
        with self._lock:
            self._latest = _no_variant
            self._variants, self._doubted = [], (self._variants + self._doubted)[:MAX_VARIANTS]

    def _dispatch(self, args: Any, kwargs: Any, tried: object, outcome: object) -> Any:
        """Find or make the variant for a call, for which `tried` has already given `outcome`.

        MISS leaves the call to the plain function.
        """
        branched = []
        for variant in self._variants:
            result = outcome if variant.call is tried else variant.call(args, kwargs)
            if result is BRANCHED:
                branched.append(variant)
            elif result is not MISS:
                self._prefer(variant)
                return result

        self._credit = min(MAX_CREDIT, self._credit + self._served / CALLS_PER_TRACE)
        # Path after path, with none of them taken twice, is unlikely to end.
        if branched and self._served == 1 and self._credit >= 3:
            self._credit -= 2
        self._served = 0
        if self._credit < 1 or self._drop_stale() >= MAX_VARIANTS:
            self._warn("keeps needing new traces, so such calls run plainly")
            return MISS
        try:
            with collector_paused(), self._saying_so():
                return self._trace(args, kwargs, branched)
        except Plainly as complaint:
            again = Unsettled(complaint.problem, complaint.spot)  # without the frames that it holds
            self._spend(again, f"not compiled: {complaint.spot}")
            self._setbacks += 1
            if complaint.lasting or self._setbacks > SETTLING:
                self._warn("runs plainly")
            return MISS

    def _trace(self, args: Any, kwargs: Any, branched: list[Variant]) -> Any:
        """Its recording is freed on return, before the collector could spend long on it."""
        recording = contextvars.copy_context().run(self._record, (args, kwargs))  # it may set some
        result = self._try_doubted(recording, args, kwargs)
        if result is MISS:
            variant = self._new_variant(recording, branched)
            self._prefer(variant)
            result = variant.call(args, kwargs)
        # BRANCHED is for a comparison so close that compiled code rounds it the other way.
        return MISS if result is BRANCHED else result

    @contextlib.contextmanager
    def _saying_so(self) -> Iterator[None]:
        notice = f"jit: compiling {self._name}, which is large. Later calls will be quick."
        timer = threading.Timer(PATIENCE, print, [notice], {"file": sys.stderr, "flush": True})
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    @property
    def _name(self) -> str:
        return getattr(self._function, "__name__", type(self._function).__name__)

    def _prefer(self, variant: Variant) -> None:
        self._variants = [variant, *(v for v in self._variants if v is not variant)]
        self._latest = variant.call

    def _drop_stale(self) -> int:
        """Forget the older variants for state that has changed. Gives how many others there are."""
        stale = [v for v in self._variants if v.sentry.change() is not None]
        self._variants = [v for v in self._variants if v not in stale[MAX_STALE:]]
        return len(self._variants) - len(stale[:MAX_STALE])

    def _record(self, call: Any) -> Recording:
        pinned: set[Node] = set()
        while True:
            recording = Recording(self._function, call, pinned, self._trace_integers, self._spot())
            arguments = recording.arguments
            # An integer may be a size or an axis, so it is fixed until it is seen to change.
            earlier, self._integers = self._integers, arguments.integers
            changes = arguments.has_tokens if earlier is None else earlier != arguments.integers
            if changes and not self._trace_integers:
                self._trace_integers = True
                continue
            try:
                with recording.run():
                    used = {access.node for access in recording.trace.accesses}
                    also_captured = used & arguments.nodes.keys()
                    pinned |= also_captured
                    if not also_captured and not recording.watch.imported:
                        recording.settle()
                        return recording
            except TypeError:
                if not (self._trace_integers and arguments.integers):
                    raise
                self._trace_integers = False  # the function needs them as Python's own

    def _try_doubted(self, recording: Recording, args: Any, kwargs: Any) -> Any:
        """Use a variant from before the latest cell, if the function still makes its recording."""
        fingerprint = self._doubted and recording.fingerprint()
        for variant in [v for v in self._doubted if v.fingerprint == fingerprint]:
            result = variant.call(args, kwargs)
            if result is not MISS and result is not BRANCHED:
                self._doubted.remove(variant)
                self._prefer(variant)
                return result
        return MISS

    def _new_variant(self, recording: Recording, branched: list[Variant]) -> Variant:
        signature = recording.arguments.signature()
        reason, edit, spot = why_another(recording, self._variants + self._doubted, branched)
        self._spend(Unsettled(f"{reason}. {edit}", spot), reason)
        self._doubted = [v for v in self._doubted if v.sentry.change() is None]
        caller = Caller(recording)
        self._traces, self._setbacks = self._traces + 1, 0
        builder = recording.trace.builder
        fingerprint = recording.fingerprint() if call_before_each_cell(self.doubt) else None
        call, kernels = caller.function(), caller.executable.description
        return Variant(
            call, caller.sentry, builder.decisions, fingerprint, signature, kernels, builder.rolled
        )

    def _spend(self, complaint: Plainly, reason: str) -> None:
        self._credit -= 1
        self._complaint, self._reasons = complaint, [*self._reasons[-19:], reason]

    def _warn(self, verdict: str) -> None:
        if not self._warned and self._complaint is not None:
            self._warned = True
            problem, spot = self._complaint.problem, self._complaint.spot
            text = f"jit: {self._name} {verdict}: {problem}\n  at {spot}"
            warnings.warn(text, RuntimeWarning, stacklevel=4)

    def _spot(self) -> Spot:
        code = getattr(self._function, "__code__", None)
        return users_spot() if code is None else Spot(code.co_filename, code.co_firstlineno)
