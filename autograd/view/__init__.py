"""Seeing a graph: a picture, a step-through explorer, and the chain rule written out."""

from .explanation import Explanation, explain
from .explorer import Explorer, explore
from .picture import Picture, draw

__all__ = ["Explanation", "Explorer", "Picture", "draw", "explain", "explore"]
