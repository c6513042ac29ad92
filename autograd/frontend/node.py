"""What a `Value` and a `Tensor` can both do as Python objects."""

import copy
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any, Self

import numpy as np

from ..mode import is_grad_enabled, mode, switched
from ..node import Node, Record, data_of, is_tracked
from ..op import Op
from ..operands import Number, peek
from ..operands.snapshot import read_only
from ..operands.tree import leaves, tree_map
from ..ops import elementwise as e
from ..ops.matmul import matmul
from . import numpy_functions


def is_variable(node: Node) -> bool:
    """Whether this is a leaf that someone made, as against the result of an op.

    Under `no_grad` results have no record. Yet `h += x` must not change them, or a model would
    compute one thing in training and another in evaluation.
    """
    return node.op is None and not getattr(node, "_computed", False)


def _update(op: Op) -> Callable[[Any, Number], Any]:
    """`leaf -= step` under `no_grad`. Anywhere else, Python goes on to `node = node - step`."""

    def method(self: Any, other: Number) -> Any:
        recording = mode.recording and not mode.rewriter  # `fuse` records even under `no_grad`
        if not switched or recording or not mode.updating or not is_variable(self):
            return NotImplemented
        self.data = op(self, other)
        return self

    return method


class NodeMethods(Node):
    # Few nodes need `_computed` or `_group`, so a Value does without them until it does.
    __slots__ = ("_computed", "_data", "_grad", "_group")
    _data: Number
    _computed: bool

    @property
    def inputs(self) -> tuple[Node, ...]:
        """The nodes that this one was made from, in order. Plain constants are left out."""
        record = self.record
        return () if record is None else tuple(x for x in record.operands if isinstance(x, Node))

    def item(self) -> Any:
        """The one number in this node, as a Python number."""
        data = self._kept()
        return data if type(data) is float else data.item()

    def detach(self) -> Self:
        """A leaf with the same data, that no gradient passes through."""
        leaf: Self = self.made_by(None, data_of(self))  # type: ignore[assignment]
        leaf._computed = False
        return leaf

    __iadd__, __isub__, __imul__ = _update(e.add), _update(e.subtract), _update(e.multiply)
    __itruediv__, __ipow__, __imatmul__ = _update(e.divide), _update(e.power), _update(matmul)

    def _no_rule(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Number:
        """Where no gradient is at stake, any NumPy function can have the plain numbers."""
        constant = function in numpy_functions.CONSTANT or (function is np.where and len(args) == 1)
        given = leaves((args, kwargs))
        at_stake = not constant and is_grad_enabled() and any(map(is_tracked, given))
        # `np.add.at` writes even to a read-only array; and a node in a deque would come back here.
        if at_stake or function.__name__ == "at" or not any(x is self for x in given):
            raise numpy_functions.refusal(function, args, kwargs)
        args, kwargs = tree_map(_plain, (args, kwargs))
        return function(*args, **kwargs)

    def _peek(self) -> Number:
        return peek(data_of(self))

    def __bool__(self) -> bool:
        return bool(data_of(self))

    def __float__(self) -> float:
        way = (
            "write ag.exp(x) and the like, and build an array with ag.stack([x, y]) or "
            "a = ag.at(a)[i].set(x)"
        )
        refuse_to_leave_graph(self, "float(), a math function, or storing it in an array", way)
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    @property
    def _mask(self) -> Any:
        # np.ma has no dispatch: it takes any object's `_data`, and then asks for this.
        refuse_to_leave_graph(
            self, "np.ma, or a masked array left of an operator (use its .filled()),"
        )
        return np.False_


def _plain(x: Any) -> Any:
    return read_only(data_of(x)) if isinstance(x, Node) else x


def refuse_to_leave_graph(x: Number, how: str, way: str = "use the ag.* functions") -> None:
    """Raise if x is tracked: turning it into plain numbers would lose its gradient."""
    if is_tracked(x) and is_grad_enabled():
        raise TypeError(
            f"{how} would cut this {type(x).__name__} off from the graph. To keep the gradient, "
            f"{way}. For the plain numbers, use .item() or .data"
        )


def impersonate(leaf: Any, node: Any) -> None:
    """Give a leaf that holds `node`'s numbers its gradient, its label and its way with `-=` too."""
    leaf._grad, leaf.label, leaf._computed = node._grad, node.label, not is_variable(node)
    if hasattr(node, "_part_of"):  # and with `t[i] = v`
        leaf._whole = getattr(node, "_whole", lambda: None)


def as_it_was(node: Any, value: Number) -> Number:
    """The node itself or, if its data has been replaced since, a view of it with the old data."""
    if node._data is value:
        return node
    return node.made_by(Record(e.identity, (node,), (node,), (value,), {}, value), value)


def pickled(node: Any, base: type, *arguments: Any) -> tuple[Any, ...]:
    """How to pickle or copy a node, as the leaf `base(*arguments)` with its gradient."""
    if getattr(node._data, "has_ended", False):  # kept from under `vmap`: it has no numbers
        return NoneType, ()
    state = getattr(node, "__dict__", None), {"_grad": copy.copy(node.grad)}
    return unpickled, (type(node), base, *arguments), state


def unpickled(kind: type, base: Any, *arguments: Any) -> Any:
    """A subclass's own constructor may take anything, so it is not called. Pickles name this."""
    node: Any = object.__new__(kind)
    base.__init__(node, *arguments)
    return node
