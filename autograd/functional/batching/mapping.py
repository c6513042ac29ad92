"""Runs a function for each sample of a batch: once on stand-ins or, if that fails, in a loop."""

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...mode import is_grad_enabled, mode, switch
from ...node import Node, Record, data_of, is_tracked
from ...operands import Number, as_operand, shape_of
from ...operands.record import keep
from ...operands.tree import leaves, leaves_like, rebuild
from ...ops.elementwise import identity
from ...ops.indexing import getitem
from ...ops.shapes import stack
from ...tensor import Tensor
from .apart import Apart
from .batched import Batch, Batched
from .graph import whole_graph
from .inputs import Samples
from .sealed import Sealed

Function = Callable[..., Any]


def for_each_sample(f: Function, size: int, inputs: Sequence[Samples]) -> Any:
    """`f` of each sample of the inputs. Each of its results has the batch as its first axis."""
    result, failure = at_once(f, size, inputs)
    return result if failure is None else in_a_loop(f, size, inputs)


def at_once(f: Function, size: int, inputs: Sequence[Samples]) -> tuple[Any, str | None]:
    """The result of one run on stand-ins, or else what stopped it."""
    batch = Batch(size)
    wholes: dict[Node, Number] = {}
    samples = [_stand_in(x.data, batch, wholes) if x.mapped else x.data for x in inputs]
    try:
        with switch(tracer=Sealed(batch, mode.tracer)):
            result = f(*samples)
            outputs = [_as_result(y) for y in leaves(result)]
        found = whole_graph(outputs, wholes, batch, for_each_sample)
        stacked = [None if y.data is None else y.repeated(size) for y in found]
        return rebuild(result, stacked), None
    except Apart as apart:
        if apart.batch is not batch:
            raise
        return None, _explained(apart)
    except Exception as error:  # if the function is at fault, the loop will raise it again
        if not size:
            raise
        return None, _explained(error)
    finally:
        batch.is_over = True


def _stand_in(x: Number, batch: Batch, wholes: dict[Node, Number]) -> Number:
    if not isinstance(x, Node):
        return Batched(keep(x), batch, is_shared=True)
    data = Batched(data_of(x), batch, is_shared=True)
    if not is_tracked(x) or not is_grad_enabled():
        return Tensor.made_by(None, data)
    node = Tensor.made_by(Record(identity, (data,), (None,), (data,), {}, data), data)
    wholes[node] = x
    return node


def _as_result(y: object) -> Number:
    return None if y is None else as_operand(y, "vmap: the result")


def in_a_loop(f: Function, size: int, inputs: Sequence[Samples]) -> Any:
    """What `vmap` means: the results for one sample after another, stacked."""
    if not size:
        raise ValueError("vmap: the batch is empty, and the function needs a sample to run on")
    first, columns = None, []
    for i in range(size):
        result = f(*[getitem(x.data, key=(i,)) if x.mapped else x.data for x in inputs])
        first = result if i == 0 else first
        try:
            found = leaves_like(first, result)
        except ValueError as error:
            raise ValueError(f"vmap: the result for sample {i}: {error}") from None
        columns.append([_as_it_is_now(_as_result(y)) for y in found])
    return rebuild(first, map(_stacked, zip(*columns, strict=True)))


def _as_it_is_now(y: Number) -> Number:
    """The function may return an array that it changes for the next sample."""
    return identity(y) if isinstance(y, Node) else y.copy() if isinstance(y, np.ndarray) else y


def _stacked(parts: Sequence[Number]) -> Number:
    shapes = [None if y is None else shape_of(y) for y in parts]
    for i, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(
                f"vmap: a result has shape {shapes[0]} for sample 0, but {shape} for sample {i}"
            )
    return None if shapes[0] is None else stack(parts)


def _explained(failure: BaseException) -> str:
    """Why the function could not take the stand-ins, and at which line outside the engine."""
    why = failure.reason if isinstance(failure, Apart) else f"{type(failure).__name__}: {failure}"
    if "read-only" in why:
        why = "it writes to an array or a node's .data. For a layer's statistics, call .eval()"
    for frame in reversed(traceback.extract_tb(failure.__traceback__)):
        if not (file := Path(frame.filename)).is_relative_to(Path(__file__).parents[2]):
            return f"{why}\n  at {file.name}, line {frame.lineno}: {frame.line}"
    return why
