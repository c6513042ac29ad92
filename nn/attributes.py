"""Looking through a module's attributes, and through the lists, tuples and dicts among them."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Item = TypeVar("Item")


def find(items: Iterable[tuple[Any, Any]], kind: Any, at: str = "") -> list[tuple[str, Any]]:
    """The items of one kind, here or inside lists, tuples and dicts, with their dotted names."""
    found = []
    for key, item in items:
        if isinstance(item, kind):
            found.append((f"{at}{key}", item))
        elif isinstance(item, (list, tuple, dict)) and item:
            found += find(_entries(item), kind, f"{at}{key}.")
    return found


def replace(item: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """`item` with `change` applied to all that `find` would find. Only what changes is copied."""
    if isinstance(item, kind):
        return change(item)
    if not isinstance(item, (list, tuple, dict)):
        return item
    changed = {
        key: new for key, old in _entries(item) if (new := replace(old, kind, change)) is not old
    }
    if not changed:
        return item
    if isinstance(item, tuple):
        rebuild = getattr(item, "_make", tuple)  # a named tuple keeps its type
        return rebuild(changed.get(i, old) for i, old in enumerate(item))
    twin = copy.copy(item)
    for key, new in changed.items():
        twin[key] = new
    return twin


def once(named: Iterable[tuple[str, Item]]) -> list[tuple[str, Item]]:
    """Each object under the first of its names."""
    first: dict[int, tuple[str, Item]] = {}
    for name, item in named:
        first.setdefault(id(item), (name, item))
    return list(first.values())


def _entries(container: Any) -> Iterable[tuple[Any, Any]]:
    return container.items() if isinstance(container, dict) else enumerate(container)
