"""The graph as formulas, which can be compared and rearranged before anything is computed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..frontend.node import as_it_was
from ..node import Node, Record, data_of, is_tracked
from ..operands import PYTHON_NUMBERS, Number, Operand, Params, Shape, shape_of
from ..operands.snapshot import same_bits
from ..ops import arranging, elementwise as e, indexing, reductions, shapes
from ..ops.indexing import index
from ..tensor import Tensor
from ..value import Value

MOVES = frozenset({e.identity, arranging.copy, shapes.reshape_op, shapes.transpose_op})
MOVES |= {indexing.getitem, indexing.gather, indexing.pick}
_ARITHMETIC = MOVES | {e.add, e.subtract, e.negative, e.multiply, e.divide}
_ARITHMETIC |= {shapes.broadcast_op, shapes.stack_op, reductions.sum_op, reductions.mean_op}
_SCALINGS = (e.negative, e.multiply)
_NONE: frozenset[Any] = frozenset()
_SQUARE = frozenset({"square"})
serials = itertools.count()


class Keys(dict[Any, int]):
    """A number for each different formula. `computed` holds the results of those that are new."""

    def __init__(self) -> None:
        self.computed: dict[Any, Number] = {}


class Expr:
    """`op(*args, **params)`; with no op, a number or an array that is taken as it is.

    key      equal for equal formulas, though they be written out twice
    near     the functions that lie behind it, through arithmetic alone: a quick test for a match
    offset   whether it is a sum with a constant term: another such test
    number   its value, if it is a Python number that is the same on every call
    node     what the recorded graph has in this place
    value    its result, once that is known
    found    the replacement that made it
    """

    __slots__ = (
        "args", "found", "items", "key", "keys", "lists", "near", "node", "number", "offset", "op",
        "opened", "params", "record", "serial", "shape", "tracked", "value",
    )  # fmt: skip

    def __init__(
        self, op: Any, args: Sequence[Expr], params: Params, shape: Shape, keys: Keys | None = None
    ) -> None:
        self.op, self.args, self.params, self.shape = op, args, params, shape
        self.serial = next(serials)
        self.node: Number = None
        self.value: Number = None
        self.record: Record | None = None
        self.number: float | None = None
        self.found: Any = None
        self.items: dict[Any, int] | None = None  # these three serve lists: see rows.py
        self.lists: dict[Expr, dict[str, Expr] | None] | None = None
        self.opened = self.offset = False
        self.keys, self.tracked, self.near = keys, False, _NONE
        self.key: Any = self.serial
        if op is None:
            return
        for arg in args:
            self.keys = arg.keys if self.keys is None else self.keys
            self.tracked = self.tracked or arg.tracked
            self.near = self.near if arg.near <= self.near else self.near | arg.near
        if op is e.add or op is e.subtract:
            a, b = args
            self.offset = bool(a.number or b.number or a.offset or b.offset)
        elif op is e.negative or op is e.multiply or (op is e.divide and args[0].number is None):
            inner = [arg for arg in args if arg.number is None]
            self.offset = len(inner) == 1 and inner[0].offset
        if op is e.power and args[1].number in (-2, -1, 2):
            self.near = self.near | _SQUARE if args[1].number == 2 else self.near
        elif op is e.power and args[0].number == math.e:
            self.near = frozenset({e.exp})
        elif op is e.multiply and _share_a_factor(*args):
            self.near |= _SQUARE
        elif op not in _ARITHMETIC:
            self.near = frozenset({op})
        of = [arg.key for arg in args]
        options = repr(params) if params else ""
        signature = op, frozenset(of) if op is e.add or op is e.multiply else tuple(of), options
        if getattr(op, "kind", "") == "custom" or "array(" in options:
            signature = op, (self.serial,), ""  # a user's op may draw random numbers
        self.key = (
            signature if self.keys is None else self.keys.setdefault(signature, len(self.keys))
        )


def _share_a_factor(a: Expr, b: Expr) -> bool:
    """As in m * m, or -m * m."""
    left = {a.key, a.args[0].key, a.args[-1].key} if a.op in _SCALINGS else {a.key}
    return b.key in left or (b.op in _SCALINGS and any(x.key in left for x in b.args))


def literal(number: float) -> Expr:
    x = Expr(None, (), {}, ())
    x.number = x.value = number
    x.key = (number,)
    return x


def given(value: Number, keys: Keys) -> Expr:
    """A leaf, which equals no other."""
    x = Expr(None, (), {}, shape_of(value), keys)
    x.value, x.key = value, keys.setdefault(x.serial, len(keys))
    return x


def entrywise(op: Any, *args: Expr) -> Expr:
    shape = args[0].shape
    if any(arg.shape != shape for arg in args):
        shape = np.broadcast_shapes(*[arg.shape for arg in args])
    return Expr(op, args, {}, shape)


def reshaped(x: Expr, shape: Shape) -> Expr:
    return x if x.shape == shape else Expr(shapes.reshape_op, (x,), {"shape": shape}, shape)


def broadcast(x: Expr, shape: Shape) -> Expr:
    return x if x.shape == shape else Expr(shapes.broadcast_op, (x,), {"shape": shape}, shape)


def identity_of(x: Number) -> Any:
    """Under `jit`, each reading of a number is a new stand-in for the same instruction."""
    return getattr(x, "instruction", x) if isinstance(x, Operand) else x


def as_literal(operand: Number, value: Number) -> Any:
    """The Python number that an op was given, or None. An argument under `jit` may change."""
    if isinstance(operand, Node):
        return None
    for x in (value, operand):
        if type(x) in PYTHON_NUMBERS:
            return x
    is_constant = getattr(identity_of(value), "kind", None) == "constant"
    return float(value) if is_constant and value.weak else None


def same_numbers(a: Number, b: Number) -> bool:
    """Whether two readings of one operand agree: it may have been assigned to in between."""
    if a is b:
        return True
    if isinstance(a, Operand) or isinstance(b, Operand):
        return identity_of(a) is identity_of(b)
    a, b = np.asarray(a), np.asarray(b)
    return a.shape == b.shape and a.dtype == b.dtype and same_bits(a, b)


def behind(roots: Sequence[Expr], stop: Callable[[Expr], bool]) -> list[Expr]:
    """The expressions from `roots` up to those that `stop` names, each after its arguments."""
    found = list(dict.fromkeys(x for x in roots if not stop(x)))
    seen = set(found)
    for x in found:
        for arg in x.args:
            if arg not in seen and not stop(arg):
                seen.add(arg)
                found.append(arg)
    return sorted(found, key=lambda x: x.serial)


def is_unchanged(x: Expr) -> bool:
    """Whether the recorded graph already holds this."""
    return x.op is None or (x.node is not None and x.value is x.node)


def evaluate(root: Expr) -> Number:
    """Run the ops that are new, and those that come after one. The rest is used as it stands."""
    for x in behind([root], lambda x: x.value is not None):
        operands = [_operand(arg) for arg in x.args]
        if x.record is not None:  # a recorded step, on operands that have been repaired
            operands = list(map(fitted, operands, x.record.operands))
            x.value = fitted(x.op(*operands, **x.params), x.node)
            continue
        computed = {} if x.keys is None else x.keys.computed
        if x.key not in computed:
            computed[x.key] = x.op(*operands, **x.params)
        x.value = computed[x.key]
    return _operand(root)


def _operand(x: Expr) -> Number:
    """A recorded node that has been given other data since is used as it was."""
    if not isinstance(x.node, Node) or not is_unchanged(x):
        return x.value
    then = x.value if x.record is None else x.record.out
    if x.tracked == is_tracked(x.node) and same_numbers(data_of(x.node), then):
        return x.node
    return as_it_was(x.node, then) if x.tracked else then


def fitted(new: Number, old: Number) -> Number:
    """`new` as the kind of node that it replaces: a Value, or a Tensor of that dtype."""
    if new is old or not isinstance(old, Node):
        return new
    if isinstance(old, Value) and not isinstance(new, Value):
        new = index(new, ()) if is_tracked(new) and new.op is None else new
        new = Value.made_by(new.record if is_tracked(new) else None, _float(new))
    elif isinstance(old, Tensor):
        if not isinstance(new, Tensor) or new.dtype != old.dtype:
            new = e.astype(new, old.dtype)
        new = new if isinstance(new, Node) else Tensor(new, requires_grad=False)
    if new.birth > old.birth and new.label is None:
        new.label = old.label
    return new


def _float(x: Number) -> Number:
    return e.cast(data_of(x), dtype=float)
