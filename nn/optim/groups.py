"""A group of parameters, with the settings that they share and the state of their steps."""

import math
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

import autograd as ag

from ..inputs import Number
from ..module import Leaf

# The settings that are single numbers, with the least that each may be.
LEAST = {"lr": 0, "momentum": 0, "dampening": -math.inf, "weight_decay": 0, "eps": 0}
FLAGS = ("nesterov", "amsgrad", "maximize")


class ParamGroup(MutableMapping[str, Any]):
    """Reads and writes like PyTorch's dict, and keeps each number in a node, for `jit` to follow.

    `state` has a row for each array of parameters: that array, then what the optimiser remembers.
    """

    def __init__(self, owner: str, params: list[Leaf], settings: Mapping[str, Any]) -> None:
        self._owner = owner
        self._entries: dict[str, Any] = {"params": tuple(params)}
        self.state: list[tuple[Any, ...]] = []
        self.update(settings)

    def __getitem__(self, key: str) -> Any:
        entry = self._entries[key]
        if key == "betas":
            return entry[0].data, entry[1].data
        return entry.data if key in LEAST else entry

    def __setitem__(self, key: str, value: Any) -> None:
        if key in LEAST:
            if not value >= LEAST[key]:
                raise ValueError(f"{self._owner}: {key} must be {LEAST[key]} or more, got {value}")
            if key not in self._entries:
                self._entries[key] = ag.Value(0.0)
            self._entries[key].data = value
        elif key == "betas":
            if len(value) != 2 or not all(0 <= beta < 1 for beta in value):
                raise ValueError(f"{self._owner}: betas must be two in [0, 1), got {value}")
            if key not in self._entries:
                self._entries[key] = ag.Value(0.0), ag.Value(0.0)
            self._entries[key][0].data, self._entries[key][1].data = value
        elif key in ("params", "amsgrad") and key in self._entries:  # the state was made for these
            raise ValueError(f"{self._owner}: a group's {key} cannot be changed")
        else:
            self._entries[key] = bool(value) if key in FLAGS else value

    def __delitem__(self, key: str) -> None:
        del self._entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        entries = [f"{key!r}: {self[key]!r}" for key in self if key != "params"]
        return f"{{'params': <{len(self['params'])} parameters>, {', '.join(entries)}}}"


def listed(params: Any, owner: str) -> list[Any]:
    """The items of a list, a generator or a set, in an order that is the same on every run."""
    if isinstance(params, Leaf | Mapping) or callable(params):  # a model, or its uncalled method
        raise TypeError(f"{owner}: pass a list of parameters, such as model.parameters() or [w]")
    if isinstance(params, set | frozenset):
        return sorted(params, key=lambda p: getattr(p, "birth", 0))
    return list(params)


def leaves(params: Any, owner: str) -> list[Leaf]:
    """A group's parameters. One that is listed twice still steps once."""
    params = [params] if isinstance(params, Leaf) else listed(params, owner)
    for i, p in enumerate(params):
        if not isinstance(p, Leaf):
            raise TypeError(f"{owner}: item {i} is a {type(p).__name__}, not a Tensor or Value")
        if p.op is not None:
            raise ValueError(
                f"{owner}: item {i} is the result of {p.op}, not a leaf. Do the arithmetic "
                "before you wrap it: Tensor(0.1 * array), not 0.1 * Tensor(array)"
            )
    return list(dict.fromkeys(params))


class Values:
    """All of a group's `Value`s as one vector, so that a step is a few array ops for all."""

    dtype = np.dtype(float)

    def __init__(self, values: list[ag.Value]) -> None:
        self.values, self.shape = values, (len(values),)

    @property
    def grad(self) -> Number:
        return ag.stack([p.grad for p in self.values])

    @property
    def data(self) -> Number:
        return ag.stack([p.data for p in self.values])

    @data.setter
    def data(self, data: Number) -> None:
        for p, number in zip(self.values, data.tolist(), strict=True):
            p.data = number


def arrays(params: list[Leaf]) -> list[Any]:
    """What a step updates: each tensor, and then all the `Value`s together."""
    values = [p for p in params if isinstance(p, ag.Value)]
    return [p for p in params if isinstance(p, ag.Tensor)] + [Values(values)] * bool(values)
