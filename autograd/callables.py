"""The user's functions as objects: standing in for one, and reading which names it uses."""

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import CodeType, MethodType
from typing import Any


class Wrapper:
    """Stands in for a function: takes its name, binds as a method, and can be pickled."""

    # The `__dict__` is for the function's name, and for whatever the user keeps there.
    __slots__ = ("__dict__", "__weakref__")
    __wrapped__: Callable[..., Any]
    __call__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        with contextlib.suppress(AttributeError):
            if operator.attrgetter(name)(sys.modules.get(self.__module__)) is self:
                return name  # as a decorator it has taken the function's name, so that names this
        return type(self), (self.__wrapped__,)  # so a copied object's step trains the copy


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that the code mentions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # a comprehension, or an inner function
            yield from names_in(constant)
