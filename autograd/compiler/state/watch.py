"""Follows the lines that run while a function is traced, and tells `Reach` what each one names."""

from __future__ import annotations

import abc
import builtins
import contextlib
import gc
import inspect
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from ...mode import switch
from ...node import Node
from ...operands.tree import leaves
from ..errors import Abandoned, JitError, Plainly, Spot, is_installed, is_nn, is_ours, users_spot
from . import purity
from .holders import Change, Holder
from .mentions import Inspection, Mentions, Path, mentions
from .reach import ANY_LINE, Reach
from .storages import ABSENT

DRAWS = (
    "the function draws random numbers from NumPy or Python. Use ag.Random or nn.Dropout, or pass "
    "them as an argument"
)
_IMPORT = vars(sys.modules["_frozen_importlib"])["_find_and_load"].__code__
_IS_INSTANCE = abc.ABCMeta.__instancecheck__.__code__


class Watch:
    """The state that one run has depended on. The run goes inside `with watch.following():`."""

    def __init__(self, roots: Iterable[Any], is_stand_in: Callable[[Any], bool]) -> None:
        self.reach = Reach()
        self.spots: dict[str, Spot] = {}  # for each name, the last of the user's lines with it
        self.imported = False  # a module was loaded, whose state was not there to be watched
        self._is_stand_in = is_stand_in
        self._unfollowed: dict[int, CodeType] = {}
        self._nested: set[int] = set()  # the code of functions that the run itself can make
        self._lines: dict[tuple[int, int, int], Mentions] = {}
        self._aside: contextlib.ExitStack | None = None
        for root in roots:
            self.reach.visit(root, ANY_LINE)

    @property
    def holders(self) -> list[Holder]:
        return list(self.reach.holders.values())

    def changes(self) -> list[Change]:
        return [change for holder in self.holders for change in holder.changes()]

    def undo(self) -> None:
        for _ in range(2):  # the names, and then their order
            for change in self.changes():
                # A package gains a submodule's name only once, when that is loaded.
                if not (self.imported and change.old is ABSENT and inspect.ismodule(change.new)):
                    change.undo()

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        before = sys.gettrace()  # a debugger's, perhaps
        sys.settrace(self._on_call)
        try:
            yield
            if sys.gettrace() != self._on_call:
                raise JitError("the function could not be followed, for it changes sys.settrace")
            if ANY_LINE in self.reach.unwatchable:  # it may have had no lines at all
                raise _refusal(ANY_LINE, self.reach.unwatchable[ANY_LINE])
        finally:
            sys.settrace(before)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For Python that a compiled call runs again each time."""
        sys.settrace(None)
        try:
            yield
        finally:
            sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        if id(frame.f_code) in self._unfollowed or self._aside is not None:
            return None
        code, reach = frame.f_code, self.reach
        if id(code) in reach.ran:
            return self._on_line
        if code is _IMPORT:
            return self._step_aside(frame)
        if code is _IS_INSTANCE:
            return self._check_abstract_class(frame)
        package = purity.package_of(frame.f_globals.get("__name__"))
        if (
            is_ours(code.co_filename)
            or package in purity.UNFOLLOWED
            or package.startswith("namedtuple_")
        ):
            self._unfollowed[id(code)] = code
            return None
        if not reach.functions[id(code)] and id(code) not in self._nested:
            caller = frame.f_back
            if is_installed(code.co_filename) and (
                caller is None or caller.f_trace != self._on_line
            ):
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
        return self._on_line

    def _check_abstract_class(self, frame: FrameType) -> None:
        """`isinstance(x, Iterable)` asks the stand-in's own class too, which can do anything."""
        kind, x = frame.f_locals["cls"], frame.f_locals["instance"]
        if self._is_stand_in(x) and issubclass(type(x), kind) and not issubclass(x.__class__, kind):
            self._abandon(frame, _shows(f"isinstance(..., {kind.__name__})"))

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

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            line = self._lines.get((id(frame.f_code), id(frame.f_globals), frame.f_lineno))
            if line is None:
                line = self._note(frame, frame.f_lineno)
            if "errstate" in line.attributes and "raise" in frame.f_code.co_consts:
                self._abandon(
                    frame,
                    Plainly("compiled code ignores np.errstate. Use np.isfinite"),
                )
            for inspection in line.inspections:
                self._inspect(frame, inspection)
            if self.reach.unwatchable:
                for name in self.reach.unwatchable.keys() & {
                    ANY_LINE,
                    *line.variables,
                    *line.attributes,
                }:
                    if _may_mean(frame, line, name, thing := self.reach.unwatchable[name]):
                        self._abandon(frame, _refusal(name, thing))
        return self._on_line

    def _note(self, frame: FrameType, number: int) -> Mentions:
        line, reach = mentions(frame.f_code).get(number, Mentions()), self.reach
        self._lines[id(frame.f_code), id(frame.f_globals), number] = line
        self.spots.update(dict.fromkeys(line.variables | line.attributes, users_spot(frame)))
        for name in line.variables:
            if not reach.variable(frame.f_globals, name):
                reach.variable(frame.f_builtins, name)
        for name in line.imports:
            package = frame.f_globals.get("__package__") or ""
            parents = [package.rsplit(".", up)[0] for up in range(package.count(".") + 1)]
            for module in {
                name.partition(".")[0],
                name,
                *(f"{p}.{name}".strip(".") for p in parents),
            }:
                reach.variable(sys.modules, module)
        for name in line.attributes:
            reach.attribute(name)
        return line

    def _inspect(self, frame: FrameType, inspection: Inspection) -> None:
        """A line looks at an object by other means than a dot and a name."""
        (how, path, key), reach = inspection, self.reach
        if how in frame.f_globals:  # the user's own function of that name
            return
        if how == "globals":
            return None if key else reach.open_variables(frame.f_globals)
        thing, ours = _find(frame, path), is_nn(frame.f_code.co_filename)
        if not ours and self._would_show(frame, inspection, thing):
            self._abandon(frame, _shows(f"{how}()"))
        if how == "type" or key is not None:
            return
        if thing is ABSENT:
            reach.open_everything()
        elif ours and how in ("vars", "__setattr__"):
            reach.search(thing)
        else:
            reach.open(thing)

    def _would_show(self, frame: FrameType, inspection: Inspection, thing: Any) -> bool:
        how, path, key = inspection
        if thing is ABSENT:
            holds_numbers = path is not None and isinstance(_find(frame, path[:-1]), Node)
            near = leaves(list(frame.f_locals.values())) if path is None else []
            return how == "type" and (holds_numbers or any(map(self._is_stand_in, near)))
        if not self._is_stand_in(thing):
            return False
        return key is None or hasattr(thing.__class__, key) != hasattr(type(thing), key)

    def _abandon(self, frame: FrameType | None, error: JitError) -> None:
        """Stop the run before this line. `finally` blocks will still run, and nobody be told."""
        while frame is not None:
            if frame.f_trace == self._on_line:
                for number in list(mentions(frame.f_code)):
                    self._note(frame, number)
            frame = frame.f_back
        raise Abandoned(error)


