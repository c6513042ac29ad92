"""The stand-in for an argument that ops read as an array, but that has arithmetic of its own.

pandas aligns by labels and skips NaNs, and `*` multiplies two `np.matrix`es as matrices. So such an
argument may only be handed to ops and nodes. Anything else is left to the plain function.
"""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ..node import Node
from ..operands.kinds import Disguised, Operand
from .errors import Abandoned, Plainly

_ARITHMETIC = [
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor",
]  # fmt: skip
OPERATORS = [f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r", "i")]
OPERATORS += ["__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__"]
_OTHERS = [
    "neg", "pos", "abs", "invert", "getitem", "setitem", "iter", "contains", "bool", "array",
    "array_ufunc", "array_function", "repr", "str", "format",
]  # fmt: skip


class Foreign(Disguised):
    def __init__(self, original: Any, array: Any) -> None:
        self.array, self._original = array, original
        self.shape, self.ndim, self.size = array.shape, array.ndim, array.size

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __len__(self) -> int:
        return len(self.array)

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self._original, name):
            raise AttributeError(name)
        if name in ("to_numpy", "values") and self._original.to_numpy().dtype == self.array.dtype:
            return self.array if name == "values" else self._to_numpy
        return self._give_up()

    def _to_numpy(self, *args: Any, **kwargs: Any) -> Any:
        return self._give_up() if args or kwargs else self.array

    def _operator(self, other: Any) -> Any:
        return NotImplemented if isinstance(other, Node) else self._give_up()

    def _give_up(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _own_rules(type(self._original))


def is_foreign(kind: type) -> bool:
    ours = kind in (np.ndarray, np.memmap) or issubclass(kind, np.generic | Operand)
    return not ours and hasattr(kind, "__array__")


def refuse_foreign(*operands: Any) -> None:
    """For an operator or a NumPy function on a stand-in: plainly, such an operand takes over."""
    for x in operands:
        if is_foreign(x.__class__):
            raise _own_rules(x.__class__)


def _own_rules(kind: type) -> Abandoned:
    name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
    advice = "Use np.asarray() of it, or do that part outside"
    return Abandoned(Plainly(f"the function computes by the rules of a {name}. {advice}"))


for _name in OPERATORS:
    setattr(Foreign, _name, Foreign._operator)
for _name in _OTHERS:
    setattr(Foreign, f"__{_name}__", Foreign._give_up)
