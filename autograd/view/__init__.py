"""Seeing a graph: a picture, a step-through explorer, and the chain rule written out."""

from .picture import Picture, draw

__all__ = ["Picture", "draw"]
