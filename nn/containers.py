"""Modules that hold other modules in order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .inputs import Number
from .module import Module


class ModuleList(Module):
    """A list of modules that is itself a module. Its children are named "0", "1" and so on."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        super().__init__()
        self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        position = len(self)
        while hasattr(self, str(position)):  # a slice keeps the names that its modules had
            position += 1
        self._put(str(position), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        for module in modules:
            self.append(module)
        return self

    def __iter__(self) -> Iterator[Module]:
        return iter([module for _, module in self._children()])

    def __len__(self) -> int:
        return len(self._children())

    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return self._part(dict(self._children()[position]))
        return list(self)[position]

    def __setitem__(self, position: int, module: Module) -> None:
        self._put(self._children()[position][0], module)

    def _part(self, modules: Mapping[str, Module]) -> ModuleList:
        return ModuleList(modules.values())

    def _put(self, name: str, module: Module) -> None:
        if not isinstance(module, Module):
            raise TypeError(
                f"{type(self).__name__}: item {name} is {module!r}, not a module such as nn.ReLU()"
            )
        setattr(self, name, module)


class Sequential(ModuleList):
    """Modules applied one after another. Give them as arguments, or by name in one dict."""

    def __init__(self, *modules: Any) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self._put(name, module)
        elif len(modules) == 1 and isinstance(modules[0], list | tuple):
            raise TypeError("Sequential: unpack the list of modules, as in nn.Sequential(*layers)")
        else:
            self.extend(modules)

    def forward(self, x: Number) -> Number:
        """Pass `x` through each module in turn."""
        for module in vars(self).values():
            if isinstance(module, Module):
                x = module(x)
        return x

    def _part(self, modules: Mapping[str, Module]) -> Sequential:
        return Sequential(modules)
