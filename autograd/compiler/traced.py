"""The stand-in that a function is given, in place of a number or an array, while it is traced."""

from __future__ import annotations

import math
import operator
import sys
import weakref
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, SupportsIndex

import numpy as np

from ..frontend.numpy_functions import FUNCTIONS
from ..frontend.operators import ArrayMethods
from ..frontend.tracing import held
from ..node import Node
from ..op import Op
from ..operands import PYTHON_NUMBERS, Array, Number, Operand, Params, Shape
from ..operands.tree import leaves, rebuild
from ..ops.elementwise import add, astype, divide, multiply, power, subtract
from ..value import Value
from .errors import Abandoned, JitError, Plainly, Unsettled, is_ours
from .foreign import OPERATORS, refuse_foreign
from .listing import Listing
from .program import Instruction
from .state.untraced import untraced


def _in_place(op: Callable[..., Number], symbol: str) -> Callable[[Traced, Number], Number]:
    def method(self: Traced, other: Number) -> Number:
        result = op(self, other)
        if type(self.example) is not np.ndarray or type(result) is not Traced:
            return result  # numbers are immutable
        if result.shape != self.shape or not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise ValueError(
                f"{symbol}=: {result.dtype} of shape {result.shape} does not fit in place of "
                f"{self.dtype} of shape {self.shape}"
            )
        self._become(astype(result, self.dtype), f"Write `a = a {symbol} b`")
        return self

    return method


