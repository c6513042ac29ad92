"""`jit`: from a Python function to machine code, one pass to a file.

    function    the compiled function: its `variants`, when to make another, and `cells`
    recording   records one call, and settles what becomes of its effects on Python's state
    arguments   turns a call's arguments into stand-ins, with `foreign` for pandas and the like
    state/      the Python state that a recording takes for granted, read with `layout`
    traced      the stand-in for a number or an array
    trace       runs the function on stand-ins, and takes in its `results`
    record      builds a `program` in a `listing`: inlines fused ops, folds constants and drops
                repeated work, with `shortcuts`
    rolling/    turns many scalar ops into a few array ops, and drops dead work
    lower       turns each primitive into the few kinds of instruction, with `views`, `order` and
                `products`
    fuse        groups instructions into loops, and loops into kernels that share the cache
    buffers     gives each result a place in memory
    emit        writes LLVM IR, with `loops`, `straight`, `matmul` and its `blocks`, `rows`,
                `arithmetic` and `code`
    native      has LLVM make machine code of it
    run         runs the kernels, with NumPy calls and `threads` between them
    call        checks the guards, passes the arguments and stores the results, which are `opaque`
    floats      passes Python's floats, and has the `mover` fetch and store those of Values

The compiler knows primitives only. Fused ops and gradient rules reach it as the ops they call.
"""

import re
from collections.abc import Callable
from typing import Any

__all__ = ["jit"]

OLDEST_LLVMLITE = (0, 44)


def jit(function: Callable[..., Any]) -> Any:
    """Compile a function, its backward pass and its updates included, to machine code.

    The result behaves as `function` does, to rounding, or raises an error that says why it cannot.
    Its `.report()` shows the kernels, and how often it was traced and why.
    """
    if not callable(function):
        raise TypeError(f"jit: expected a function, got {type(function).__name__}")
    _require_llvmlite()
    from .function import Compiled

    return Compiled(function)


def _require_llvmlite() -> None:
    try:
        from llvmlite import __version__ as found
    except ModuleNotFoundError:
        raise ImportError(
            'ag.jit needs llvmlite. Install the extra glassgrad[jit]: pip install ".[jit]" in a '
            "clone, or pip install llvmlite"
        ) from None
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < OLDEST_LLVMLITE:
        oldest = ".".join(map(str, OLDEST_LLVMLITE))
        raise ImportError(
            f"ag.jit needs llvmlite {oldest} or later, and this is {found}. Run pip install -U "
            "llvmlite, or pip install -U numba if you use Numba, which needs the two to match. "
            "Then restart Python"
        )
