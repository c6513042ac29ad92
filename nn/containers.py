"""Modules that hold other modules, in order or by name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from .inputs import Number
from .module import Module


class _Container(Module):
    def __len__(self) -> int:
        return len(self._children())

    def _put(self, name: str, module: Module) -> None:
        if not isinstance(module, Module):
            raise TypeError(
                f"{type(self).__name__}: item {name} is {module!r}, not a module such as nn.ReLU()"
            )
        setattr(self, name, module)


class ModuleList(_Container):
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

    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return self._part(dict(self._children()[position]))
        return list(self)[position]

    def __setitem__(self, position: int, module: Module) -> None:
        self._put(self._children()[position][0], module)

    def _part(self, modules: Mapping[str, Module]) -> ModuleList:
        return ModuleList(modules.values())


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


class ModuleDict(_Container):
    """A dict of modules that is itself a module. `parts["head"]` is also `parts.head`."""

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        super().__init__()
        self.update(modules or {})

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        """Add or replace modules, given as a dict or as pairs."""
        for key, module in dict(modules).items():
            self[key] = module

    def keys(self) -> list[str]:
        """The names, in the order in which they were added."""
        return [key for key, _ in self._children()]

    def values(self) -> list[Module]:
        """The modules."""
        return [module for _, module in self._children()]

    def items(self) -> list[tuple[str, Module]]:
        """Each name with its module."""
        return self._children()

    def pop(self, key: str) -> Any:
        """Remove a module, and return it."""
        module = self[key]
        delattr(self, key)
        return module

    def clear(self) -> None:
        """Remove all the modules."""
        for key in self:
            del self[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, key: Any) -> bool:
        return isinstance(vars(self).get(key), Module)

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return getattr(self, key)

    def __setitem__(self, key: str, module: Module) -> None:
        if not isinstance(key, str):
            raise TypeError(f"ModuleDict: a key must be a string, got {key!r}")
        if not key or "." in key:  # dots join the names in a state dict
            raise KeyError(f"ModuleDict: a key cannot be empty or hold a dot, got {key!r}")
        if key not in self and hasattr(self, key):
            raise KeyError(f"ModuleDict: the key {key!r} would hide the attribute of that name")
        self._put(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    if TYPE_CHECKING:

        def __getattr__(self, key: str) -> Any: ...
