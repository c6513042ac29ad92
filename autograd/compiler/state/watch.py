"""Follows the lines that run while a function is traced, and tells `Reach` what each one names."""

from __future__ import annotations

import abc
import contextlib
import gc
import inspect
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any

from ...mode import switch
from ..errors import (
    Abandoned,
    JitError,
    Plainly,
    Spot,
    Unsettled,
    is_installed,
    is_ours,
    users_spot,
)
from . import purity, verdicts
from .holders import Change, Holder, RandomNumbers
from .inspector import Inspector
from .mentions import Mentions, mentions
from .reach import Reach, Unnamed
from .storages import ABSENT

_NOTHING = Mentions()
_IMPORT = vars(sys.modules["_frozen_importlib"])["_find_and_load"].__code__
_IS_INSTANCE = abc.ABCMeta.__instancecheck__.__code__


class Watch:
    """The state that one run has depended on. The run goes inside `with watch.following():`."""

    def __init__(self, roots: Iterable[Any], is_stand_in: Callable[[Any], bool] | None) -> None:
        """Without `is_stand_in`, it only looks for what the user's own code changes."""
        self.reach = Reach()
        self.spots: dict[str, Spot] = {}  # for each name, the user's line that last had it
        self.assigned: dict[str, Spot] = {}  # the last that assigned to it
        self.mutated: dict[str, Spot] = {}  # the last that may have changed its contents
        self.imported = False  # a module was loaded, whose state was not there to be watched
        self._is_stand_in = is_stand_in
        self._inspector = Inspector(self.reach, self.assigned, is_stand_in or (lambda x: False))
        self._skipped: dict[int, CodeType] = {}  # code that is taken on trust
        self._nested: set[int] = set()  # the code of functions that the run itself can make
        self._followers: dict[tuple[int, int], Callable[..., None]] = {}
        self._settled: list[set[int]] = []  # for each follower, the lines that need no more looks
        self._alive: list[Any] = []  # whose ids are keys
        self._suspects = 0  # how many unwatchable things those lines were cleared of
        self._noted: set[tuple[int, int]] = set()
        self._aside: contextlib.ExitStack | None = None
        self._has_company = _other_threads_run_users_code()
        for root in roots:
            self.reach.visit(root, Unnamed(getattr(root, "__name__", type(root).__name__)))

    @property
    def holders(self) -> list[Holder]:
        return list(self.reach.holders.values())

    def changes(self) -> list[Change]:
        found = [change for holder in self.holders for change in holder.changes()]
        return list(filter(self._may_have_made, found)) if self._has_company else found

    def _may_have_made(self, change: Change) -> bool:
        """What another thread does meanwhile is not to be undone."""
        if isinstance(change.holder, RandomNumbers):
            return id(change.holder.thing) in self.reach.seen
        has_no_name = isinstance(change.name, Unnamed) or getattr(change.holder, "whole", False)
        return has_no_name or self.writer_of(change) is not None

    def writer_of(self, change: Change) -> Spot | None:
        name = change.name.rpartition(".")[2]
        return (self.assigned if change.assigns else self.mutated).get(name)

    def undo(self) -> None:
        for _ in range(2):  # the names, and then their order
            for change in self.changes():
                # A package gains a submodule's name only once, when that is loaded.
                if not (self.imported and change.old is ABSENT and inspect.ismodule(change.new)):
                    change.undo()

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        with _tracing(self._on_call):  # in place of a debugger's, perhaps
            yield
            if sys.gettrace() != self._on_call:
                raise JitError("the function could not be followed, for it changes sys.settrace")
            if self.reach.unnamed and self._is_stand_in:  # it may have had no lines at all
                raise verdicts.refusal(None, *self.reach.unnamed, is_named=False)

    @contextlib.contextmanager
    def apart(self, function: Any) -> Iterator[None]:
        """For a function that a compiled call runs again each time. It may read what it likes, but
        what it writes, even to an object that this run has made, the recording would not see."""
        with _tracing(None):
            inner = Watch([function], None)
        try:
            with inner.following():
                yield
        finally:
            sys.settrace(None)
            changes = inner.changes()
            inner.undo()
            sys.settrace(self._on_call)
        if changes:
            problem = f"a custom op that runs in NumPy changes `{changes[0].name}`"
            spot = inner.writer_of(changes[0])
            raise Abandoned(
                Unsettled(f"{problem}. Have its rules work from `out` and the inputs", spot)
            )

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if id(code) in self._skipped or self._aside is not None:
            return None
        reach, key = self.reach, (id(code), id(frame.f_globals))
        if key in self._followers:
            return self._followers[key]
        if code is _IMPORT:
            return self._step_aside(frame)
        if code is _IS_INSTANCE:
            return self._check_abstract_class(frame)
        in_library = is_installed(code.co_filename)
        if purity.is_unfollowed(code, frame.f_globals) or (in_library and not self._is_stand_in):
            self._skipped[id(code)] = code
            return None
        if not reach.functions[id(code)] and id(code) not in self._nested:
            if in_library and not self._is_followed(frame.f_back):
                return None  # a library at work for trusted code
            # It was reached by some way that no name shows, so ask who holds it.
            functions = [f for f in gc.get_referrers(code) if type(f) is FunctionType]
            handlers = map(signal.getsignal, signal.valid_signals())
            if any(getattr(handler, "__func__", handler) in functions for handler in handlers):
                return self._step_aside(frame)
            for function in functions:
                reach.visit(function, code.co_name)
        self._nested.update(id(x) for x in code.co_consts if type(x) is CodeType)
        reach.run(code)
        self._followers[key] = self._follower(code, frame.f_globals)
        return self._followers[key]

    def _follower(self, code: CodeType, variables: dict[str, Any]) -> Callable[..., None]:
        """The trace function for one function's frames. Most lines need one look, the first."""
        lines, settled = mentions(code), set[int]()
        self._settled.append(settled)
        self._alive.append(variables)

        def on_line(frame: FrameType, event: str, _: Any) -> None:
            if event == "line" and frame.f_lineno not in settled:
                line = lines.get(frame.f_lineno, _NOTHING)
                is_settled = self._look(frame, line)
                frame.f_trace_opcodes = not all(map(self._is_nothing_new, line.later.values()))
                if is_settled and not frame.f_trace_opcodes:
                    settled.add(frame.f_lineno)
            elif event == "opcode":
                later = lines.get(frame.f_lineno, _NOTHING).later
                frame.f_trace_opcodes = frame.f_lineno not in settled
                if frame.f_lasti in later:
                    self._look(frame, later[frame.f_lasti])

        return on_line

    def _is_nothing_new(self, part: Mentions) -> bool:
        known = part.attributes <= self.reach.attributes and part.methods <= self.reach.methods
        written = part.assigned <= self.assigned.keys() and part.mutated <= self.mutated.keys()
        return known and written and not (part.variables or part.imports) and self._is_plain(part)

    def _is_plain(self, line: Mentions) -> bool:
        return not (line.inspections or line.compared or self.reach.unwatchable.keys() & line.names)

    def _is_followed(self, frame: FrameType | None) -> bool:
        return frame is not None and id(frame.f_code) in self.reach.ran

    def _check_abstract_class(self, frame: FrameType) -> None:
        """`isinstance(x, Iterable)` asks the stand-in's own class too, which can do anything."""
        kind, x = frame.f_locals["cls"], frame.f_locals["instance"]
        if self._is_followed(frame.f_back):
            self.reach.abstract_classes()
        is_stand_in = self._is_stand_in is not None and self._is_stand_in(x)
        if is_stand_in and issubclass(type(x), kind) and not issubclass(x.__class__, kind):
            self._abandon(frame, verdicts.shows_through(f"isinstance(..., {kind.__name__})"))

    def _step_aside(self, frame: FrameType) -> Any:
        """An import or a signal's handler is no part of the function. What it does is to stay."""
        self._aside, modules = contextlib.ExitStack(), len(sys.modules)
        self._aside.enter_context(switch(tracer=None))

        def until_it_returns(frame: FrameType, event: str, _: Any) -> Any:
            if event == "return" and self._aside is not None:
                self._aside.close()
                self._aside, self.imported = None, self.imported or len(sys.modules) > modules
            return until_it_returns

        return until_it_returns

    def _look(self, frame: FrameType, line: Mentions) -> bool:
        """A line is about to run. Whether there is no need to look at it again."""
        reach = self.reach
        self._note(frame, line)
        for inspection in line.inspections:
            if (error := self._inspector.inspect(frame, inspection)) and self._is_stand_in:
                self._abandon(frame, error)
        for how, *paths in line.compared:
            if (error := self._inspector.compare(frame, how, paths)) is not None:
                self._abandon(frame, error)
        if len(reach.unwatchable) + bool(reach.unnamed) > self._suspects:  # on any line, perhaps
            self._suspects = len(reach.unwatchable) + bool(reach.unnamed)
            for settled in self._settled:
                settled.clear()
        if self._suspects and self._is_stand_in:
            self._judge(frame, line)
        return self._is_plain(line)

    def _note(self, frame: FrameType, line: Mentions) -> None:
        if (id(line), id(frame.f_globals)) in self._noted or not (line.names or line.imports):
            return
        self._noted.add((id(line), id(frame.f_globals)))
        reach, spot = self.reach, users_spot(frame)
        self.spots.update(dict.fromkeys(line.names, spot))
        self.assigned.update(dict.fromkeys(line.assigned, spot))
        self.mutated.update(dict.fromkeys(line.mutated, spot))
        for name in line.variables:
            if not reach.variable(frame.f_globals, name):
                reach.variable(frame.f_builtins, name)
        for name in line.imports:
            package = frame.f_globals.get("__package__") or ""
            parents = [package.rsplit(".", up)[0] for up in range(package.count(".") + 1)]
            relative = [f"{parent}.{name}".strip(".") for parent in parents]
            for module in {name.partition(".")[0], name, *relative}:
                reach.variable(sys.modules, module)
        for name in line.attributes:
            reach.attribute(name)
        for name in line.methods:
            reach.method(name)
        if "errstate" in line.names and "raise" in frame.f_code.co_consts and self._is_stand_in:
            self._abandon(frame, Plainly(purity.RAISES))

    def _judge(self, frame: FrameType, line: Mentions) -> None:
        if self.reach.unnamed:
            self._abandon(frame, verdicts.refusal(frame, *self.reach.unnamed, is_named=False))
        for name in self.reach.unwatchable.keys() & line.names:
            owners = line.owners.get(name, []) if name not in line.variables else []
            if verdicts.may_lead_to_unwatchable(frame, owners or [None], name):
                self._abandon(frame, verdicts.refusal(frame, name, *self.reach.unwatchable[name]))

    def _abandon(self, frame: FrameType | None, error: JitError) -> None:
        """Stop the run before this line. `finally` blocks will still run, and nobody be told."""
        self._is_stand_in, is_stand_in = None, self._is_stand_in
        while frame is not None:
            if self._is_followed(frame):
                for line in list(mentions(frame.f_code).values()):
                    for part in (line, *line.later.values()):
                        self._note(frame, part)
            frame = frame.f_back
        self._is_stand_in = is_stand_in
        raise Abandoned(error)


@contextlib.contextmanager
def _tracing(function: Any) -> Iterator[None]:
    before = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # or Python 3.12 would let no frame ask for them later
    sys.settrace(function)
    try:
        yield
    finally:
        sys.settrace(before)


def _other_threads_run_users_code() -> bool:
    stacks = [x for thread, x in sys._current_frames().items() if thread != threading.get_ident()]
    files = {frame.f_code.co_filename for top in stacks for frame, _ in traceback.walk_stack(top)}
    return not all(is_installed(file) or is_ours(file) for file in files)