def _find(frame: FrameType, path: Path) -> Any:
    """What `a.b.c` is in a frame; ABSENT if that cannot be told without running code."""
    if not path:
        return ABSENT
    scopes = (frame.f_locals, frame.f_globals, vars(builtins))
    thing = next((scope[path[0]] for scope in scopes if path[0] in scope), ABSENT)
    for name in path[1:]:
        thing = inspect.getattr_static(thing, name, ABSENT)
        if hasattr(type(thing), "__get__"):
            return ABSENT
    return thing


def _may_mean(frame: FrameType, line: Mentions, name: str, thing: Any) -> bool:
    """False where the name is evidently another object's: `options.save` is not `np.save`."""
    if name not in line.owners or getattr(thing, "__name__", None) != name:
        return True
    owners = [_find(frame, path) for path in line.owners[name]]
    return any(
        owner is ABSENT
        or isinstance(owner, type | ModuleType)
        or inspect.getattr_static(owner, name, None) is thing
        for owner in owners
    )


def _shows(test: str) -> Plainly:
    return Plainly(f"{test} would see a stand-in. Use isinstance, with float or np.ndarray")


def _refusal(name: str, thing: Any) -> JitError:
    kind, called = type(thing).__name__, getattr(thing, "__name__", None)
    what = name if name == ANY_LINE else f"`{name}`"
    if called in purity.WRITES_TEXT:
        return Plainly(
            f"compiled code cannot call {called}(). Return the numbers, and do it outside"
        )
    if called == "urandom":
        return JitError(DRAWS)
    if hasattr(type(thing), "__next__") and not hasattr(thing, "fileno"):
        return JitError(
            f"the function may advance the iterator {what}. Pass its items as arguments"
        )
    if callable(thing):
        return JitError(
            f"the function uses `{called or kind}`, whose state cannot be watched. Call it outside "
            "and pass the result as an argument, or make it a custom_op"
        )
    what = "reaches" if name == ANY_LINE else f"uses {what}, which is or holds"
    return JitError(
        f"the function {what} a {kind}, whose state cannot be watched. Read it outside, and pass "
        "the numbers as an argument"
    )
