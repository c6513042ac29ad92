"""Layers, losses and optimisers, with PyTorch's names."""

from . import _engine, optim, scalar, utils  # noqa: F401 (_engine goes first: it finds autograd)
from .activations import LogSoftmax, ReLU, Sigmoid, Softmax, Tanh
from .containers import ModuleList, Sequential
from .files import load, save
from .history import History
from .layers import Dropout, Embedding, Flatten, Linear
from .losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    L1Loss,
    MSELoss,
    MultiMarginLoss,
    NLLLoss,
)
from .module import Module, Parameter
from .normalization import BatchNorm1d, LayerNorm
from .seeding import manual_seed
from .stepping import NotFiniteError
from .training import fit, last_history

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d", "CrossEntropyLoss", "Dropout", "Embedding",
    "Flatten", "History", "L1Loss", "LayerNorm", "Linear", "LogSoftmax", "MSELoss", "Module",
    "ModuleList", "MultiMarginLoss", "NLLLoss", "NotFiniteError", "Parameter", "ReLU",
    "Sequential", "Sigmoid", "Softmax", "Tanh", "fit", "last_history", "load", "manual_seed",
    "optim", "save", "scalar", "utils",
]  # fmt: skip
