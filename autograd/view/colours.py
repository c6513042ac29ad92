"""The colour of a gradient: orange if positive, blue if negative, and deeper the larger it is.

Blue and orange stay apart under the common kinds of colour blindness, and the sign is printed too.
"""

import math
from collections.abc import Iterable

INK, MUTED, LINE, PAPER = "#1b2430", "#5f6b7a", "#8793a3", "#ffffff"
ZERO, TROUBLE, MARK = "#56606e", "#b3004b", "#7a2fd0"
POSITIVE = (255, 241, 222), (245, 152, 48)  # the palest and the deepest
NEGATIVE = (228, 240, 253), (92, 164, 236)
# What a graded node says, its outline and its fill. A card of several nodes shows the first.
GRADES = {
    "wrong": ("✗ wrong", "#c4183c", "#fde8ec"),
    "inherited": ("wrong by inheritance", "#9a6700", "#fff6dc"),
    "right": ("✓ right", "#1a7f37", "#e6f6ea"),
}


class Scale:
    """A logarithmic scale that spans the given gradients, over two to six powers of ten."""

    def __init__(self, gradients: Iterable[float]) -> None:
        powers = [math.log10(abs(g)) for g in gradients if g and math.isfinite(g)] or [0.0]
        self.top = min(max(round(max(powers)), -300), 300)
        self.span = min(max(2 * round((self.top - min(powers)) / 2), 2), 6)

    def strength(self, g: float) -> float:
        """From 0 for the smallest gradients to 1 for the largest."""
        if not g or not math.isfinite(g):
            return float(g != 0)
        return min(max(1 + (math.log10(abs(g)) - self.top) / self.span, 0.0), 1.0)

    def colours(self, g: float) -> tuple[str, str]:
        """The fill for a gradient, and the ink that can be read on it."""
        if not g or not math.isfinite(g):
            return (TROUBLE if g else ZERO), PAPER
        share = self.strength(g) ** 1.5  # the eye tells deep tints apart less well than pale ones
        pale, deep = POSITIVE if g > 0 else NEGATIVE
        channels = (round(a + (b - a) * share) for a, b in zip(pale, deep, strict=True))
        return "#" + bytes(channels).hex(), INK

    def ticks(self) -> list[float]:
        """The gradients that a legend shows."""
        sizes = [10.0 ** (self.top - self.span * k // 2) for k in range(3)]
        return [*(-size for size in sizes), 0.0, *reversed(sizes)]
