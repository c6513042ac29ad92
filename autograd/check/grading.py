"""`grade`: a backward pass that was derived by hand, marked step by step."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from ..functional.pull import pull
from ..node import Node, Record, data_of, topological_order
from ..operands import Array, Number, as_operand, dtype_of, peek, quiet, shape_of
from ..view import Explanation, Picture, draw
from ..view.explanation import one_step
from ..view.graph import as_node
from ..view.names import Names
from . import slips
from .accuracy import ROUNDING
from .altered import altered
from .precision import GUARD, Unavailable, precision
from .progress import progress
from .report import Report, Table, entry, listed
from .slips import RightPass, Slip
from .standins import on_stand_ins
from .wide import SHAKE, Shaken

Mark = Literal["right", "wrong", "inherited"]


class Grades(Report):
    """What `grade` found. It gives away no right answer, until `rule` is called.

    marks   for each node, in backward order: "right", "wrong", or "inherited" if the step is right
            but starts from a gradient that is wrong
    faults  the kind of slip, for each node that is "wrong"
    node    the first of those, or None; `fault` is its kind, and `looks` the same in words
    """

    @quiet
    def __init__(self, loss: Node, order: list[Node], given: dict[Node, Array]) -> None:
        self._loss, self._order, self._given = loss, order, given
        self._names = Names(order, [])
        # Each of the user's gradients can take the place of ours. Then what arrives at the next
        # node is what their own work leads to.
        usable = {n: g.reshape(shape_of(n)) for n, g in given.items() if g.size == peek(n).size}
        self._true, self._follows = self._pass({}), self._pass(usable)
        self._noise = self._rounding_noise(usable)
        self.marks: dict[Node, Mark] = {}
        self._slips: dict[Node, Slip] = {}
        spoilt: set[Node | None] = set()  # the nodes that a wrong gradient reaches
        for node in reversed(order):
            if node in given:
                self.marks[node] = self._mark(node, node in spoilt)
            if self.marks[node] != "right" if node in given else node in spoilt:
                spoilt.update(node.record.sources if node.record else ())
        for node in (node for node, mark in self.marks.items() if mark == "wrong"):
            self._slips[node] = self._slip(node, usable)

        self.faults = {node: slip.kind for node, slip in self._slips.items()}
        self.node = next(iter(self._slips), None)
        self.fault = next(iter(self.faults.values()), None)
        self.looks = "" if self.node is None else self._slips[self.node].words
        self.ok = self.node is None
        self._called = {node: self._names.of(node) for node in self.marks}
        self.verdict = self._sentence()

    def _pass(self, theirs: dict[Node, Array], number: Any = lambda g: g[()]) -> dict[Node, Number]:
        def read(node: Node) -> Record:
            record = node.record
            assert record is not None
            return altered(record, lambda g: number(theirs[node])) if node in theirs else record

        seed = number(np.ones(shape_of(self._loss)))
        return pull(self._order, [self._loss], [seed], self._order, read)

    def _rounding_noise(self, usable: dict[Node, Array]) -> dict[Node, float]:
        """How far each gradient moves for each part by which every step of the pass is off.

        A gradient that cancels to 0 is nothing but this noise, and so is the user's.
        """
        noise = dict.fromkeys(self._given, 0.0)
        with suppress(Unavailable), on_stand_ins(), precision(GUARD, jitter=0):
            for theirs in ({}, usable):
                passes = [self._pass(theirs, Shaken.variable) for _ in range(3)]
                for node in noise.keys() & passes[0].keys():
                    moved = np.nan_to_num(np.ptp([peek(found[node]) for found in passes], axis=0))
                    noise[node] += float(moved.max(initial=0)) / SHAKE
        # The user's formula may cancel where ours does not, as 1 - σ does, by a rounding of g.
        for user, g in self._true.items():
            for node in noise.keys() & (user.record.sources if user.record else ()):
                noise[node] += float(np.abs(np.nan_to_num(peek(g))).max(initial=0)) / 4
        return noise

    def _expected(self, node: Node, gradients: dict[Node, Number]) -> Array:
        return peek(gradients.get(node, np.zeros(shape_of(node)))).astype(float)

    def _rounding(self, node: Node, expected: Array) -> float:
        """How far from `expected` the user's gradient may be through rounding alone."""
        mine = self._given[node]
        narrow = mine.itemsize < 8 or any(dtype_of(n).itemsize < 8 for n in self._order)
        size = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        dtype = "float16" if mine.itemsize == 2 else "float32" if narrow else "float64"
        slack = max(ROUNDING[dtype], 1e-9) * size + 16 * np.finfo(dtype).eps * self._noise[node]
        # Numbers that were worked out on paper, to three digits or more.
        for decimals in range(2, 9):
            if np.array_equal(mine, mine.round(decimals)) and 10.0**-decimals <= size / 100:
                return max(slack, 10.0**-decimals)
        return float(slack)

    def _matches(self, node: Node, expected: Array, mine: Array | None = None) -> bool:
        mine = self._given[node] if mine is None else mine
        slack = self._rounding(node, expected)
        return mine.shape == expected.shape and np.allclose(
            mine, expected, 0, slack, equal_nan=True
        )

    def _mark(self, node: Node, after_a_slip: bool) -> Mark:
        if self._matches(node, self._expected(node, self._true)):
            return "right"
        if self._matches(node, self._expected(node, self._follows)):
            return "inherited" if after_a_slip else "right"  # or else roundings have added up
        return "wrong"

    def _slip(self, node: Node, usable: dict[Node, Array]) -> Slip:
        mine, right = self._given[node], self._expected(node, self._follows)
        if mine.shape != right.shape:
            if mine.ndim > 1 and self._matches(node, right, mine.swapaxes(-1, -2)):
                return slips.TRANSPOSED
            hint = " (a sum is missing?)" * (mine.size > right.size)
            return Slip("shape", f"it has shape {mine.shape}, but the node has {right.shape}{hint}")
        if (np.isfinite(right) & ~np.isfinite(mine)).any():
            return slips.NOT_FINITE
        if not mine.any():
            return slips.ZERO._replace(words="it is zero")
        gradients = {**self._follows, **{n: g[()] for n, g in usable.items()}}
        step = RightPass(
            self._order, gradients, [[node]], self._names.given, usable.keys() - {node}
        )
        rounding = self._rounding(node, right)
        in_graph = step.explain(mine - right, rounding)
        ratio = float(np.vdot(mine, right) / np.vdot(right, right))
        tolerance = 4 * rounding / abs(right).max()
        plain = slips.scaled(ratio, step.counts, tolerance, int(np.count_nonzero(right)) > 1)
        if plain and tolerance < 0.1 and self._matches(node, right, mine / ratio):
            return in_graph if in_graph and in_graph.kind in ("overwritten", "upstream") else plain
        guesses = (slip for slip, g in slips.rearranged(mine) if self._matches(node, right, g))
        return in_graph or next(guesses, slips.OTHER)

    def _sentence(self) -> str:
        if self.node is None:
            count = len(self.marks)
            return "The gradient is right." if count == 1 else f"All {count} gradients are right."
        text = f"The gradient for `{self._called[self.node]}` is the first that is wrong"
        if self.looks:
            text += f": {self.looks}."
        else:
            gaps = np.nan_to_num(
                abs(self._given[self.node] - self._expected(self.node, self._follows))
            )
            at = entry("", gaps.shape, int(np.argmax(gaps)))
            text += f", most of all at {at}." if at else "."
        if heirs := [
            f"`{self._called[n]}`" for n, mark in self.marks.items() if mark == "inherited"
        ]:
            text += f" Wrong only by inheritance: {listed(heirs)}."
        return text

    def _tables(self) -> Sequence[Table]:
        rows = [[self._called[n], mark, self.faults.get(n, "")] for n, mark in self.marks.items()]
        return [[["gradient for", "mark", "slip"], *rows]]

    def rule(self, node: Node | None = None) -> Explanation:
        """The right rule for the first wrong node, or for this one, written out."""
        node = self.node if node is None else as_node(node, "rule")
        if node is None:
            raise ValueError("rule: no gradient is wrong. Pass the node whose rule you want")
        return one_step(self._loss, node, stops=self._given.keys())

    def draw(self, **options: Any) -> Picture:
        """The graph, with each graded node in the colour of its mark. Options go to `ag.draw`."""
        return draw(self._loss, **{"show": "forward", "grades": self.marks, **options})


@progress("grade")
def grade(loss: Node, gradients: Mapping[Any, Any]) -> Grades:
    """Mark gradients that you derived yourself: `grade(loss, {z: dz, w: dw})`.

    Each is right, wrong, or wrong only because one that it follows from is. The report names the
    first wrong one in backward order, and the slip. No `.grad` is needed or changed.
    """
    loss = as_node(loss, "grade")
    if not loss.requires_grad or peek(loss).size != 1:
        raise ValueError(
            "grade: the loss must be one tracked number. For an output with an upstream gradient, "
            "pass (out * dout).sum()"
        )
    if not isinstance(gradients, Mapping) or not gradients:
        raise TypeError("grade: expected a dict from nodes to your gradients, such as {w: dw}")
    order = topological_order([loss])
    inside, given = set(order), {}
    for position, (node, g) in enumerate(gradients.items()):
        if not isinstance(node, Node) or node not in inside:
            raise ValueError(
                f"grade: key {position} is not a tracked node that the loss was computed from. "
                "Use the nodes themselves as keys, from the same forward pass as the loss"
            )
        array = np.array(data_of(as_operand(g, f"grade: gradient {position}")))
        given[node] = array if array.dtype.kind == "f" else array.astype(float)
    return Grades(loss, order, given)
