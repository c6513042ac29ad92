"""The reverse sweep for a graph of `Value`s alone.

It gives what `backprop.backward` gives, from the same rules, but keeps its counts and sums on the
nodes themselves: no dict, no shapes, no sorting. A node is ready once all its consumers are done.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .backprop import contributions
from .node import Node, Record
from .operand import quiet
from .ops.elementwise import unchanged
from .ops.matmul import weighted_sum_op

if TYPE_CHECKING:
    from .value import Value


def scalar_backward(root: Value) -> bool:
    """Backpropagate from `root`; or change nothing and return False, if it needs the full sweep."""
    if root._how is None:
        return False
    inner: list[Any] = [root]
    try:
        if _count_consumers(inner):
            if root._grad:
                _propagate_again(inner)
            else:
                _propagate(root)
            return True
    except BaseException:
        _forget_counts(inner)
        raise
    _forget_counts(inner)
    return False


def _count_consumers(inner: list[Any]) -> bool:
    """Extend `inner` to all the inner nodes behind it. False if some op is not a scalar one."""
    a: Any
    scalar_type: Any = Node._scalar_type
    for node in inner:
        how = node._how
        if type(how) is Record:
            if how.op.kind == "custom":  # it may raise halfway, when some leaves have changed
                return False
            for a in how.sources:
                if a is not None:
                    if not isinstance(a, scalar_type):
                        return False
                    if a._how is not None:
                        if not a._waiting:
                            inner.append(a)
                            a._grad = 0.0
                        a._waiting += 1
            continue
        # The same, spelt out for the two slots: a loop over them would double the time.
        a = node._a
        if a is not None and a._how is not None:
            if a._waiting:
                a._waiting += 1
            else:
                a._waiting = 1
                a._grad = 0.0
                inner.append(a)
        b = node._b
        if b is not None and b._how is not None:
            if b._waiting:
                b._waiting += 1
            else:
                b._waiting = 1
                b._grad = 0.0
                inner.append(b)
    return True


def _propagate(root: Any) -> None:
    root._grad = 1.0
    ready = [root]
    for node in ready:
        op, g = node._how, node._grad
        if type(op) is Record:
            _propagate_record(node, op, ready)
            continue
        # A zero gradient adds nothing, even where the local derivative is infinite or NaN.
        a = node._a
        if a is not None:
            if g:
                rule = op.rules[0]
                try:
                    if rule is unchanged:
                        a._grad += g
                    elif node._y is None:
                        a._grad += rule(g, node._data, node._x)
                    else:
                        a._grad += rule(g, node._data, node._x, node._y)
                except ArithmeticError:
                    a._grad += _general(node)[0]
            if a._waiting:
                a._waiting -= 1
                if not a._waiting:
                    ready.append(a)
        b = node._b
        if b is not None:
            if g:
                rule = op.rules[1]
                try:
                    b._grad += g if rule is unchanged else rule(g, node._data, node._x, node._y)
                except ArithmeticError:
                    b._grad += _general(node)[1]
            if b._waiting:
                b._waiting -= 1
                if not b._waiting:
                    ready.append(b)


def _propagate_again(inner: list[Any]) -> None:
    """Add a pass to the leaves in one sum each, so that a second pass gives exactly twice."""
    a: Any
    earlier = {}
    for node in inner:
        for a in node._how.sources if type(node._how) is Record else (node._a, node._b):
            if a is not None and a._how is None and a not in earlier:
                earlier[a], a._grad = a._grad, 0.0
    try:
        _propagate(inner[0])
    finally:
        for leaf, grad in earlier.items():
            leaf._grad += grad


def _propagate_record(node: Any, record: Record, ready: list[Any]) -> None:
    sources: Any = record.sources
    if node._grad:
        if record.op is weighted_sum_op:  # floats in, floats out: nothing to fit
            parts = record.op.pullback(node._grad, record.out, record.values, {}, sources)
        else:
            parts = _general(node)
        for a, part in zip(sources, parts, strict=True):
            if a is not None and part is not None:
                a._grad += part
    for a in sources:
        if a is not None and a._waiting:
            a._waiting -= 1
            if not a._waiting:
                ready.append(a)


@quiet
def _general(node: Any) -> list[Any]:
    record = node._record
    return contributions(node, record, node._grad, record.sources)


def _forget_counts(inner: list[Any]) -> None:
    for node in inner:
        node._waiting = 0
