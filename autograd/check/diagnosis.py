"""`diagnose`: the node that made a NaN or an infinity, or else the one that lost the digits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..node import Node, Record, topological_order
from ..operands import Array, Number, peek, quiet
from ..ops import elementwise as e
from ..view import Picture, draw
from ..view.graph import as_node
from .patterns import advice
from .precision import Unavailable
from .progress import progress
from .replay import Loss, Replay, backward_pass
from .report import Report, apart, entry, number

_NAMES = {
    e.add: "the addition",
    e.subtract: "the subtraction",
    e.multiply: "the product",
    e.times: "the product",
    e.divide: "the division",
    e.power: "the power",
}


class _Fault(NamedTuple):
    kind: str
    node: Node
    place: int  # the flat position of the entry in question
    sentence: str


class Diagnosis(Report):
    """What `diagnose` found.

    node      the node at fault, or None
    checked   false if nothing was found, but lost digits could not be looked for
    kind      "forward" or "backward" for a NaN or an infinity, "digits" for lost digits, or None
    operands  the numbers that the node was made from, at the entry in question
    """

    _badges = ("FAULT", "OK")

    def __init__(
        self, root: Node, order: Sequence[Node], fault: _Fault | None, well: str, checked: bool
    ) -> None:
        self._root = root
        self.ok, self.checked = fault is None and checked, checked or fault is not None
        self.node = None if fault is None else fault.node
        self.kind = None if fault is None else fault.kind
        self.operands = () if fault is None else _operands(fault.node, fault.place)
        sentence = well if fault is None else fault.sentence
        self.verdict = f"{sentence[0].upper()}{sentence[1:]} {advice(order, self.node)}".strip()

    def __str__(self) -> str:
        return self.verdict

    def draw(self, **options: Any) -> Picture:
        """The graph, with the node at fault marked. Options go to `ag.draw`."""
        return draw(self._root, **{"mark": self.node, **options})


def _made(node: Node) -> Array:
    """A node's data as it was when the node was made."""
    return peek(node if node.record is None else node.record.out)


def _operands(node: Node, place: int) -> tuple[Any, ...]:
    if (record := node.record) is None:
        return ()
    values = [peek(x) for x in record.values]
    if record.op.elementwise:
        shape = peek(record.out).shape
        return tuple(np.broadcast_to(x, shape).flat[place].item() for x in values)
    return tuple(x.item() if x.ndim == 0 else x for x in values)


def _brief(x: Any, digits: int) -> str:
    if not isinstance(x, np.ndarray):
        return number(x, digits)
    if not x.size or np.isnan(x).all():
        return f"a {x.shape} array"
    return f"a {x.shape} array from {number(np.nanmin(x), 4)} to {number(np.nanmax(x), 4)}"


def _step(node: Node, place: int, digits: int = 7) -> str:
    """`the subtraction 1 - 0.999`, with the node's label and the entry if it has them."""
    op, shape = node.op, _made(node).shape
    where = f" at entry {entry('', shape, place)}" if shape else ""
    label = f" (node `{node.label}`)" if node.label else ""
    if op is None:
        return f"the leaf{f' `{node.label}`' if node.label else ''}{where}"
    parts = [_brief(x, digits) for x in _operands(node, place)]
    if op in _NAMES:
        return f"{_NAMES[op]} `{f' {op.symbol} '.join(parts)}`{label}{where}"
    shown = ", ".join(parts[:4] + ["..."] * (len(parts) > 4))
    call = f"`{op.name}({shown})`" if op.elementwise else f"`{op.name}` of {shown}"
    return f"{call}{label}{where}"


def _first(mask: Array) -> int:
    return int(np.argmax(mask))


def _made_here(record: Record) -> Array:
    """Which entries are NaN with no NaN behind them, or infinite with only finite ones."""
    out = peek(record.out)
    values = [peek(x) for x in record.values]
    gather: Any = (lambda mask: mask) if record.op.elementwise else np.any
    had_nan = sum(gather(np.isnan(x)) for x in values) > 0
    had_any = sum(gather(~np.isfinite(x)) for x in values) > 0
    return (np.isnan(out) & ~had_nan) | (np.isinf(out) & ~had_any)


