"""What the two forms of a user's own op share."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..gradients.marked import Marked
from ..gradients.unselected import any_nan
from ..mode import mode
from ..node import Node, Record, data_of
from ..op import Op
from ..operands import Number, Params, as_operand, dtype_of
from ..operands.ieee import callers_context
from ..ops.elementwise import astype, cast, identity
from ..tensor import Tensor
from ..value import Value


class WrongShape(ValueError):
    """A user's gradient does not have the shape of its input."""


class OwnOp(Op):
    """An op that runs a user's code."""

    context = staticmethod(callers_context)

    def __call__(self, *operands: Number, **params: Any) -> Number:
        if mode.tracer is not None and mode.tracer.unfolds:
            with suppress(Exception):  # a forward that cannot take nodes stays one node
                return self.evaluate([as_operand(x, self.name) for x in operands], params)
        return super().__call__(*operands, **params)

    def pullback(
        self,
        g: Number,
        out: Number,
        inputs: Sequence[Number],
        params: Params,
        wanted: Sequence[Any],
        work: Any = None,
    ) -> list[Number]:
        # A NaN may come from an entry that was not selected, and a user's rule may drop or refuse
        # it. So send it straight on to the leaves, and run the rules in the second pass.
        if type(g) is not Marked and any_nan([g]):
            ruled = (
                [rule is not None for rule in self.rules] if self.arity else [True] * len(wanted)
            )
            pairs = zip(ruled, wanted, strict=True)
            return [math.nan if has_rule and want is not None else None for has_rule, want in pairs]
        return self.parts(g, out, inputs, params, wanted, work)

    parts = Op.pullback


def as_result(out: object, inputs: Sequence[Number], name: str) -> Number:
    """What a user's forward function returned, as the graph may keep it."""
    result = as_operand(out, name)
    if isinstance(result, Node) and not any(isinstance(x, Node) for x in inputs):
        raise TypeError(f"{name}: its forward uses a node that is not one of its inputs")
    floats = [dtype_of(x) for x in inputs if dtype_of(x).kind == "f"]
    if floats and dtype_of(result).kind != "f":  # x > 0, say: only floats stay in the graph
        result = astype(result, floats[0])
    return result.copy() if type(result) is np.ndarray else result  # it may reuse a buffer


def as_numpy(inputs: Sequence[Number]) -> Sequence[Number]:
    """NumPy's floats give inf and NaN where Python's raise; but they would promote float32."""
    if any(type(x) is np.ndarray for x in inputs):
        return inputs
    return [np.float64(x) if type(x) is float else x for x in inputs]


def as_tensors(operands: Sequence[Number], out: Number) -> list[Number]:
    """For a higher derivative a rule is given nodes. Its `x == out` must still compare numbers."""
    return [astype(x, dtype_of(out)) if isinstance(x, Value) else x for x in operands]


def as_gradient(part: Number, of: Number) -> Number:
    """What a user's rule returned for the input `of`, as the backward pass may keep it."""
    if isinstance(of, Value) and isinstance(part, Tensor) and not part.shape:
        number = cast(data_of(part), dtype=float)
        record = Record(identity, (part,), (part,), (data_of(part),), {}, number)
        return Value.made_by(record if part.requires_grad else None, number)
    return part.copy() if type(part) is np.ndarray else part
