"""Runs a recorded graph again with more digits, to see where floats lost the digits."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, Literal, NamedTuple

import numpy as np

from ..node import Node, Record, data_of
from ..operands import Array, Number, peek, shape_of
from ..view.backward_pass import BackwardPass
from .accuracy import errors, half_the_digits, relative
from .precision import Unavailable, finfo, rounded, settle
from .problem import is_small, uneven, work_of
from .standins import Exact, custom, is_plain_float, on_stand_ins
from .wide import wider_than

MARGIN = 32  # times what rounding the inputs would do: no formula can promise much better


class Loss(NamedTuple):
    """An entry that floats got wrong: in a node's value, in its rule, or in its gradient's sum."""

    node: Node
    place: int
    computed: float
    exact: Any
    where: Literal["value", "rule", "sum"] = "value"


def backward_pass(root: Node, seed: Number = None) -> BackwardPass:
    """A pass in which every entry of `root` counts, unless `seed` says otherwise."""
    return BackwardPass(root, _seed(root) if seed is None else seed)


def _seed(root: Node) -> Array:
    return uneven([shape_of(root)], 1.0)[0]


class Replay:
    """A graph's true values and gradients: in exact arithmetic if it is small, or a wider float.

    At an optimum a gradient is what is left of a cancellation, however it is computed. So digits
    only count as lost if the truth itself would keep them when the inputs move by a rounding.
    """

    def __init__(self, order: Sequence[Node], half: Any) -> None:
        self.order, self.root = order, order[-1]
        self.made = {node: peek(r.out) for node in order if (r := node.record) is not None}
        types = [self.made.get(self.root, np.empty(0)).dtype]
        self.dtype = np.dtype(
            half or min([*types, *(x.dtype for x in self.made.values())], key=lambda t: t.itemsize)
        )
        self.enough = half_the_digits(self.dtype)
        self.exactly = is_small(work_of(order))
        self.kind = Exact if self.exactly else wider_than(self.dtype)

    def _twins(self, jitter: int | None) -> dict[Node, Node]:
        """A twin of each node that holds a stand-in, made from the numbers that were recorded."""
        kind, eps = self.kind, float(finfo(self.dtype).eps)

        def number(x: Number, is_input: bool) -> Number:
            if jitter is None or not is_plain_float(x) or not (is_input or shape_of(x)):
                return kind.constant(x)
            # Each number moves in its own way, and alike wherever it is used. Whole ones stay.
            bits = np.asarray(x, float).view(np.uint64) + np.uint64(jitter)
            shake = np.sin((bits % np.uint64(1_000_003)).astype(float)) * (x != np.floor(x))
            return kind.constant(x) * (1 + kind.variable(eps * shake))

        twins: dict[Node, Node] = {}
        for node in self.made:
            record, values, sources = node.record, [], []
            assert record is not None
            for source, value in zip(record.sources, record.values, strict=True):
                if source in self.made:
                    values.append(data_of(twins[source]))
                else:  # a leaf may have been given new data between two of its uses
                    values.append(number(value, source is not None))
                if source is not None and source not in twins:
                    twins[source] = source.made_by(None, values[-1])
                sources.append(None if source is None else twins[source])
            params = deepcopy(record.params)  # a layer may keep a running mean in them
            out = kind.constant(record.op(*values, **params))
            made = Record(record.op, values, sources, values, params, out)
            twins[node] = node.made_by(made, out)
        return twins

    def _truth(
        self, read: Callable[[dict[Node, Node]], list[Number]], judged: int, jitter: int | None
    ) -> list[Array]:
        def compute() -> list[Array]:
            custom.rule_in_floats = False
            with on_stand_ins():
                found = [self.kind.flat(x) for x in read(self._twins(jitter))]
            if custom.rule_in_floats:
                raise Unavailable("a custom rule runs on NumPy's floats alone")
            return found

        return settle(compute, judged=judged)[0] if self.exactly else compute()

    def _avoidable(
        self, read: Any, truths: list[Array], gaps: list[Array], worst: Callable[[Array], Array]
    ) -> list[Array]:
        """The errors in the first arrays, with 0 for those that rounding the inputs explains."""
        for jitter in range(3):
            if not any(gap.any() for gap in gaps):
                break
            shaken = self._truth(read, len(gaps), jitter)
            for i, gap in enumerate(gaps):
                moved = worst(rounded(abs(shaken[i] - truths[i])))
                vague = moved > 0.1 * worst(abs(rounded(truths[i])))  # the referee's own rounding
                gaps[i] = np.where(vague | (gap < MARGIN * moved), 0, gap)
        return gaps

    def forward_loss(self) -> Loss | None:
        """The first node with an error large enough to spoil the result."""
        nodes, dtype = list(self.made), self.dtype
        if not nodes or not self.made[self.root].size:
            return None

        def read(twins: dict[Node, Node]) -> list[Number]:
            return [data_of(twins[node]) for node in reversed(nodes)]

        truths = self._truth(read, 1, None)
        gaps = errors(self.made[self.root].ravel(), truths[0], dtype)
        gaps *= relative(gaps, truths[0], dtype) > self.enough
        (gaps,) = self._avoidable(read, truths, [np.nan_to_num(gaps)], lambda x: x)
        if not gaps.any():
            return None
        worst = int(np.argmax(relative(gaps, truths[0], dtype)))
        seed = (np.arange(gaps.size) == worst).reshape(shape_of(self.root)) * 1.0
        gradients, harmless = backward_pass(self.root, seed).gradients, None
        for node, exact in zip(nodes, reversed(truths), strict=True):
            computed = self.made[node].ravel()
            missed = errors(computed, exact, dtype)
            gone = relative(missed, exact, dtype) > self.enough / 2
            if node in gradients and gone.any():
                effect = np.nan_to_num(gone * missed * abs(peek(gradients[node]).ravel()))
                i = int(np.argmax(effect + gone * 1e-320))
                loss = Loss(node, i, computed[i], exact[i])
                if effect.sum() >= 0.1 * gaps[worst]:
                    return loss
                harmless = harmless or loss
        return harmless  # its error is real, though no gradient leads to the cause

    def backward_loss(self) -> Loss | None:
        """Where the gradient of a leaf lost half its digits, if one did."""
        root, order, dtype = self.root, self.order, self.dtype
        gradients = {node: peek(g).ravel() for node, g in backward_pass(root).gradients.items()}
        leaves = [node for node in gradients if node.record is None]
        nodes = leaves + [node for node in gradients if node.record]
        if root.record is None or not leaves:
            return None

        def read(twins: dict[Node, Node]) -> list[Number]:
            found = backward_pass(twins[root], self.kind.variable(_seed(root))).gradients
            return [found[twins[node]] for node in nodes]

        truths = self._truth(read, len(leaves), None)
        spoilt: dict[Node, Loss] = {}
        gaps = []
        for node, exact in zip(nodes, truths, strict=True):
            missed, size = errors(gradients[node], exact, dtype), abs(rounded(exact)).max(initial=0)
            gaps.append(missed * (missed > max(self.enough * size, finfo(dtype).tiny)) * (size > 0))
            if gaps[-1].any():
                i = int(np.argmax(missed))
                spoilt[node] = Loss(node, i, gradients[node][i], exact[i], "sum")
        gaps = self._avoidable(read, truths, gaps[: len(leaves)], lambda x: x.max(initial=0))
        harmful = {node for node, gap in zip(leaves, gaps, strict=True) if gap.any()}
        for node in order:
            if node in spoilt and node.record and not harmful.isdisjoint(node.record.sources):
                harmful.add(node)
        for node in reversed(order):
            if node in harmful:
                users = [n for n in order if n.record for s in n.record.sources if s is node]
                if len(users) > 1:
                    return spoilt[node]
                place = spoilt[node].place if shape_of(users[0]) == shape_of(node) else 0
                return spoilt[node]._replace(node=users[0], place=place, where="rule")
        return None