def _in_users_python(result: Number) -> bool:
    """Whether an operator has met Python's own numbers, outside the engine. The engine follows
    IEEE 754, where Python raises for 1 / 0.0."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return type(result) is Traced and result.weak and not is_ours(frame.f_code.co_filename)


def _divide(a: Number, b: Number) -> Number:
    result = divide(a, b)
    if _in_users_python(result) and not b:
        return _example(a) / _example(b)  # which raises
    return result


def _power(a: Number, b: Number) -> Number:
    result = power(a, b)
    if _in_users_python(result) and result.dtype.kind == "f" and not abs(result) < math.inf:
        error = Unsettled("a power of Python's numbers is not a finite float. Use np.power")
        _example(a) ** _example(b)  # which may raise
        raise Abandoned(error)
    return result


def _example(x: Number) -> Number:
    return x.example if type(x) is Traced else x


def _as_method(function: Callable[..., Any]) -> Any:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _assigned(array: Array, key: Any, value: Number) -> Array:
    array = array.copy()
    array[key] = value
    return array


class KeptTooLong(JitError):
    def __init__(self) -> None:
        super().__init__(
            "the function computes with a result that an earlier call kept. Return it and pass it "
            "in again; or make a Tensor beforehand, and assign to its .data"
        )


def is_traced(x: object) -> bool:
    return type(held(x, "data") if isinstance(x, Node) else x) is Traced


def _all_plain(*arguments: Any) -> bool:
    """Whether there is no node here, so that without `jit` NumPy or Python would do the work."""
    return not any(isinstance(x, Operand) and type(x) is not Traced for x in leaves(arguments))


def _in_python(function: Callable[..., Any]) -> tuple[Any, Any]:
    def method(self: Traced, other: Any) -> Number:
        return self._no_rule(function, (self, other), {}) if _all_plain(other) else NotImplemented

    return method, lambda self, other: self._no_rule(function, (other, self), {})


class Traced(ArrayMethods[Any]):
    """An instruction of the program being recorded, with the value that it has in this call.

    The example gives shapes, dtypes and errors exactly as the plain function meets them, and says
    which way each `if` goes.
    """

    __slots__ = ("__weakref__", "borrowed", "builder", "example", "instruction", "views")
    _rank = 5

    def __init__(self, builder: Listing, instruction: Instruction, example: Number) -> None:
        self.builder, self.instruction, self.example = builder, instruction, example
        self.borrowed = False  # its memory is the caller's, or another array's
        self.views: tuple[weakref.ref[Traced], ...] = ()

    @property
    def shape(self) -> Shape:
        return self.instruction.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.instruction.dtype

    @property
    def weak(self) -> bool:
        """Whether this stands for a Python number."""
        return type(self.example) in PYTHON_NUMBERS

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.example)  # so that `isinstance(x, np.ndarray)` takes the plain path

    def copy(self) -> Traced:
        return Traced(self.builder, self.instruction, self.example)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        raise JitError("a traced value cannot be pickled. Return it, and do that outside")

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Traced:
        return self.copy()

    def astype(self, dtype: Any, copy: bool = True) -> Number:
        return astype(self, dtype)

    def flatten(self) -> Number:
        return self.reshape(-1).copy()

    def lend(self, view: Traced) -> None:
        """`view` shares this array's memory, so neither can be changed in place."""
        self.views = (*(v for v in self.views if v() is not None), weakref.ref(view))
        view.borrowed = True

    def _become(self, new: Traced, way_out: str) -> None:
        if self.borrowed or any(view() is not None for view in self.views):
            raise JitError(
                f"this would change an argument, or an array that shares its memory. {way_out}"
            )
        self.instruction, self.example = new.instruction, new.example
        self.builder.changed_in_place = self

    def _kept(self) -> Number:
        if not isinstance(self.example, np.generic):  # which counts as a Python number
            return self.builder.lift(self).copy()
        wide = astype(self, type(self.example.item()))
        return Traced(self.builder, wide.instruction, self.example.item())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Number:
        refuse_foreign(*args)
        result = super().__array_ufunc__(ufunc, method, *args, **kwargs)
        if type(result) is Traced and result.weak:  # NumPy answers with a scalar of its own
            return Traced(self.builder, result.instruction, result.dtype.type(result.example))
        return result

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Number:
        refuse_foreign(*args)
        # NumPy has more norms than have rules.
        euclidean = function is np.linalg.norm and len(args) == 1 and "ord" not in kwargs
        if function not in FUNCTIONS and not euclidean and _all_plain(args, kwargs):
            return self._no_rule(function, args, kwargs)
        result = super().__array_function__(function, types, args, kwargs)
        return self.builder.constant(result) if type(result) is np.ndarray else result

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        if op.kind == "custom":
            return self.builder.apply(op, operands, params)
        return untraced(self.builder.apply, op, operands, params)

    def _peek(self) -> Number:
        return self.example

    def _call(self, function: Callable[..., Number], operands: Sequence[Number]) -> Number:
        """Inline a user's kernel or rule if it takes stand-ins; if not, call it between kernels."""
        return self.builder.inline_or_call(function, operands)

    def _no_rule(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Number:
        """A plain array needs no gradient, so any NumPy function can run between kernels."""
        if "out" in kwargs:
            raise JitError("a traced value cannot be written into a NumPy array. Write `a = a + b`")
        parts = leaves((args, kwargs))
        places = [i for i, part in enumerate(parts) if isinstance(part, Traced)]
        fixed = [None if isinstance(part, Traced) else deepcopy(part) for part in parts]
        nesting = rebuild((args, kwargs), fixed)

        def call(*arrays: Number) -> Number:
            given = dict(zip(places, arrays, strict=True))
            positional, named = rebuild(nesting, (given.get(*pair) for pair in enumerate(fixed)))
            return function(*positional, **named)

        call.__name__ = function.__name__
        return self.builder.call(call, [parts[i] for i in places])

    def __getattr__(self, name: str) -> Any:
        if self.builder.finished and not name.startswith("_"):
            raise KeptTooLong()
        if name in ("fill", "sort", "put", "partition", "resize"):
            raise JitError(f".{name}() changes a traced array in place. Assign a new array")
        if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(f"jit: a traced array has no attribute {name!r}")

        def method(x: Number, *args: Any, **kwargs: Any) -> Number:
            return getattr(x, name)(*args, **kwargs)

        method.__name__ = name
        return lambda *args, **kwargs: self._no_rule(method, (self, *args), kwargs)

    # Through NumPy, so that these take its options too.
    sum, mean, var, std = (_as_method(f) for f in (np.sum, np.mean, np.var, np.std))
    prod, cumsum, cumprod = (_as_method(f) for f in (np.prod, np.cumsum, np.cumprod))
    take, repeat, trace = (_as_method(f) for f in (np.take, np.repeat, np.trace))
    argsort = _as_method(np.argsort)

    __truediv__, __rtruediv__ = _divide, lambda self, other: _divide(other, self)
    __pow__, __rpow__ = _power, lambda self, other: _power(other, self)
    __iadd__, __isub__ = _in_place(add, "+"), _in_place(subtract, "-")
    __imul__, __itruediv__ = _in_place(multiply, "*"), _in_place(_divide, "/")
    __ipow__, __imatmul__ = _in_place(_power, "**"), _in_place(operator.matmul, "@")
    __ifloordiv__, __imod__ = _in_place(operator.floordiv, "//"), _in_place(operator.mod, "%")
    __iand__, __ior__ = _in_place(operator.and_, "&"), _in_place(operator.or_, "|")
    __ixor__, __irshift__ = _in_place(operator.xor, "^"), _in_place(operator.rshift, ">>")
    __floordiv__, __rfloordiv__ = _in_python(operator.floordiv)
    __mod__, __rmod__ = _in_python(operator.mod)

    def __round__(self, digits: int | None = None) -> Number:
        return self._no_rule(round, (self, digits), {})

    def __hash__(self) -> int:
        return hash(self.__index__() if self.dtype.kind in "iu" else self._numbers("a key").item())

    def __format__(self, spec: str) -> str:
        return format(self._shown(), spec)

    def __str__(self) -> str:
        return str(self._shown())

    def __repr__(self) -> str:
        return repr(self._shown())

    def _shown(self) -> Number:
        """The numbers, for a text. That will do for an error's message, and for nothing else."""
        if self.builder.finished or self.instruction.kind == "constant":
            return self.example
        if type(self.example) is int:
            self.__index__()  # as for a key such as f"layer{i}"
        elif self.builder.failure is None:
            self.builder.failure = Plainly(
                "the function makes text of a traced value. Return the value, and format it outside"
            )
        return self.example

    def __bool__(self) -> bool:
        outcome = bool(self.example)
        truth = self if self.dtype.kind == "b" else self != 0
        self.builder.require(truth if outcome else truth == 0, outcome)
        return outcome

    def __index__(self) -> int:
        number = operator.index(self.example)
        self.builder.require(self == number, number)
        return number

    def __int__(self) -> int:
        return self.__index__() if self.dtype.kind in "iu" else int(self._numbers("int()"))

    def __float__(self) -> float:
        return float(self._numbers("float(), or a function of `math`,"))

    def item(self) -> Any:
        if self.instruction.kind == "constant":
            return np.asarray(self.example).item()
        number, one = np.asarray(self.example).item(), self.reshape(()) if self.shape else self
        wide = one if one.dtype == type(number) else astype(one, type(number))
        return Traced(self.builder, self.builder.lift(wide).instruction, number)

    def tolist(self) -> Any:
        if self.instruction.kind == "constant":
            return np.asarray(self.example).tolist()
        if len(self.shape) != 1:
            return [row.tolist() for row in self] if self.shape else self.item()
        return self.builder.entries(astype(self, type(self.example.item(0))))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        way_out = "Use ag.as_operand or ag.stack; to index, pass the NumPy array as an argument"
        return np.asarray(self._numbers("np.array(), or indexing a NumPy array,", way_out), dtype)

    def _numbers(self, how: str, way_out: str = "Use the ag.* functions, or return it") -> Array:
        if self.instruction.kind != "constant":
            raise JitError(f"{how} needs the numbers of a traced value, which change. {way_out}")
        return np.array(self.example)

    def __setitem__(self, key: Any, value: Any) -> None:
        alike = type(value) is Traced and (value.shape, value.dtype) == (self.shape, self.dtype)
        if key is not ... or not alike or type(value.example) is not type(self.example):
            value = self._no_rule(_assigned, (self, key, value), {})
        self._become(value, "Use ag.where")


def _on_plain_operands(name: str) -> Callable[[Traced, Any], Number]:
    method = getattr(Traced, name)
    to_values = name in ("__add__", "__sub__", "__mul__", "__truediv__", "__pow__")

    def checked(self: Traced, other: Any) -> Number:
        if type(other) is Value and to_values and type(self.example) is float:
            return NotImplemented  # its own method is quicker
        if type(other) is not Traced:
            refuse_foreign(other)
        return method(self, other)

    return checked


for _name in OPERATORS:
    setattr(Traced, _name, _on_plain_operands(_name))