def _origin(order: Sequence[Node], start: Node) -> _Fault | None:
    """Follow NaNs and infinities back from `start`. One that `where` dropped is not to blame."""
    if np.isfinite(_made(start)).all():
        return None
    spoilt, chain = {start}, []
    for node in reversed(order):
        if node in spoilt:
            chain.append(node)
            if (record := node.record) is not None:
                bad = ~np.isfinite(peek(record.out))
                for source, x in zip(record.sources, record.values, strict=True):
                    passed = ~np.isfinite(peek(x)) & (bad if record.op.elementwise else True)
                    if source is not None and passed.any():
                        spoilt.add(source)
    chain.reverse()

    # A NaN that was handed in is the cause. An infinity may be a mask, so it comes last.
    return _handed_in(chain, np.isnan) or _maker(chain) or _handed_in(chain, np.isinf)


def _handed_in(chain: Sequence[Node], test: Any) -> _Fault | None:
    for node in chain:
        if (record := node.record) is None:
            if len(chain) == 1 and (mask := test(_made(node))).any():
                return _leaf_fault(node, _made(node), mask)
            continue
        for source, value in zip(record.sources, record.values, strict=True):
            if (mask := test(x := peek(value))).any():
                if source is None:
                    place, at = _first(~np.isfinite(_made(node))), _first(mask)
                    where = f" at entry {entry('', x.shape, at)}" if x.shape else ""
                    text = f"a constant operand of `{record.op.name}` holds {x.flat[at]}{where}."
                    return _Fault("forward", node, place, f"{text} Look at the data passed in.")
                if source.record is None and source in set(chain):
                    return _leaf_fault(source, x, mask)
    return None


def _leaf_fault(node: Node, data: Array, mask: Array) -> _Fault:
    place = _first(mask)
    text = f"{_step(node, place)} holds {data.flat[place]}: it was there before any op ran."
    return _Fault("forward", node, place, text)


def _maker(chain: Sequence[Node]) -> _Fault | None:
    for node in chain:
        if (record := node.record) is not None and (mask := _made_here(record)).any():
            place, out = _first(mask), peek(record.out)
            overflow = np.isinf(out.flat[place]) and all(np.all(x) for x in _operands(node, place))
            verb = f"overflows {out.dtype} to" if overflow and record.op is not e.log1p else "gives"
            text = f"{_step(node, place)} {verb} {out.flat[place]}"
            text += ", the first value on the way to the result that is not finite."
            return _Fault("forward", node, place, text + _cancelled(record, place))
    return None


def _cancelled(record: Record, place: int) -> str:
    """Where the 0 that a log or a division met came from: not 0 + 0, but the step that made one."""
    source = record.sources[-1]
    if record.op not in (e.log, e.divide) or source is None or source.op is None:
        return ""
    shape = _made(source).shape
    at = np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), peek(record.out).shape)
    seed = np.zeros(shape)
    seed.flat[at.flat[place]] = 1
    if _made(source).flat[at.flat[place]] != 0:
        return ""
    makers = []
    for node, g in backward_pass(source, seed).gradients.items():
        if node.record is not None and node.record.op.elementwise:
            made = np.logical_and.reduce(
                [peek(x) != 0 for x in np.broadcast_arrays(*node.record.values)]
            )
            if (mask := made & (_made(node) == 0) & (peek(g) != 0)).any():
                makers.append((node, _first(mask)))
    # 1 - t is 0 because t is 1, and not through rounding.
    makers.sort(key=lambda maker: _is_of_leaves(maker[0]))
    return f" Its 0 came from {_step(*(makers[0] if makers else (source, at.flat[place])))}."


def _is_of_leaves(node: Node) -> bool:
    return node.record is None or all(x is None or x.op is None for x in node.record.sources)


