"""Every step that the explorer shows, as finished text. The page itself computes nothing."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from ..operands import Array, Number, quiet, shape_of
from .cards import Face, face
from .dot import Panel
from .flow import Flow, disagreement
from .formulas import Equation, abbreviations
from .notation import SUM, Text
from .numerals import brief, dimensions, number, together
from .scene import Edge, Scene
from .terms import Term

Data = dict[str, Any]
LISTED = 8  # terms of a sum, and names in a card


class Storyboard:
    """The cards of a scene in detail, and the steps of both passes."""

    def __init__(self, scene: Scene, flow: Flow) -> None:
        self.scene, self.flow, self.graph = scene, flow, scene.graph
        self.faces = [face(scene, card, flow.gradient) for card in scene.cards]
        self.titles = [
            (f.name or f.formula or f.role) + (f" × {card.count:,}" if card.count > 1 else "")
            for f, card in zip(self.faces, scene.cards, strict=True)
        ]
        self.top = self.graph.names.of(self.graph.root)
        self.carried = flow.along(scene)
        self.step = cache(lambda i: Equation(flow, i))
        products = {edge: text for edge in self.carried if (text := self._factors(edge))}
        self.panel = Panel(scene, self.faces, carried=self.carried, products=products)

    def data(self) -> Data:
        """What the page reads."""
        scene = self.scene
        return {
            "name": f"Open groups: {scene.depth} deep" if scene.depth else "Groups folded",
            "note": ". ".join(filter(None, (scene.note(), self.flow.caveat))),
            "cards": [self._details(c, f) for c, f in enumerate(self.faces)],
            "edges": [edge[:2] for edge in scene.edges],
            "steps": [*self._forward(), *self._backward()],
        }

    def _details(self, c: int, front: Face) -> Data:
        graph, card = self.graph, self.scene.cards[c]
        names = [
            name
            for i in card.members
            if graph.role(i) != "constant" and (name := graph.names.given(graph.items[i]))
        ]
        rows = {
            "op": front.formula,
            "kind": " · ".join(front.tags),
            "group": " › ".join(s.name for s in (*card.frame.around, card.frame)[1:]),
            "holds": ", ".join(names[:LISTED]) + ", …" * (len(names) > LISTED)
            if len(card.members) > 1
            else "",
            "value": _in_full(front.value),
            "gradient": "" if front.gradient is None else _in_full(front.gradient),
            "note": disagreement(self.flow, card.shown[0]) if len(card.shown) == 1 else "",
        }
        words = [self.titles[c], front.formula, *front.tags, *names[:1000]]
        rows = {key: text for key, text in rows.items() if text}
        return {"title": self.titles[c], "rows": rows, "words": "\n".join(words).lower()}

    def _forward(self) -> Iterator[Data]:
        cards, records = self.scene.cards, self.graph.records
        leaves = [c for c, card in enumerate(cards) if not records[card.shown[0]]]
        yield _step("forward", "The inputs are given. Step on to compute the rest.", values=leaves)
        for c, (card, front) in enumerate(zip(cards, self.faces, strict=True)):
            if not records[card.shown[0]]:
                continue
            boxes: list[Any] = [_box(self.titles[c], brief(front.value), "value")]
            if len(card.members) == 1 and self.scene.way == "none":
                formula = self.step(card.members[0]).forward
                numbers = "" if any(x.shape for x in formula.args) else Text(True).write(formula)
                boxes = [_box(Text().write(formula), numbers, "op"), "=", *boxes]
            edges = [e for e, edge in enumerate(self.scene.edges) if edge.target == c]
            title = f"Compute {self.titles[c]}"
            yield _step("forward", title, cards=[c], edges=edges, boxes=boxes, values=[c])

    @quiet
    def _backward(self) -> Iterator[Data]:
        if (seed := self.flow.gradient(self.graph.last)) is None:
            return
        edges = [(e, edge) for e, edge in enumerate(self.scene.edges) if edge in self.carried]
        waiting = Counter(edge.source for _, edge in edges)
        last = self.scene.card_of[self.graph.last]
        yield _step(
            "backward",
            f"Start from {self.top}",
            cards=[last],
            boxes=[_box(Text().derivative(self.top, self.top), brief(seed), "gradient")],
            gradients=[] if waiting[last] else [last],
        )

        arrived: dict[int, list[dict[int, Number]]] = {}
        for e, edge in sorted(edges, key=lambda pair: -pair[1].target):
            c = edge.source
            arrived.setdefault(c, []).append(self.carried[edge])
            waiting[c] -= 1
            yield _step(
                "backward",
                f"From {self.titles[edge.target]} back to {self.titles[c]}",
                cards=[edge.target, c],
                edges=[e],
                boxes=self._product(edge),
                sum=self._sum(c, arrived[c], waiting[c]),
                gradients=[] if waiting[c] else [c],
            )

    def _factors(self, edge: Edge) -> str:
        """upstream × local, short enough to write on the edge; empty unless both are numbers."""
        if edge.position is None:
            return ""
        step = self.step(self.scene.cards[edge.target].members[0])
        if step.out.shape or shape_of(local := step.locals[edge.position]):
            return ""
        return f"{number(step.upstream, 3)} × {number(local, 3)}"

    def _product(self, edge: Edge) -> list[Any]:
        """upstream gradient × local derivative = contribution."""
        upstream = self.faces[edge.target].gradient
        assert upstream is not None
        through, to = self.titles[edge.target], self.titles[edge.source]
        first = _box(Text().derivative(self.top, through), brief(upstream), "upstream gradient")
        last = _box(f"to {to}", brief(together([*self.carried[edge].values()])), "contribution")
        if edge.position is None:
            return [first, "→", last]  # many edges, or a folded group: there is no one factor
        step = self.step(self.scene.cards[edge.target].members[0])
        if step.has_local(edge.position):
            formula = _written(step.local_formula(edge.position))
            local = " = ".join(filter(None, (Text().derivative(through, to), formula)))
            middle = _box(local, brief(step.locals[edge.position]), "local derivative")
            return [first, "×", middle, "=", last]
        rule = _written(step.rule_formula(edge.position)) or f"the rule of {step.op.name}"
        return [first, "×", _box(rule, "Jacobian", "local derivative, applied as"), "=", last]

    def _sum(self, c: int, arrived: list[dict[int, Number]], waiting: int) -> str:
        """The contributions to a card so far, and their total."""
        if not waiting:
            total = self.faces[c].gradient
        else:
            sums: dict[int, Number] = {}
            for i, part in (pair for parts in arrived for pair in parts.items()):
                sums[i] = sums.get(i, 0.0) + part
            total = together([*sums.values()])
        terms = [Text().tight(Term(together([*p.values()])), SUM, False) for p in arrived[-LISTED:]]
        added = " + ".join(["…"] * (len(arrived) > LISTED) + terms) + " = "
        text = f"gradient of {self.titles[c]} = {added * (len(arrived) > 1)}{brief(total)}"
        return f"{text} so far; {waiting} more to come" if waiting else text


def _step(phase: str, title: str, **fields: Any) -> Data:
    """`cards` and `edges` light up; the cards in `values` and `gradients` now show them."""
    empty: Data = {"cards": [], "edges": [], "boxes": [], "values": [], "gradients": []}
    return {"phase": phase, "title": title, **empty, **fields}


def _box(formula: str, value: str, caption: str) -> Data:
    return {"formula": formula, "value": value, "caption": caption}


def _written(formula: Term | None) -> str:
    if formula is None:
        return ""
    write = Text().write
    meanings = {f", {write(short)} = {write(full)}": None for short, full in abbreviations(formula)}
    return write(formula) + "".join(meanings)


def _in_full(x: Array) -> str:
    if not x.ndim:
        return repr(x.item())
    entries = np.array2string(x, 48, precision=5, separator=", ", threshold=120, edgeitems=2)
    return f"{dimensions(x.shape)}\n{entries}"
