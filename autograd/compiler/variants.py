"""The variants of a compiled function, why each was needed, and the report on them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .errors import Spot
from .recording import Recording
from .state.sentry import Sentry


@dataclass(eq=False)
class Variant:
    """One recording, compiled, with the checks that say when it applies."""

    call: Callable[[Any, Any], Any]
    sentry: Sentry
    decisions: list[tuple[Spot, object]]
    fingerprint: bytes | None  # in a notebook
    signature: str
    kernels: list[str]
    rolled: list[tuple[int, str]]


@dataclass
class JitReport:
    """What a compiled function has become."""

    name: str
    reasons: list[str]  # for the latest traces
    traces: int
    plain_calls: int
    kernels: dict[str, list[str]]  # for each variant
    rolled: dict[str, list[tuple[int, str]]]  # its array ops, each with the scalar ops that it does

    def __repr__(self) -> str:
        lines = [f"{self.name}: traced {self.traces} time{'' if self.traces == 1 else 's'}"]
        lines[0] += f"; calls that ran plainly: {self.plain_calls}" if self.plain_calls else ""
        lines += [f"  - {reason}" for reason in self.reasons]
        for signature, kernels in self.kernels.items():
            if rolled := self.rolled[signature]:
                total = sum(ops for ops, _ in rolled)
                lines.append(f"{signature}: {total:,} scalar ops as {len(rolled)} array ops")
                lines += [f"  {ops:>8,} as {title}" for ops, title in rolled]
            lines += [f"{signature}: {len(kernels)} kernels", *(f"  {k}" for k in kernels)]
        return "\n".join(lines)


def why_another(
    recording: Recording, known: list[Variant], branched: list[Variant]
) -> tuple[str, str, Spot]:
    """The reason, how to do without it, and the line. `branched` took the call, up to a guard."""
    signature, spot = recording.arguments.signature(), recording.spot
    if not known:
        return f"first call, with {signature}", "", spot
    if branched:
        decisions = recording.trace.builder.decisions
        shared = max(_shared(decisions, v.decisions) for v in branched)
        if shared == len(decisions):
            return "a result of another shape", "Use ag.where in place of a mask", spot
        fork, outcome = decisions[shared]
        if type(outcome) is int:
            edit = "Write ag.lookup(items, index) in place of items[index]"
        else:
            edit = "Write ag.max([...]) in place of max(...), and ag.where in place of `if`"
        return f"another path, from {fork}", edit, fork
    alike = [variant for variant in known if variant.signature == signature]
    if not alike:
        edit = "Pass numbers and arrays, padded to a few shapes, in place of new objects"
        return f"other arguments: {signature}", edit, spot
    if (change := alike[0].sentry.change()) is not None:
        edit = "Pass it as an argument, or keep it in a Tensor's .data"
        return f"`{change.name}` changed", edit, recording.blame(change)
    edit = "Keep these the same from call to call"
    return "the code, no_grad, requires_grad, or whether a .grad is None, changed", edit, spot


def _shared(a: list[Any], b: list[Any]) -> int:
    """How many items two lists begin with alike."""
    return sum(itertools.takewhile(bool, map(operator.eq, a, b)))
