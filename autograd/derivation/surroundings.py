"""What f takes for granted: the variables that it and its helpers name, other than its symbols."""

import functools
import sys
import types
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..callables import names_in
from ..op import Op
from .inputs import ENGINE

LIBRARIES = {ENGINE, "numpy", "scipy", *sys.stdlib_module_names} - {"__main__"}
PLAIN = (int, float, str, bytes, type(None), np.number, np.bool_, np.dtype, np.ufunc, range)


class Surroundings:
    """`watchable` is false if f reaches something that may change unseen, such as a dict."""

    def __init__(self, f: Any, symbols: Collection[str]) -> None:
        self.watchable = True
        self.variables: list[tuple[Mapping[str, Any], str, Any]] = []
        self.cells: list[tuple[types.CellType, Any]] = []
        self._seen: set[int] = set()
        self._visit(f, (), symbols)

    def unchanged(self) -> bool:
        return all(names.get(name) is x for names, name, x in self.variables) and all(
            cell.cell_contents is x for cell, x in self.cells
        )

    def _visit(
        self, x: Any, attributes: Collection[str] = (), symbols: Collection[str] = ()
    ) -> None:
        if isinstance(x, PLAIN) or _of_a_library(x):
            return
        if isinstance(x, types.ModuleType):
            self._read(vars(x), attributes, attributes)
        elif id(x) in self._seen:
            return
        elif isinstance(x, types.FunctionType):
            self._seen.add(id(x))
            names = set(names_in(x.__code__))
            self._read(x.__globals__, names - {*symbols}, names)
            for name, cell in zip(x.__code__.co_freevars, x.__closure__ or (), strict=True):
                if name not in symbols:
                    self.cells.append((cell, cell.cell_contents))
                    self._visit(cell.cell_contents, names)
            self._visit((*(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()))
        elif isinstance(x, functools.partial):
            self._visit((x.func, *x.args, *x.keywords.values()))
        elif isinstance(x, tuple):
            for item in x:
                self._visit(item)
        else:
            self.watchable = False

    def _read(
        self, variables: Mapping[str, Any], names: Collection[str], used: Collection[str]
    ) -> None:
        for name in variables.keys() & names:
            if (key := hash((id(variables), name))) not in self._seen:
                self._seen.add(key)
                self.variables.append((variables, name, variables[name]))
                self._visit(variables[name], used)


def _of_a_library(x: Any) -> bool:
    if isinstance(x, types.ModuleType):
        return x.__name__.partition(".")[0] in LIBRARIES
    if isinstance(x, Op):
        return True  # a user's own op has no formula, so nothing is derived from it
    home = str(getattr(x, "__module__", None)).partition(".")[0]
    return isinstance(x, np.ufunc) or (
        hasattr(x, "__qualname__") and home in LIBRARIES and not isinstance(x, types.MethodType)
    )
