"""A PyTorch or JAX function as one op, with that library's own backward pass."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from ..mode import mode
from ..op import Op
from ..operands import Array, Number, Operand, dtype_of
from .layer import Layer

# Takes arrays, and gives the result and a function from its gradient to those of the float inputs.
Run = Callable[..., tuple[Any, Callable[[Array], Sequence[Any]]]]


def from_torch(f: Callable[..., Any], name: str | None = None) -> Op:
    """A function of PyTorch tensors as an op. Its gradient is the one that PyTorch computes.

    Floats and arrays reach it as tensors, and anything else as it is. It must return one tensor.
    """
    torch = import_module("torch")

    def to_torch(x: Any, tracked: bool = True) -> Any:
        if not isinstance(x, np.ndarray):
            return x
        if not _is_float(x):
            return torch.tensor(x)
        wide = x if x.itemsize > 2 else x.astype(np.float32)  # it cannot read NumPy's bfloat16
        return torch.tensor(wide, dtype=getattr(torch, x.dtype.name), requires_grad=tracked)

    def to_numpy(x: Any) -> Any:
        return (x if x.dtype == torch.float64 else x.float()).detach().numpy()

    def run(*arguments: Any, **options: Any) -> Any:
        tensors = [to_torch(x) for x in arguments]
        floats = [t for t, x in zip(tensors, arguments, strict=True) if _is_float(x)]
        with torch.enable_grad():
            given = [t.clone() if torch.is_tensor(t) else t for t in tensors]  # for `relu_`
            out = f(*given, **{key: to_torch(x, False) for key, x in options.items()})
        if not torch.is_tensor(out):
            raise TypeError(f"from_torch: expected one tensor, got {type(out).__name__}")

        def backward(g: Array) -> Sequence[Any]:
            if not out.requires_grad:
                return [np.zeros(t.shape) for t in floats]
            upstream = torch.tensor(g, dtype=out.dtype)
            found = torch.autograd.grad(out, floats, upstream, True, materialize_grads=True)
            return [to_numpy(part.to_dense()) for part in found]

        return to_numpy(out), backward

    return _op(f, run, name, "torch")


def from_jax(f: Callable[..., Any], name: str | None = None) -> Op:
    """A function of JAX arrays as an op. Its gradient is the one that JAX computes.

    It must return one array. Float64 inputs are computed in float64, whatever JAX's setting.
    """
    jax = import_module("jax")
    x64 = (jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")).enable_x64

    def to_numpy(x: Any) -> Array:
        return np.array(x, float if x.dtype == float else np.float32)

    def run(*arguments: Any, **options: Any) -> Any:
        floats = [x for x in arguments if _is_float(x)]
        wide = any(x.dtype == float for x in floats)

        def of_floats(*given: Any) -> Any:
            remaining = iter(given)
            return f(*[next(remaining) if _is_float(x) else x for x in arguments], **options)

        with x64(wide):
            out, pullback = jax.vjp(of_floats, *map(jax.numpy.asarray, floats))
        if not hasattr(out, "dtype"):
            raise TypeError(f"from_jax: expected one array, got {type(out).__name__}")

        def backward(g: Array) -> Sequence[Any]:
            with x64(wide):
                return [to_numpy(part) for part in pullback(jax.numpy.asarray(g, out.dtype))]

        return to_numpy(out), backward

    return _op(f, run, name, "jax")


def _is_float(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind in "fV"  # bfloat16 is of kind V


def _op(f: Callable[..., Any], run: Run, name: str | None, library: str) -> Op:
    if not callable(f):
        raise TypeError(f"from_{library}: expected a function, got {type(f).__name__}")

    def forward(*arguments: Any, **options: Any) -> Any:
        if any(isinstance(x, Operand) for x in arguments):
            raise TypeError(f"{library} takes plain numbers alone")
        # As in an op of ours, a Python float takes the type of the arrays.
        dtype = next((dtype_of(x) for x in arguments if _is_float(x)), float)
        half = mode.tracer and mode.tracer.half

        def as_array(x: Number) -> Number:
            x = np.asarray(x, dtype) if isinstance(x, float) else x
            return x.astype(half) if half is not None and _is_float(x) and x.itemsize == 4 else x

        return run(*map(as_array, arguments), **options)

    own = getattr(f, "__name__", type(f).__name__)
    forward.__wrapped__, forward.__doc__ = f, f.__doc__  # type: ignore[attr-defined]
    title = name or (library if own == "<lambda>" else f"{library}.{own}")
    return Layer(title, forward, lambda g, backward: backward(np.asarray(g)))
