"""Optimisers, for `Value`s and `Tensor`s alike.

Whatever changes from step to step (each setting, the moments, the step count) is the data of a
leaf node. That is how a step compiled by `ag.jit` reads and writes it.

updates   the steps of SGD, Adam and AdamW
base      what all optimisers share: their groups, and saving their state
groups    a group of parameters, with its settings and its state
released  reads the pickles of earlier versions
"""

from typing import TYPE_CHECKING

from ..pytorch import advises_on_names as _advises_on_names
from .base import Optimizer
from .groups import Values as _Values  # noqa: F401 (released pickles know it by this name)
from .updates import SGD, Adam, AdamW

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]

if not TYPE_CHECKING:  # with it, a type checker would accept any misspelt name
    __getattr__ = _advises_on_names("nn.optim")
