"""Where a NaN or an infinity begins. `diagnose` reports it, and pictures mark it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..node import Node, Record
from ..operands import Array, peek
from ..ops import elementwise as e
from ..ops.arranging import positions
from .backward_pass import BackwardPass
from .numerals import entry

_NAMES = {
    e.add: "the addition",
    e.subtract: "the subtraction",
    e.multiply: "the product",
    e.times: "the product",
    e.divide: "the division",
    e.power: "the power",
}


class Origin(NamedTuple):
    """The node at which something first goes wrong."""

    kind: str
    node: Node
    place: int  # the flat position of the entry in question
    sentence: str


def made(node: Node) -> Array:
    """A node's data as it was when the node was made."""
    return peek(node if node.record is None else node.record.out)


def operands_at(node: Node, place: int) -> tuple[Any, ...]:
    if (record := node.record) is None:
        return ()
    values = [peek(x) for x in record.values]
    if record.op.elementwise:
        shape = peek(record.out).shape
        return tuple(np.broadcast_to(x, shape).flat[place].item() for x in values)
    return tuple(x.item() if x.ndim == 0 else x for x in values)


def _brief(x: Any, digits: int) -> str:
    if not isinstance(x, np.ndarray):
        return f"{x + 0.0:.{digits}g}"
    if not x.size or np.isnan(x).all():
        return f"a {x.shape} array"
    return f"a {x.shape} array from {np.nanmin(x) + 0.0:.4g} to {np.nanmax(x) + 0.0:.4g}"


def describe(node: Node, place: int, digits: int = 7) -> str:
    """`the subtraction 1 - 0.999`, with the node's label and the entry if it has them."""
    op, shape = node.op, made(node).shape
    where = f" at entry {entry('', shape, place)}" if shape else ""
    label = f" (node `{node.label}`)" if node.label else ""
    if op is None:
        return f"the leaf{f' `{node.label}`' if node.label else ''}{where}"
    parts = [_brief(x, digits) for x in operands_at(node, place)]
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


def forward_origin(order: Sequence[Node], start: Node) -> Origin | None:
    """Follow NaNs and infinities back from `start`. One that `where` dropped is not to blame."""
    if np.isfinite(made(start)).all():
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


def _handed_in(chain: Sequence[Node], test: Any) -> Origin | None:
    for node in chain:
        if (record := node.record) is None:
            if len(chain) == 1 and (mask := test(made(node))).any():
                return _leaf_fault(node, made(node), mask)
            continue
        for source, value in zip(record.sources, record.values, strict=True):
            if (mask := test(x := peek(value))).any():
                if source is None:
                    place, at = _first(~np.isfinite(made(node))), _first(mask)
                    where = f" at entry {entry('', x.shape, at)}" if x.shape else ""
                    text = f"a constant operand of `{record.op.name}` holds {x.flat[at]}{where}."
                    return Origin("forward", node, place, f"{text} Look at the data passed in.")
                if source.record is None and source in set(chain):
                    return _leaf_fault(source, x, mask)
    return None


def _leaf_fault(node: Node, data: Array, mask: Array) -> Origin:
    place = _first(mask)
    text = f"{describe(node, place)} holds {data.flat[place]}: it was there before any op ran."
    return Origin("forward", node, place, text)


def _maker(chain: Sequence[Node]) -> Origin | None:
    for node in chain:
        if (record := node.record) is not None and (mask := _made_here(record)).any():
            place, out = _first(mask), peek(record.out)
            overflow = np.isinf(out.flat[place]) and all(map(np.all, operands_at(node, place)))
            verb = f"overflows {out.dtype} to" if overflow and record.op is not e.log1p else "gives"
            text = f"{describe(node, place)} {verb} {out.flat[place]}"
            text += ", the first value on the way to the result that is not finite."
            return Origin("forward", node, place, text + _cancelled(record, place))
    return None


def _cancelled(record: Record, place: int) -> str:
    """Where the 0 that a log or a division met came from: not 0 + 0, but the step that made one."""
    source = record.sources[-1]
    if record.op not in (e.log, e.divide) or source is None or source.op is None:
        return ""
    shape = made(source).shape
    at = np.broadcast_to(positions(made(source)), peek(record.out).shape)
    seed = np.zeros(shape)
    seed.flat[at.flat[place]] = 1
    if made(source).flat[at.flat[place]] != 0:
        return ""
    makers = []
    for node, g in BackwardPass(source, seed).gradients.items():
        if node.record is not None and node.record.op.elementwise:
            from_nonzero = np.logical_and.reduce(
                [peek(x) != 0 for x in np.broadcast_arrays(*node.record.values)]
            )
            if (mask := from_nonzero & (made(node) == 0) & (peek(g) != 0)).any():
                makers.append((node, _first(mask)))
    # 1 - t is 0 because t is 1, and not through rounding.
    makers.sort(key=lambda maker: _is_of_leaves(maker[0]))
    return f" Its 0 came from {describe(*(makers[0] if makers else (source, at.flat[place])))}."


def _is_of_leaves(node: Node) -> bool:
    return node.record is None or all(x is None or x.op is None for x in node.record.sources)


def backward_origin(order: Sequence[Node], passed: BackwardPass) -> Origin | None:
    """The first rule to make a NaN or an infinity that reaches a leaf."""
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
            where = describe(node, place)
            text = f"in the backward pass, the gradients that meet at {where} overflow."
            return Origin("backward", node, place, text)
    return None


def _rule_fault(order: Sequence[Node], node: Node, record: Record, part: Array) -> Origin:
    for start in (node, *(source for source in record.sources if source is not None)):
        if (fault := forward_origin(order, start)) is not None and fault.node.op is not None:
            text = f"the result is finite, but its gradient is not: {fault.sentence}"
            return fault._replace(sentence=text)
    at = _first(~np.isfinite(part))
    place = at if record.op.elementwise and part.shape == made(node).shape else 0
    text = f"the result is finite, but in the backward pass the rule of {describe(node, place)}"
    return Origin("backward", node, place, f"{text} gives {part.flat[at]}.")
