"""`diagnose`: the node that made a NaN or an infinity, or else the one that lost the digits."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..node import Node, topological_order
from ..operands import Number, quiet
from ..rewriting import advice
from ..view import Picture, draw
from ..view.graph import as_node
from ..view.origin import Origin, backward_origin, describe, forward_origin, made, operands_at
from .precision import Unavailable
from .progress import progress
from .replay import Loss, Replay, backward_pass
from .report import Report, apart


class Diagnosis(Report):
    """What `diagnose` found.

    node      the node at fault, or None
    checked   false if nothing was found, but lost digits could not be looked for
    kind      "forward" or "backward" for a NaN or an infinity, "digits" for lost digits, or None
    operands  the numbers that the node was made from, at the entry in question
    """

    _badges = ("FAULT", "OK")

    def __init__(self, root: Node, fault: Origin | None, well: str, checked: bool) -> None:
        self._root = root
        self.ok, self.checked = fault is None and checked, checked or fault is not None
        self.node = None if fault is None else fault.node
        self.kind = None if fault is None else fault.kind
        self.operands = () if fault is None else operands_at(fault.node, fault.place)
        sentence = well if fault is None else fault.sentence
        self.verdict = f"{sentence[0].upper()}{sentence[1:]} {advice([root], self.node)}".strip()

    def __str__(self) -> str:
        return self.verdict

    def draw(self, **options: Any) -> Picture:
        """The graph, with the node at fault marked. Options go to `ag.draw`."""
        return draw(self._root, **{"mark": self.node, **options})


def _digits(loss: Loss, exactly: bool) -> Origin:
    computed, true = apart(loss.computed, loss.exact)
    narrow = made(loss.node).dtype == np.float32
    step = describe(loss.node, loss.place, 9 if narrow else 17)
    text = {
        "value": f"the digits are lost in {step}: it gives {computed}",
        "rule": f"the gradient's digits are lost in the rule of {step}: it passes on {computed}",
        "sum": f"the gradients that meet at {step} cancel: they add up to {computed}",
    }[loss.where]
    if exactly:
        return Origin(
            "digits", loss.node, loss.place, f"{text} where exact arithmetic gives {true}."
        )
    truth = f"a wider float gives {true}" if loss.computed else "the truth is not 0"
    return Origin("digits", loss.node, loss.place, f"{text} where {truth}.")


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
    fault = forward_origin(order, node)
    well, checked = "no NaN or infinity reaches the result or a gradient", True
    if not node.requires_grad:
        well, checked = "this node is finite, but has no graph to search for lost digits", False
        if fault is not None:
            text = "this node is not finite, and has no graph to search: it is not tracked."
            fault = fault._replace(sentence=text)
    elif (fault := fault or backward_origin(order, backward_pass(node))) is None:
        try:
            replay = Replay(order, half)
            loss = replay.forward_loss() or replay.backward_loss()
            fault = None if loss is None else _digits(loss, replay.exactly)
            well += ", and they have kept their digits"
        except Unavailable as error:
            well, checked = f"{well}, but lost digits could not be looked for: {error}", False
    if fault is not None and half is not None:
        fault = fault._replace(sentence=fault.sentence.replace("s float32", f"s {half}"))
    return Diagnosis(node, fault, f"{well}.", checked)
