"""Notices a function of PyTorch or JAX that was handed over without its wrapper."""

from contextlib import suppress
from functools import partial
from inspect import isclass, isfunction, ismethod, ismodule
from traceback import walk_tb
from typing import Any

from ..functional import foreign


def library_of(x: Any) -> str:
    """The name "torch" or "jax", for a module, a function or an array of theirs."""
    while isinstance(x, partial):
        x = x.func
    x = getattr(x, "__self__", None) if ismethod(x) else x
    homes = [x.__name__] if ismodule(x) else [getattr(x, "__module__", "")]
    for home in (*homes, *(kind.__module__ for kind in (x if isclass(x) else type(x)).__mro__)):
        if (top := str(home).partition(".")[0]) in ("torch", "jax", "jaxlib"):
            return top.removesuffix("lib")
    return ""


def library_at_fault(error: Exception) -> str:
    """The library that a function was using when it raised, unless it is wrapped already."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    if any(frame.f_globals is vars(foreign) for frame in frames):
        return ""
    for frame in frames:
        used = [*frame.f_locals.values(), *map(frame.f_globals.get, frame.f_code.co_names)]
        ours = str(frame.f_globals.get("__name__")).startswith("autograd.")
        if not ours and (libraries := [*filter(None, map(library_of, used))]):
            return libraries[0]
    return ""


def unwrapped(library: str, who: str) -> TypeError:
    return TypeError(
        f"{who}: a function of {library} cannot take our nodes. Pass `ag.from_{library}(f)` in "
        "place of `f`"
    )


def require_wrapped(function: Any, who: str) -> None:
    """Refuse what can be told before the function runs."""
    if library := library_of(function):
        raise unwrapped(library, who)
    if isfunction(function):
        # A `torch.autograd.Function` would run its forward on our nodes, and ignore its backward.
        used = [function.__globals__.get(name) for name in function.__code__.co_names]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable that is not assigned yet
                used.append(cell.cell_contents)
        owners = [x.__self__ if ismethod(x) else x for x in used]
        if any(isclass(x) and hasattr(x, "backward") and library_of(x) == "torch" for x in owners):
            raise unwrapped("torch", who)
