"""Layers, losses and optimisers, with PyTorch's names."""

from typing import TYPE_CHECKING

from . import _engine, optim, scalar, utils  # noqa: F401 (_engine goes first: it finds autograd)
from .activations import GELU, LeakyReLU, LogSoftmax, ReLU, Sigmoid, SiLU, Softmax, Tanh
from .containers import ModuleDict, ModuleList, Sequential
from .convolution import AvgPool2d, Conv1d, Conv2d, MaxPool2d
from .files import load, save
from .history import History
from .layers import Dropout, Embedding, Flatten, Identity, Linear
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
from .normalization import BatchNorm1d, BatchNorm2d, LayerNorm, RMSNorm
from .pytorch import advises_on_names as _advises_on_names
from .seeding import get_rng_state, manual_seed, set_rng_state
from .stepping import NotFiniteError
from .training import fit, last_history

__all__ = [
    "GELU", "AvgPool2d", "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d", "BatchNorm2d", "Conv1d",
    "Conv2d", "CrossEntropyLoss", "Dropout", "Embedding", "Flatten", "History", "Identity",
    "L1Loss", "LayerNorm", "LeakyReLU", "Linear", "LogSoftmax", "MSELoss", "MaxPool2d", "Module",
    "ModuleDict", "ModuleList", "MultiMarginLoss", "NLLLoss", "NotFiniteError", "Parameter",
    "RMSNorm", "ReLU", "Sequential", "SiLU", "Sigmoid", "Softmax", "Tanh", "fit", "get_rng_state",
    "last_history", "load", "manual_seed", "optim", "save", "scalar", "set_rng_state", "utils",
]  # fmt: skip

if not TYPE_CHECKING:  # with it, a type checker would accept any misspelt name
    __getattr__ = _advises_on_names("nn")

if __name__ == "glassgrad.nn":  # in a clone that is not installed; the module below says why
    __import__("glassgrad.distribution.glassgrad")
