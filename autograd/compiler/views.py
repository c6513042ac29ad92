"""Indexing, reshaping, transposing and broadcasting cost nothing: they only change the strides."""

from ..operands import Params, Shape
from .program import Instruction, Layout, dense, is_dense


def index(x: Instruction, shape: Shape, params: Params) -> Layout:
    offset, strides = x.layout
    key = params["key"] if Ellipsis in params["key"] else (*params["key"], Ellipsis)
    skipped = len(x.shape) - sum(part is not None and part is not Ellipsis for part in key)
    axis, new = 0, []
    for part in key:
        if part is None:
            new.append(0)
        elif part is Ellipsis:
            new += strides[axis : axis + skipped]
            axis += skipped
        else:
            chosen = range(x.shape[axis])[part]
            if isinstance(chosen, range):
                new.append(chosen.step * strides[axis])
                chosen = chosen.start
            offset += chosen * strides[axis]
            axis += 1
    return Layout(offset, tuple(new))


def reshape(x: Instruction, shape: Shape, params: Params) -> Layout | None:
    """None if the entries would have to move."""
    offset, strides = x.layout
    if is_dense(x.shape, strides):
        return Layout(offset, dense(shape).strides)
    if not any(strides):
        return Layout(offset, (0,) * len(shape))
    if [size for size in x.shape if size > 1] != [size for size in shape if size > 1]:
        return None
    kept = (stride for size, stride in zip(x.shape, strides, strict=True) if size > 1)
    return Layout(offset, tuple(next(kept) if size > 1 else 0 for size in shape))


def transpose(x: Instruction, shape: Shape, params: Params) -> Layout:
    offset, strides = x.layout
    return Layout(offset, tuple(strides[axis] for axis in params["axes"]))


def broadcast(x: Instruction, shape: Shape, params: Params) -> Layout:
    offset, strides = x.layout
    return Layout(offset, stretched(x.shape, strides, len(shape)))


def stretched(shape: Shape, strides: Shape, ndim: int) -> Shape:
    """The strides of an array that is broadcast to `ndim` axes."""
    own = (stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True))
    return (*(0,) * (ndim - len(shape)), *own)
