"""Lines that look at an object by other means than a dot and a name: `getattr`, `vars`, `type`.

They may read attributes that no line names, and may tell a stand-in from what it stands for.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from types import FrameType, SimpleNamespace
from typing import Any

from ...operands.tree import leaves
from ..errors import Plainly, Spot, is_nn, users_spot
from .mentions import Inspection, Path
from .reach import Reach
from .storages import ABSENT
from .verdicts import find, shows_through


class Inspector:
    """Each method widens the reach as the line needs, or gives the reason not to compile it."""

    def __init__(
        self, reach: Reach, assigned: dict[str, Spot], is_stand_in: Callable[[Any], bool]
    ) -> None:
        self._reach, self._assigned, self._is_stand_in = reach, assigned, is_stand_in

    def inspect(self, frame: FrameType, inspection: Inspection) -> Plainly | None:
        (how, path, key, _), reach = inspection, self._reach
        if how in frame.f_globals:  # the user's own function of that name
            return None
        if how == "globals":
            if key is None:
                reach.open_variables(frame.f_globals)
            return None
        if isinstance(key, tuple):
            key = self._key_in(frame, how, key)
        in_nn = is_nn(frame.f_code.co_filename)  # which knows about stand-ins
        if in_nn and (how == "type" or key is not None):
            return None
        thing = find(frame, path)
        if not in_nn and self._would_show(frame, inspection._replace(key=key), thing):
            return shows_through(f"{how}()")
        if how == "type" or key is not None:
            return None
        if thing is ABSENT:
            reach.open_everything()
        elif in_nn and how in ("vars", "__setattr__"):
            reach.search(thing)
        else:
            reach.open(thing)
        return None

    def compare(self, frame: FrameType, how: str, paths: list[Path]) -> Plainly | None:
        a, b = pair = [find(frame, path) for path in paths]
        if how == "IS_OP":
            alike = any(map(self._is_stand_in, pair)) and a.__class__ is b.__class__ and a is not b
            if alike and not _is_copying(frame):
                return Plainly("`is` would see a stand-in. Pass a flag instead")
        elif type(a) is SimpleNamespace:  # whose `==` reads every attribute
            self._reach.open(a)
            self._reach.open(b)
        return None

    def _key_in(self, frame: FrameType, how: str, variable: Path) -> str | None:
        key = find(frame, variable)
        if type(key) is not str:
            return None
        if key not in self._reach.attributes:
            self._reach.attribute(key)
        if how in ("setattr", "delattr"):
            self._assigned.setdefault(key, users_spot(frame))
        return key

    def _would_show(self, frame: FrameType, inspection: Inspection, thing: Any) -> bool:
        how, _, key, names = inspection
        if _is_copying(frame) or how.startswith("__"):
            return False
        if thing is ABSENT and how == "type":  # `type(rates[0])`, or `map(type, rates)`
            near = leaves([x for name, x in frame.f_locals.items() if name in names or not names])
            return not names.isdisjoint(["data", "grad"]) or any(map(self._is_stand_in, near))
        if not self._is_stand_in(thing):
            return False
        return not isinstance(key, str) or hasattr(thing.__class__, key) != hasattr(
            type(thing), key
        )


def _is_copying(frame: FrameType) -> bool:
    return frame.f_globals is vars(copy)  # and a stand-in knows how to copy itself
