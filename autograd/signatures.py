"""What a type checker is told of the public functions. None of this runs.

Inside the engine an op takes any kind of number. For a user, a node in gives a node out.
"""

from collections.abc import Callable, Iterable
from typing import Any, Concatenate, ParamSpec, Protocol, overload

from .operands import Array, Data
from .tensor import Tensor
from .value import Value

Options = ParamSpec("Options")


class Entrywise(Protocol):
    """`exp` and the like."""

    @overload
    def __call__(self, x: Tensor, /) -> Tensor: ...
    @overload
    def __call__(self, x: Value, /) -> Value: ...
    @overload
    def __call__(self, x: float, /) -> float: ...
    @overload
    def __call__(self, x: Array, /) -> Array: ...
    @overload
    def __call__(self, x: Data, /) -> Any: ...


class OfOne(Protocol[Options]):
    """A function whose first argument decides what it gives: a reduction or a loss, say."""

    @overload
    def __call__(self, x: Tensor, /, *args: Options.args, **kwargs: Options.kwargs) -> Tensor: ...
    @overload
    def __call__(self, x: Value, /, *args: Options.args, **kwargs: Options.kwargs) -> Value: ...
    @overload
    def __call__(self, x: Data, /, *args: Options.args, **kwargs: Options.kwargs) -> Any: ...


class Reshaping(Protocol[Options]):
    """The same, for a function that may give a Value a shape."""

    @overload
    def __call__(self, x: Tensor, /, *args: Options.args, **kwargs: Options.kwargs) -> Tensor: ...
    @overload
    def __call__(self, x: Data, /, *args: Options.args, **kwargs: Options.kwargs) -> Any: ...


class OfTwo(Protocol):
    """`maximum`, `matmul` and the like."""

    @overload
    def __call__(self, a: Tensor, b: Data, /) -> Tensor: ...
    @overload
    def __call__(self, a: Data, b: Tensor, /) -> Tensor: ...
    @overload
    def __call__(self, a: Data, b: Data, /) -> Any: ...


class OfThree(Protocol):
    """`where` and `linear`."""

    @overload
    def __call__(self, a: Data, b: Tensor, c: Data, /) -> Tensor: ...
    @overload
    def __call__(self, a: Data, b: Data, c: Tensor, /) -> Tensor: ...
    @overload
    def __call__(self, a: Data, b: Data, c: Data, /) -> Any: ...


class Joining(Protocol):
    """`stack` and `concatenate`."""

    @overload
    def __call__(self, arrays: Iterable[Tensor | Value], axis: Any = 0) -> Tensor: ...
    @overload
    def __call__(self, arrays: Iterable[Data], axis: Any = 0) -> Any: ...


def entrywise(function: Callable[[Any], Any]) -> Entrywise:
    return function


def of_one(function: Callable[Concatenate[Any, Options], Any]) -> OfOne[Options]:
    return function


def reshaping(function: Callable[Concatenate[Any, Options], Any]) -> Reshaping[Options]:
    return function
