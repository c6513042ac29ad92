"""Seeing a graph: a picture, a step-through explorer, and the chain rule written out."""

from .explanation import Explanation, explain
from .explorer import Explorer, explore
from .layers import Layers, plot_layers
from .picture import Picture, draw
from .variables import keep_names

__all__ = [
    "Explanation",
    "Explorer",
    "Layers",
    "Picture",
    "draw",
    "explain",
    "explore",
    "keep_names",
    "plot_layers",
]
