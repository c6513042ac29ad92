"""Why a line cannot be compiled, in words; and what a line's expressions stand for."""

from __future__ import annotations

import builtins
import inspect
import io
from types import FrameType, MemberDescriptorType
from typing import Any

from ..errors import JitError, Plainly, is_installed
from . import purity
from .mentions import Path
from .storages import ABSENT

DRAWS = (
    "the function draws random numbers from NumPy or Python. Use ag.Random or nn.Dropout, or pass "
    "them as an argument"
)


def find(frame: FrameType, path: Path) -> Any:
    """What `a.b.c` is in a frame; ABSENT if that cannot be told without running code."""
    if not path:
        return ABSENT
    scopes = (frame.f_locals, frame.f_globals, vars(builtins))
    thing = next((scope[path[0]] for scope in scopes if path[0] in scope), ABSENT)
    for name in path[1:]:
        thing = _attribute(thing, name)
        if hasattr(type(thing), "__get__"):
            return ABSENT
    return thing


def _attribute(owner: Any, name: str) -> Any:
    value = inspect.getattr_static(owner, name, ABSENT)
    if type(value) is MemberDescriptorType and not isinstance(owner, type):
        return getattr(owner, name, ABSENT)
    return value


def may_lead_to_unwatchable(frame: FrameType, owners: list[Path], name: str) -> bool:
    """False where the name is evidently another object's: `ag.log` is not `self.log`."""
    for owner in (find(frame, path) for path in owners):
        value = _attribute(owner, name)
        if value is ABSENT or purity.is_unwatchable(value) or purity.is_container(value):
            return True
    return False


def shows_through(test: str) -> Plainly:
    return Plainly(f"{test} would see a stand-in. Use isinstance, with float or np.ndarray")


def refusal(frame: FrameType | None, name: str, thing: Any, is_named: bool) -> JitError:
    """For a line that uses `thing`, which cannot be watched, through this name."""
    kind, called = type(thing).__name__, getattr(thing, "__name__", None)
    if called == "urandom":
        return JitError(DRAWS)
    library = None
    while frame is not None and is_installed(frame.f_code.co_filename):
        library, frame = frame.f_globals.get("__name__", "").partition(".")[0], frame.f_back
    if library not in (None, "nn"):  # the user has not written this, and may need it
        return Plainly(
            f"the function calls {library}, whose state cannot be watched. Call it outside"
        )
    if called in purity.WRITES_TEXT or name in ("stdout", "stderr"):
        return Plainly("compiled code cannot print or warn. Return the numbers, and do it outside")
    if not is_named:  # perhaps it is never used
        return Plainly(
            f"`{name}` holds a {kind}, whose state cannot be watched. Keep that somewhere else"
        )
    if hasattr(type(thing), "__next__") and not isinstance(thing, io.IOBase):
        return JitError(
            f"the function may advance the iterator `{name}`. Pass its items as arguments"
        )
    if callable(thing):
        return JitError(
            f"the function uses `{called or kind}`, whose state cannot be watched. Call it outside "
            "and pass the result as an argument, or make it a custom_op"
        )
    return JitError(
        f"the function uses `{name}`, a {kind}, whose state cannot be watched. Use it outside, and "
        "pass the numbers as an argument"
    )
