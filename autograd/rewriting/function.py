"""`fuse`: runs a function, and rewrites the graph that it has recorded."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..callables import Wrapper
from ..mode import is_grad_enabled, mode, switch
from ..node import Node, births, data_of, is_tracked
from ..operands import Number
from ..operands.tree import is_plain_container, leaves
from .graph import rewrite
from .plain import Handed, Noted, Records, as_plain, mapped, unwrapped
from .report import FuseReport, Repair, namer, repair_of

_OURS = ("autograd", "nn", "contextlib")  # their frames have none of the user's names


def fuse(f: Callable[..., Any]) -> Rewritten:
    """`f`, with each textbook formula in it replaced by its fused or stable form.

    >>> from autograd import exp, log
    >>> softplus = fuse(lambda z: log(1 + exp(z)))
    >>> softplus(1000.0)
    1000.0
    >>> softplus.report().names
    ['softplus']
    """
    if not callable(f):
        raise TypeError(f"fuse: expected a function, got {type(f).__name__}")
    return Rewritten(f)


class Rewritten(Wrapper):
    """What `fuse` returns."""

    # `jit` watches what is in the `__dict__`, and the report is no part of the function's state.
    __slots__ = ("_repairs",)

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._repairs: list[Repair] | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if mode.rewriter and any(isinstance(x, Noted) for x in leaves((args, kwargs))):
            # They belong to an outer fused function, which will rewrite this one's steps too.
            return self.__wrapped__(*args, **kwargs)
        call = _Call(self.__wrapped__)
        result = call.run(args, kwargs)
        self._repairs = list(call.repairs.values())
        return result

    def report(self) -> FuseReport:
        """What the latest call replaced, and why."""
        name = getattr(self, "__name__", type(self.__wrapped__).__name__)
        return FuseReport(name, self._repairs)


class _Call:
    """One call of a fused function. While it lasts, it is the thread's `mode.rewriter`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.start = function, next(births)
        self.records: Records = {}
        self.repairs: dict[tuple[int, str], Repair] = {}
        self.frame: types.FrameType | None = None
        self.arguments: Any = None

    def run(self, args: Any, kwargs: Any) -> Any:
        tracking = is_grad_enabled()
        # `differentiating` has a compiled function run as the plain one, so that its ops are seen.
        with switch(recording=True, differentiating=True, rewriter=self):
            handed = Handed((args, kwargs), self.records)
            self.arguments = handed.args, handed.kwargs
            try:
                with self._keeping_frame():
                    result = self.function(*handed.args, **handed.kwargs)
                old: list[Any] = []
                _each_result(lambda x: old.append(x) or x, result)  # type: ignore[func-returns-value]
                new = iter(self(old))
            finally:
                handed.hand_back()
                self.frame = None
                self.records.clear()
        return _each_result(lambda x: self._finished(x, next(new), tracking), result)

    def __call__(self, outputs: Sequence[Number], since: int = 0) -> list[Number]:
        """For the function's result, and for whatever it differentiates on the way."""
        nodes = [x.node if isinstance(x, Noted) else x for x in outputs]
        with switch(recording=True):
            nodes, found = rewrite(nodes, max(since, self.start), self.records)
        if found:
            name_of = namer(self._variables())
            for each in found:
                self.repairs[each.node.birth, each.name] = repair_of(each, name_of)
        return nodes

    def apart(self, f: Callable[..., Any], args: Any) -> tuple[Callable[..., Any], Any]:
        """For `vmap`, which gives f stand-ins of its own: f is then fused by itself."""

        @functools.wraps(f)
        def fused(*args: Any, **kwargs: Any) -> Any:
            inner = _Call(f)
            inner.repairs = self.repairs
            return inner.run(args, kwargs)

        return fused, unwrapped(args)

    def _finished(self, old: Any, new: Any, tracking: bool) -> Any:
        if isinstance(old, Noted) and old.is_plain:
            return as_plain(new)
        if not tracking and is_tracked(new) and new.birth > self.start and new.op is not None:
            untracked: Node = new.made_by(None, data_of(new))
            untracked.label = new.label
            return untracked
        return new

    @contextlib.contextmanager
    def _keeping_frame(self) -> Iterator[None]:
        """The function's own variables give the report its names, and go with its frame."""

        def on_call(frame: types.FrameType, event: str, _: Any) -> None:
            if event == "call" and frame.f_globals.get("__name__", "").split(".")[0] not in _OURS:
                self.frame = frame
                sys.setprofile(None)

        if sys.getprofile() is None:  # or someone is profiling
            sys.setprofile(on_call)
        try:
            yield
        finally:
            if sys.getprofile() is on_call:
                sys.setprofile(None)

    def _variables(self) -> dict[str, Any]:
        variables: dict[str, Any] = {}
        with contextlib.suppress(TypeError, ValueError):  # not every function has a signature
            args, kwargs = self.arguments
            variables |= inspect.signature(self.function).bind(*args, **kwargs).arguments
        if self.frame is not None:
            outer = self.frame.f_globals
            variables |= self.frame.f_locals
            named = (name for name in self.frame.f_code.co_names if name in outer)
            variables |= {name: outer[name] for name in named if name not in variables}
        return variables


def _each_result(function: Callable[[Any], Any], result: Any) -> Any:
    """Results may also lie in a dataclass, or in a NumPy array of `Value`s."""
    inside = functools.partial(_each_result, function)
    if is_plain_container(result):
        return mapped(inside, result)
    if type(result) is np.ndarray and result.dtype == object:
        return np.frompyfunc(inside, 1, 1)(result)
    if not dataclasses.is_dataclass(result) or isinstance(result, type):
        return function(result)
    old = {field.name: getattr(result, field.name, None) for field in dataclasses.fields(result)}
    if (new := inside(old)) is not old:
        result = copy.copy(result)
        for name, item in new.items():
            object.__setattr__(result, name, item)  # it may be frozen
    return result
