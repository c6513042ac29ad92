"""Nested lists, tuples and dicts, taken apart and put together again."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any


def branches(tree: Any) -> Iterable[tuple[Any, Any]] | None:
    """The key and the item of each branch; None if `tree` is a leaf."""
    if isinstance(tree, dict):
        return tree.items()
    return enumerate(tree) if isinstance(tree, (list, tuple)) else None


def refill(tree: Any, items: Iterable[Any]) -> Any:
    """A container like `tree`, with `items` as its branches."""
    if isinstance(tree, dict):
        entries = dict(zip(tree, items, strict=True))
        if type(tree) is defaultdict:
            return defaultdict(tree.default_factory, entries)
        return OrderedDict(entries) if type(tree) is OrderedDict else entries
    return list(items) if isinstance(tree, list) else getattr(tree, "_make", tuple)(items)


def is_plain_container(tree: Any) -> bool:
    """Whether `refill` gives another of its very type."""
    is_named = isinstance(tree, tuple) and hasattr(tree, "_make")
    return is_named or type(tree) in (list, tuple, dict, OrderedDict, defaultdict)


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` applied to each leaf in order."""
    if (inside := branches(tree)) is None:
        return function(tree)
    return refill(tree, [tree_map(function, item) for _, item in inside])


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
