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
ON_TINT = "#1b2431"  # the ink on a gradient's colour, which is the same in a dark theme
PARAMETER, BAR = "#1d7a63", "#7d8ba0"
FILLS = {"parameter": "#eef8f3", "group": "#f1f3f7", "mark": "#f6efff"}
FRAME_FILLS, FRAME_LINE = ("#f6f7fa", "#edf0f5"), "#cfd5df"

# What an SVG turns to where the page around it is dark.
DARK_INKS = {
    INK: "#e8ecf2", MUTED: "#a3aebd", PARAMETER: "#4fd1ad", MARK: "#c39bff", TROUBLE: "#ff6b9d",
    FRAME_LINE: "#414b59", GRADES["wrong"][1]: "#ff8296", GRADES["inherited"][1]: "#e3b341",
    GRADES["right"][1]: "#56d364",
}  # fmt: skip
DARK_FILLS = {
    PAPER: "#171b22", FRAME_FILLS[0]: "#20262f", FRAME_FILLS[1]: "#282f3a",
    FILLS["parameter"]: "#16302a", FILLS["group"]: "#303845", FILLS["mark"]: "#2e2342",
    GRADES["wrong"][2]: "#3d1d25", GRADES["inherited"][2]: "#382e14", GRADES["right"][2]: "#17301f",
}  # fmt: skip
_RULES = [
    *(f"text[fill='{a}']{{fill:{b}}}" for a, b in DARK_INKS.items()),
    *(f"[stroke='{a}']{{stroke:{b}}}" for a, b in DARK_INKS.items()),
    *(f":not(text)[fill='{a}']{{fill:{b}}}" for a, b in DARK_FILLS.items()),
]
DARK_STYLE = f"@media (prefers-color-scheme:dark){{.ag-picture{{{''.join(_RULES)}}}}}"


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
        return "#" + bytes(channels).hex(), ON_TINT

    def ticks(self) -> list[float]:
        """The gradients that a legend shows."""
        sizes = [10.0 ** (self.top - self.span * k // 2) for k in range(3)]
        return [*(-size for size in sizes), 0.0, *reversed(sizes)]
