"""Estimates how large a scene will be drawn, so that folding can fit it on one page."""

from typing import NamedTuple

import numpy as np

from ..operands import shape_of
from .numerals import listable
from .scene import Card, Scene

WIDTH, HEIGHT = 1400, 1600  # points
SLACK = 1.2  # a picture may be this much larger, and is then scaled down


class Arrangement(NamedTuple):
    """A way to lay a scene out, and the share of the page's width or height that it takes."""

    direction: str
    low: bool  # cards have their numbers beside their names, and not beneath
    fill: float


def arrange(scene: Scene) -> Arrangement:
    """Left to right if that is short; otherwise downwards, with low cards if it is long."""
    ranks = np.array(scene.ranks())
    breadth = max(np.bincount(ranks[ranks > 1]), default=0)
    ways = [("TB", False), ("TB", True)]
    ways.insert(0 if ranks.max() <= max(7, 1.5 * breadth) else 2, ("LR", False))
    tried = [Arrangement(*way, _fill(scene, *way)) for way in ways]
    best = next((way for way in tried if way.fill <= 1), min(tried, key=lambda way: way.fill))
    return best if best.fill <= 2 * SLACK else tried[0]._replace(fill=best.fill)


def _fill(scene: Scene, direction: str, low: bool) -> float:
    ranks = scene.ranks(leaves_late=True)
    for target, pair in scene.beside().items():
        for edge in pair:
            ranks[edge.source] = ranks[target]
    sizes = np.array([_size(scene, card, low) for card in scene.cards])
    along, across = sizes.T if direction == "LR" else sizes.T[::-1]
    deepest = np.zeros(max(ranks) + 1)
    np.maximum.at(deepest, ranks, along + (28 if direction == "LR" else 21))
    frames = len({card.frame for card in scene.cards}) - 1
    length = deepest.sum() + 22 * min(frames, len(deepest))
    breadth = np.bincount(ranks, across + 16).max() + 40 * scene.depth
    width, height = (length, breadth) if direction == "LR" else (breadth, length)
    return float(max(width / WIDTH, (height + 60) / HEIGHT))


def _size(scene: Scene, card: Card, low: bool) -> tuple[float, float]:
    """The width and the height of a card, roughly."""
    value = scene.graph.value(card.shown[0])
    if len(card.shown) > 1 or not listable(value):
        width, height = 185, 42
    else:
        rows, columns = (1, 1, *shape_of(value))[-2:]
        width, height = 45 + 47 * columns, 40 * rows + 2
    return (width + 115, height + 4) if low else (max(width, 110), height + 34)
