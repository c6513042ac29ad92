"""Nested lists, tuples and dicts, taken apart and put together again."""

from collections.abc import Callable, Iterable
from typing import Any


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` applied to each leaf in order."""
    if isinstance(tree, dict):
        return {key: tree_map(function, item) for key, item in tree.items()}
    if isinstance(tree, list):
        return [tree_map(function, item) for item in tree]
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)([tree_map(function, item) for item in tree])
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    tree_map(found.append, tree)
    return found


def rebuild(like: Any, items: Iterable[Any]) -> Any:
    """The nesting of `like`, holding `items`."""
    remaining = iter(items)
    return tree_map(lambda _: next(remaining), like)


def leaves_like(like: Any, tree: Any) -> list[Any]:
    """What `tree` holds in the places where `like` has its leaves. Dicts are matched by key."""
    if isinstance(like, dict):
        if not isinstance(tree, dict) or like.keys() != tree.keys():
            raise ValueError(f"expected a dict with the keys {list(like)}")
        return [leaf for key in like for leaf in leaves_like(like[key], tree[key])]
    if isinstance(like, list | tuple):
        if not hasattr(tree, "__len__") or len(tree) != len(like):
            raise ValueError(f"expected a sequence of {len(like)} items")
        return [leaf for pair in zip(like, tree, strict=True) for leaf in leaves_like(*pair)]
    return [tree]