def _backward(order: Sequence[Node], root: Node) -> _Fault | None:
    """The first rule to make a NaN or an infinity that reaches a leaf."""
    passed = backward_pass(root)
    gradients = passed.gradients
    spoilt = {n for n in order if n in gradients and not np.isfinite(peek(gradients[n])).all()}
    harmful: set[Node] = set()
    for node in order:
        record = node.record
        if node in spoilt and (record is None or not harmful.isdisjoint(record.sources)):
            harmful.add(node)
    for node in reversed(order):
        record = node.record
        if record is not None and node in gradients and not harmful.isdisjoint(record.sources):
            parts = passed.parts(node)
            for source, part in zip(record.sources, parts, strict=True):
                if source in harmful and part is not None and not np.isfinite(part).all():
                    return _rule_fault(order, node, record, peek(part))
    for node in reversed(order):
        if node in harmful:
            place = _first(~np.isfinite(peek(gradients[node])))
            text = (
                f"in the backward pass, the gradients that meet at {_step(node, place)} overflow."
            )
            return _Fault("backward", node, place, text)
    return None


def _rule_fault(order: Sequence[Node], node: Node, record: Record, part: Array) -> _Fault:
    for start in (node, *(source for source in record.sources if source is not None)):
        if (fault := _origin(order, start)) is not None and fault.node.op is not None:
            text = f"the result is finite, but its gradient is not: {fault.sentence}"
            return fault._replace(sentence=text)
    at = _first(~np.isfinite(part))
    place = at if record.op.elementwise and part.shape == _made(node).shape else 0
    text = f"the result is finite, but in the backward pass the rule of {_step(node, place)}"
    return _Fault("backward", node, place, f"{text} gives {part.flat[at]}.")


def _digits(loss: Loss, exactly: bool) -> _Fault:
    computed, true = apart(loss.computed, loss.exact)
    narrow = _made(loss.node).dtype == np.float32
    step = _step(loss.node, loss.place, 9 if narrow else 17)
    text = {
        "value": f"the digits are lost in {step}: it gives {computed}",
        "rule": f"the gradient's digits are lost in the rule of {step}: it passes on {computed}",
        "sum": f"the gradients that meet at {step} cancel: they add up to {computed}",
    }[loss.where]
    if exactly:
        return _Fault(
            "digits", loss.node, loss.place, f"{text} where exact arithmetic gives {true}."
        )
    truth = f"a wider float gives {true}" if loss.computed else "the truth is not 0"
    return _Fault("digits", loss.node, loss.place, f"{text} where {truth}.")


@progress("diagnose")
def diagnose(node: Number) -> Diagnosis:
    """Find what went wrong in the graph behind `node`.

    That is the first node that made a NaN or an infinity, forward or backward; or else the node
    at which the result lost half its digits. It runs a backward pass of its own, and leaves every
    `.grad` as it is.
    """
    return diagnosis_of(as_node(node, "diagnose"))


@quiet
def diagnosis_of(node: Node, half: Any = None) -> Diagnosis:
    """With `half`, the graph's float32 arrays were rounded to that type."""
    order = topological_order([node])
    fault = _origin(order, node)
    well, checked = "no NaN or infinity reaches the result or a gradient", True
    if not node.requires_grad:
        well, checked = "this node is finite, but has no graph to search for lost digits", False
        if fault is not None:
            text = "this node is not finite, and has no graph to search: it is not tracked."
            fault = fault._replace(sentence=text)
    elif (fault := fault or _backward(order, node)) is None:
        try:
            replay = Replay(order, half)
            loss = replay.forward_loss() or replay.backward_loss()
            fault = None if loss is None else _digits(loss, replay.exactly)
            well += ", and they have kept their digits"
        except Unavailable as error:
            well, checked = f"{well}, but lost digits could not be looked for: {error}", False
    if fault is not None and half is not None:
        fault = fault._replace(sentence=fault.sentence.replace("s float32", f"s {half}"))
    return Diagnosis(node, order, fault, f"{well}.", checked)
