"""The numbers that go into a node's record. Under a tracer they are its stand-ins."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ..mode import mode, switched
from .kinds import Number, Operand, Params, shape_of
from .snapshot import snapshot


def keep(x: Number) -> Number:
    """The numbers of an operand, in a form that will not change while a record keeps them."""
    if isinstance(x, Operand):
        return x._kept()
    if type(x) is ndarray:
        x = snapshot(x) if not switched or mode.recording else x
    elif isinstance(x, np.generic):
        x = x.item()  # so that np.sqrt(2) leaves a float32 tensor float32
    return mode.tracer.constant(x) if switched and mode.tracer else x


def compute(op: Any, values: Sequence[Number], params: Params) -> tuple[Number, Any]:
    """The result of an op on kept numbers, and the work that its rules can reuse."""
    try:
        if (switched and mode.tracer) or (op.scalar and type(values[0]) is not ndarray):
            return op(*values, **params), None  # stand-ins and floats each have their own way
        if op.work is None:
            return op.forward(*values, **params), None
        work = op.work(*values, **params)
        return op.forward(*values, work=work, **params), work
    except np.linalg.LinAlgError:  # which says enough, and which callers catch by its type
        raise
    except TypeError as error:  # which would blame the op's forward function, often a lambda
        for option in params:
            if f"unexpected keyword argument '{option}'" in str(error):
                raise TypeError(f"{op.name}: takes no option {option}=") from None
        raise
    except (ValueError, IndexError) as error:
        shapes = " and ".join(str(shape_of(x)) for x in values[:8])
        kind = IndexError if isinstance(error, IndexError) else ValueError
        raise kind(f"{op.name} on shapes {shapes}: {str(error).strip()}") from error
