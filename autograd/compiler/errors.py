"""What `jit` raises when it cannot give what the plain function would, and the line to blame."""

import linecache
import os
import sys
import sysconfig
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from ..mode import mode

_ENGINE = Path(__file__).parent.parent
_OURS, _NN = f"{_ENGINE}{os.sep}", f"{_ENGINE.with_name('nn')}{os.sep}"
_INSTALLED = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))


def is_ours(filename: str) -> bool:
    return filename.startswith(_OURS)


def is_nn(filename: str) -> bool:
    return filename.startswith(_NN)


def is_installed(filename: str) -> bool:
    """Whether a file is part of Python or of a library."""
    return filename.startswith((*_INSTALLED, _NN, "<frozen")) or "site-packages" in filename


class Spot(NamedTuple):
    """A line of source."""

    filename: str
    number: int

    def __str__(self) -> str:
        source = linecache.getline(self.filename, self.number).strip()
        return f"{Path(self.filename).name}, line {self.number}" + (f": {source}" if source else "")


def users_spot(frame: FrameType | None = None) -> Spot:
    """The line of the user's own code that is running now; if there is none, the outermost."""
    frame = frame or sys._getframe()
    while frame.f_back and (is_ours(file := frame.f_code.co_filename) or is_installed(file)):
        frame = frame.f_back
    return Spot(frame.f_code.co_filename, frame.f_lineno)


class JitError(TypeError, RuntimeError):
    """Says what cannot be compiled, the way out, and the line."""

    def __init__(self, problem: str, spot: Spot | None = None) -> None:
        self.problem, self.spot = problem, spot or users_spot()
        super().__init__(problem, self.spot)
        builder = getattr(mode.tracer, "builder", None)
        if builder is not None:  # an `except` must not turn it into another program
            builder.failure = self

    def __str__(self) -> str:
        return f"jit: {self.problem}\n  at {self.spot}"


class Plainly(JitError):
    """This call cannot be compiled, so the plain function takes it. Users never catch this."""

    lasting = True  # later calls will fare no better, so the user is told at once


class Unsettled(Plainly):
    """The call sets something up, as a first call often does. The next one may compile."""

    lasting = False


class Abandoned(BaseException):
    """Carries a `JitError` out of the traced function, past its `except Exception`."""
