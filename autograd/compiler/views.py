"""Slices, reshapes, transposes, broadcasts and windows cost nothing: only the strides change."""

from ..operands import Params, Shape
from ..ops.sliding import window_strides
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
    left, new = runs(x.shape, strides), []
    for size in reversed(shape):  # each axis takes the innermost entries that are left in a run
        if size == 1:
            new.append(0)
            continue
        length, stride = left.pop()
        if length % size:
            return None
        new.append(stride)
        left += [(length // size, stride * size)] * (length > size)
    return Layout(offset, tuple(reversed(new)))


def runs(shape: Shape, strides: Shape) -> list[tuple[int, int]]:
    """The length and the stride of each run of axes that can be walked as one."""
    found: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if size > 1:
            continues = found and found[-1][1] == size * stride
            found.append((size * found.pop()[0] if continues else size, stride))
    return found


def transpose(x: Instruction, shape: Shape, params: Params) -> Layout:
    offset, strides = x.layout
    return Layout(offset, tuple(strides[axis] for axis in params["axes"]))


def broadcast(x: Instruction, shape: Shape, params: Params) -> Layout:
    offset, strides = x.layout
    return Layout(offset, stretched(x.shape, strides, len(shape)))


def windows(x: Instruction, shape: Shape, params: Params) -> Layout:
    offset, strides = x.layout
    return Layout(offset, window_strides(strides, params["stride"], params["dilation"]))


def stretched(shape: Shape, strides: Shape, ndim: int) -> Shape:
    """The strides of an array that is broadcast to `ndim` axes."""
    own = (stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True))
    return (*(0,) * (ndim - len(shape)), *own)
