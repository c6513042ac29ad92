"""Runs a recorded graph again in exact arithmetic, to see where floats lost the digits."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ..node import Node, Record, data_of
from ..operands import Array, Number, peek, shape_of
from ..ops import elementwise as e
from ..view.backward_pass import BackwardPass
from .accuracy import errors, half_the_digits, relative_errors
from .precision import rounded, settle
from .problem import uneven, work_of
from .referee import WHOLE, suspects
from .sampling import Deferred, Plan, require_few
from .standins import Exact, StandIn, entries_of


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


def _replay(order: Sequence[Node], kind: type[StandIn]) -> dict[Node, Node]:
    """A twin of each node that holds a stand-in, made from the numbers that were recorded."""
    twins: dict[Node, Node] = {}
    for node in order:
        if (record := node.record) is None:
            continue
        values, sources = [], []
        for source, value in zip(record.sources, record.values, strict=True):
            if source is not None and source not in twins:
                twins[source] = source.made_by(None, kind.constant(value))
            twin = None if source is None else twins[source]
            # A leaf may have been given new data between two of its uses.
            inner = twin is not None and twin.record is not None
            values.append(data_of(twin) if twin is not None and inner else kind.constant(value))
            sources.append(twin)
        out = kind.constant(record.op(*values, **record.params))
        twins[node] = node.made_by(
            Record(record.op, values, sources, values, record.params, out), out
        )
    return twins


def _exactly(compute: Callable[[], list[Array]], judged: int) -> list[Array]:
    """`compute()` at the precision at which the first `judged` of its arrays settle."""
    latest: list[Array] = []

    def run() -> Array:
        latest[:] = compute()
        return np.concatenate(latest[:judged])

    settle(run)
    return latest


def forward_loss(order: Sequence[Node]) -> tuple[Loss | None, str]:
    """The first node with an error large enough to spoil the result, and what was searched."""
    root = order[-1]
    made = {node: peek(r.out) for node in order if (r := node.record) is not None}
    if not made or not made[root].size:
        return None, "there is no arithmetic to go wrong"
    seed, enough = _seed(root), half_the_digits(made[root].dtype)
    if work_of(order) <= WHOLE:
        known = _all_entries(order, list(made))
        parts = relative_errors(made[root].ravel(), known[root][1])
        if parts.max() <= enough:
            return None, "the result has kept its digits"
        worst = int(np.argmax(parts))
        seed = (np.arange(parts.size) == worst).reshape(seed.shape) * 1.0
        harm = 0.1 * errors(made[root].ravel(), known[root][1])[worst]
    else:
        known = _likely_entries(order)
        harm = enough * float(abs(made[root]).max())

    gradients, harmless = backward_pass(root, seed).gradients, None
    for node, out in made.items():
        if node in known and node in gradients:
            places, exact = known[node]
            computed = out.flat[places]
            gone = relative_errors(computed, exact) > enough / 2
            effect = gone * errors(computed, exact) * abs(peek(gradients[node]).flat[places])
            if gone.any():
                i = int(np.argmax(np.nan_to_num(effect) + gone * 1e-320))
                loss = Loss(node, int(places[i]), computed[i], exact[i])
                if effect[i] >= harm:
                    return loss, ""
                harmless = harmless or loss
    if work_of(order) <= WHOLE:  # its error is real, though no gradient leads to the cause
        return harmless, ""
    return None, "no digits are lost where most cancels (the graph is too large to check it all)"


def _all_entries(order: Sequence[Node], nodes: list[Node]) -> dict[Node, tuple[Array, Array]]:
    def compute() -> list[Array]:
        twins = _replay(order, Exact)
        return [entries_of(data_of(twins[node])) for node in reversed(nodes)]

    found = _exactly(compute, 1)[::-1]
    return {node: (np.arange(len(x)), x) for node, x in zip(nodes, found, strict=True)}


def _likely_entries(order: Sequence[Node]) -> dict[Node, tuple[Array, Array]]:
    """In a large graph, the entries at which a sum, a difference or a log cancels most."""
    require_few(len(order))
    gradients, wanted = backward_pass(order[-1]).gradients, {}
    for node in order:
        record = node.record
        if record is not None and node in gradients and record.op in (e.add, e.subtract, e.log):
            size = 1.0 if record.op is e.log else sum(abs(peek(x)) for x in record.values)
            size = np.where(abs(peek(record.out)) < 1e-2 * size, size, 0)
            risk = np.nan_to_num(size * abs(peek(gradients[node])))
            if risk.any():
                wanted[node] = suspects(risk)[:1]
    twins, known = _replay(order, Deferred) if wanted else {}, {}
    for node, places in list(wanted.items())[:16]:
        plan = Plan([(data_of(twins[node]), places)])
        known[node] = places, _exactly(plan.run, 1)[0]
    return known


def backward_loss(order: Sequence[Node]) -> Loss | None:
    """Where the gradient of a leaf lost half its digits, if one did and the graph is small."""
    root = order[-1]
    if work_of(order) > WHOLE or root.record is None:
        return None
    gradients = {node: peek(g) for node, g in backward_pass(root).gradients.items()}
    leaves = [node for node in gradients if node.record is None]
    nodes = leaves + [node for node in reversed(order) if node in gradients and node.record]

    def compute() -> list[Array]:
        twins = _replay(order, Exact)
        found = backward_pass(twins[root], Exact.constant(_seed(root))).gradients
        return [entries_of(found[twins[node]]) for node in nodes]

    if not leaves:
        return None
    spoilt: dict[Node, Loss] = {}
    for node, exact in zip(nodes, _exactly(compute, len(leaves)), strict=True):
        computed, size = gradients[node].ravel(), abs(rounded(exact)).max(initial=0)
        gaps, info = errors(computed, exact), np.finfo(computed.dtype)
        if size and gaps.max() > max(half_the_digits(computed.dtype) * size, info.tiny):
            i = int(np.argmax(gaps))
            spoilt[node] = Loss(node, i, computed[i], exact[i], "sum")
    harmful = {node for node in leaves if node in spoilt}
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
