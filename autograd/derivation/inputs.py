"""What a formula is a function of: f's arguments, and the numbers and arrays that it names."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..check.arguments import name_of, parameter_names, require_call
from ..node import Node
from ..operands import Number, as_operand, dtype_of, peek

ENGINE = __name__.partition(".")[0]


def is_ours(variables: dict[str, Any]) -> bool:
    """Whether these are the globals of a module of the engine."""
    return str(variables.get("__name__")).partition(".")[0] == ENGINE


class Given(NamedTuple):
    name: str
    value: Number  # a Python number, or an array
    argument: bool  # if not, it is a default, or a variable from around f
    fixed: bool = False  # f needs the number itself, as it does an axis


@dataclass
class Signature:
    """A function, and its inputs in the example: first the arguments, then the rest."""

    function: Callable[..., Any]
    inputs: list[Given]

    @classmethod
    def readings(
        cls, f: Callable[..., Any], args: Sequence[Any], wanted: Sequence[int]
    ) -> list["Signature"]:
        """Ways to read the call, from the one with the most symbols to the one with the fewest."""
        require_call(f, args, {}, "derive")
        names = parameter_names(f, len(args))
        arguments = [
            Given(name, _numbers(x, name, i in wanted), True)
            for i, (name, x) in enumerate(zip(names, args, strict=True))
        ]
        others = [
            Given(name, _numbers(x, name), False)
            for name, x in cls(f, arguments).surroundings().items()
            if name not in names and _is_data(x)
        ]
        arrays = [x for x in others if np.ndim(x.value)]
        settled = [x._replace(fixed=isinstance(x.value, int)) for x in arguments]
        ways = [arguments + others, settled + others, arguments + arrays, settled + arrays, settled]
        return [cls(f, way) for way in ways]

    @property
    def name(self) -> str:
        name = name_of(self.function).rpartition(".")[2]
        return name if name.isidentifier() else "f"

    @property
    def arguments(self) -> list[Given]:
        return [x for x in self.inputs if x.argument]

    def python(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(x.name, kind) for x in self.arguments])

    def surroundings(self) -> dict[str, Any]:
        """What f's defaults, and the outer variables that it names, hold now."""
        f = self.function
        if not isinstance(f, FunctionType) or is_ours(f.__globals__):
            return {}
        around = inspect.getclosurevars(f)
        parameters = list(inspect.signature(f, follow_wrapped=False).parameters.values())
        defaults = {p.name: p.default for p in parameters[len(self.arguments) :]}
        return {**around.globals, **around.nonlocals, **defaults}

    def call(self, values: Sequence[Number]) -> Any:
        """f's result for these inputs. A copy of f sees them for the variables around it."""
        f, count = self.function, len(self.arguments)
        others = {
            x.name: value for x, value in zip(self.inputs[count:], values[count:], strict=True)
        }
        if not others:
            return f(*values)
        assert isinstance(f, FunctionType)
        parameters = inspect.signature(f, follow_wrapped=False).parameters
        keywords = {name: others.pop(name) for name in parameters if name in others}
        cells = [
            CellType(others.pop(name)) if name in others else cell
            for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True)
        ]
        copy = FunctionType(f.__code__, f.__globals__ | others, None, f.__defaults__, tuple(cells))
        copy.__kwdefaults__ = f.__kwdefaults__
        return copy(*values[:count], **keywords)


def _is_data(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "fiub"
    return isinstance(x, float | Node)


def _numbers(x: Any, name: str, differentiated: bool = False) -> Number:
    try:
        array = peek(as_operand(x, name))
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"derive: each argument must be a number or an array ({error}). Pass arrays one by "
            "one, and give anything else with a lambda or functools.partial"
        ) from None
    if not array.size:
        raise ValueError(f"derive: the example for {name} is empty")
    array = array.astype(float) if differentiated or dtype_of(array).kind == "f" else array.copy()
    return array if array.ndim else array.item()
