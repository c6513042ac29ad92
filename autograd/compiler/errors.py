"""The error that `jit` raises when it cannot give what the plain function would."""

import os
import sys
import sysconfig
import traceback
from pathlib import Path

from ..mode import mode

_PACKAGE = str(Path(__file__).parent.parent) + os.sep
_INSTALLED = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))


def is_ours(filename: str) -> bool:
    return filename.startswith(_PACKAGE)


def is_installed(filename: str) -> bool:
    """Whether a file is part of Python or of a library."""
    return filename.startswith((*_INSTALLED, "<frozen")) or "site-packages" in filename


def users_line() -> str:
    """The line of the user's own code that is running now."""
    for frame, number in traceback.walk_stack(sys._getframe()):
        filename = frame.f_code.co_filename
        if not is_ours(filename) and not is_installed(filename):
            source = traceback.FrameSummary(filename, number, "").line
            return f"{Path(filename).name}, line {number}" + (f": {source}" if source else "")
    return "an installed package"


class JitError(TypeError, RuntimeError):
    """Says what cannot be compiled, the way out, and the line."""

    def __init__(self, problem: str, line: str | None = None) -> None:
        super().__init__(f"jit: {problem}\n  at {line or users_line()}")
        builder = getattr(mode.tracer, "builder", None)
        if builder is not None:  # an `except` must not turn it into another program
            builder.failure = self
