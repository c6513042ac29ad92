"""Whose code is taken on trust: its result depends on its arguments alone, and it changes no more.

All other Python is followed line by line. All other compiled code is refused.
"""

import functools
import operator
import re
import types
from typing import Any

import numpy as np

from ..errors import is_ours
from .storages import GENERATORS, STORAGES

# Written in Python, and not followed. An object of theirs is watched whole.
LIBRARIES = frozenset({"numpy", "scipy", "pandas", "ml_dtypes"})
UNFOLLOWED = LIBRARIES | {"autograd", "abc", "contextlib", "importlib", "typing"}

TRUSTED = UNFOLLOWED | {
    "array", "bisect", "builtins", "cmath", "collections", "contextvars", "datetime", "decimal",
    "functools", "heapq", "itertools", "json", "math", "operator", "re", "sre", "statistics",
    "string", "struct", "types", "unicodedata", "warnings", "weakref",
}  # fmt: skip

# The exceptions among them, by name: files, the keyboard and the clock.
IMPURE = re.compile(
    r"open|input|breakpoint|(utc)?now|today|memmap|from(file|regex)|genfromtxt|tofile|__subclasses__"
    r"|(load|save)(txt|mat|z|z_compressed|_npz)?|read_\w+|to_(csv|excel|json|parquet|pickle|sql)"
)
WRITES_TEXT = frozenset({"print", "warn"})

RAISES = "compiled code cannot raise for np.errstate or np.seterr. Test with np.isfinite"

# These read the attributes that their texts name.
GETTERS = (operator.attrgetter, operator.methodcaller)

# Their state is none of a result's business.
INERT = frozenset({"allocate_lock", "RLock", "_abc_data", "_lru_list_elem", "PyCapsule"})

# They cannot change, though what they refer to may.
WRAPPERS: tuple[type, ...] = (
    tuple, frozenset, slice, property, staticmethod, classmethod, types.MethodType,
    types.MappingProxyType, type({}.keys()), type({}.values()), type({}.items()),
    functools.partial, operator.itemgetter, *GETTERS,
)  # fmt: skip
_UNDERSTOOD = (
    np.ndarray, np.ufunc, np.random.Generator, types.CellType, types.ModuleType,
    types.MemberDescriptorType, types.GetSetDescriptorType, *GENERATORS, *WRAPPERS,
)  # fmt: skip
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


def package_of(module: Any) -> str:
    """The first part of a module's name. `_operator` is the compiled half of `operator`."""
    return module.partition(".")[0].lstrip("_") if isinstance(module, str) else ""


def is_unfollowed(code: types.CodeType, variables: dict[str, Any]) -> bool:
    package = package_of(variables.get("__name__"))
    return is_ours(code.co_filename) or package in UNFOLLOWED or package.startswith("namedtuple_")


def is_python_class(kind: type) -> bool:
    """Whether all that this class adds to its instances is a `__dict__`, or slots."""
    if kind.__flags__ & (_IMMUTABLE_TYPE | _HEAP_TYPE) != _HEAP_TYPE or kind.__base__ is None:
        return False
    added = kind.__basicsize__ - kind.__base__.__basicsize__
    pointers = sum(name in vars(kind) for name in ("__dict__", "__weakref__"))
    return "__slots__" in vars(kind) or added <= 8 * pointers


def compiled_base(kind: type) -> type:
    """The class that holds whatever state an instance has besides its attributes."""
    while is_python_class(kind) and kind.__base__ is not None:
        kind = kind.__base__
    return object if kind is types.SimpleNamespace else kind


def is_value(kind: type) -> bool:
    """By Python's convention, what is hashed by its contents cannot change."""
    return getattr(kind, "__hash__", None) not in (None, vars(object)["__hash__"])


def is_container(thing: Any) -> bool:
    """Whether what it holds can be had without naming an attribute."""
    base = compiled_base(type(thing))
    is_method = base is types.BuiltinMethodType
    return base is not property and (is_method or base in STORAGES or issubclass(base, WRAPPERS))


def is_unwatchable(thing: Any) -> bool:
    """Whether this has state that no holder can list, or is code that may have."""
    kind = type(thing)
    if kind is types.FunctionType:
        reads_files = str(thing.__module__).startswith("scipy.io")
        return reads_files or (package_of(thing.__module__) in LIBRARIES and _has_effects(thing))
    if issubclass(kind, type):  # which may be called
        compiled = [c for c in thing.__mro__ if not is_python_class(c) and c not in STORAGES]
        known = all(package_of(c.__module__) in TRUSTED or c.__name__ in INERT for c in compiled)
        return thing is np.memmap or not (known or issubclass(thing, BaseException))
    base = compiled_base(kind)
    if base in STORAGES or base.__name__ in INERT or package_of(kind.__module__) == "autograd":
        return False
    if issubclass(base, _UNDERSTOOD) or base.__basicsize__ == object.__basicsize__:
        return False
    if callable(thing) or hasattr(base, "__get__"):
        return not _is_trusted_code(thing)
    if issubclass(base, np.void):  # a row of a structured array, and a view of it
        return True
    return not (is_value(base) or package_of(base.__module__) == "typing")


def _is_trusted_code(compiled: Any) -> bool:
    owner = getattr(compiled, "__self__", None)
    if owner is not None and not isinstance(owner, type | types.ModuleType):
        return True  # a method is as good as its object
    home = getattr(compiled, "__objclass__", owner if isinstance(owner, type) else compiled)
    package = package_of(getattr(home, "__module__", None) or type(compiled).__module__)
    is_inert = getattr(compiled, "__name__", None) in INERT
    return is_inert or (package in TRUSTED and not _has_effects(compiled))


def _has_effects(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    return name in WRITES_TEXT or bool(IMPURE.fullmatch(name))
