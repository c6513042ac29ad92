"""Writes scenes in Graphviz's DOT language."""

import html
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import graphviz
import numpy as np

from ..operands import Array, Number
from . import page
from .cards import Face
from .colours import (
    BAR,
    FILLS,
    FRAME_FILLS,
    FRAME_LINE,
    GRADES,
    INK,
    LINE,
    MARK,
    MUTED,
    PAPER,
    PARAMETER,
    TROUBLE,
    Scale,
)
from .distribution import histogram
from .graph import Scope
from .names import one_line
from .numerals import listable, number, summarise, together
from .scene import Edge, Scene

FONT = "Arial,Liberation Sans,Helvetica,sans-serif"  # the same widths, wherever it is opened
LOOKS: dict[str, dict[str, str]] = {
    "op": {},
    "input": {"color": INK, "penwidth": "1.6"},
    "parameter": {
        "color": PARAMETER,
        "penwidth": "1.6",
        "style": "filled",
        "fillcolor": FILLS["parameter"],
    },
    "constant": {"style": "rounded,filled,dashed"},
    "fused": {"color": INK, "peripheries": "2"},
    "group": {"shape": "tab", "style": "filled", "color": MUTED, "fillcolor": FILLS["group"]},
}
# In points. Graphviz measures sizes 10 and 13 in whole pixels, narrower than a browser draws them.
SMALL, MEDIUM, NORMAL, LARGE, TITLE = 9, 11, 12, 14, 17
MANY_BENDS = 800
BAR_HEIGHT = 14


class Panel(NamedTuple):
    """One graph of a picture."""

    scene: Scene
    faces: list[Face]
    title: str = ""
    notes: Sequence[str] = ()
    carried: dict[Edge, dict[int, Number]] | None = None  # in the backward view


def check_direction(direction: str | None) -> None:
    if direction not in (None, "LR", "TB", "RL", "BT"):
        raise ValueError(f"direction: expected 'LR', 'TB', 'RL' or 'BT', got {direction!r}")


def write(panels: Sequence[Panel], direction: str | None, one_page: bool) -> str:
    """The DOT for panels side by side. With `one_page`, one that nearly fits is scaled to fit."""
    check_direction(direction)
    gradients = [_shown(f.gradient, f.several) for p in panels for f in p.faces]
    scale = Scale(g for entries in gradients for g in entries)
    ways = [page.arrange(panel.scene) for panel in panels]
    direction = direction or ("TB" if len(panels) > 1 else ways[0].direction)
    low = direction == "TB" and len(panels) == 1 and ways[0].low
    dot = graphviz.Digraph(
        graph_attr={
            "rankdir": direction,
            "bgcolor": PAPER,
            "fontname": FONT,
            "pad": "0.15",
            "nodesep": "0.22",
            "ranksep": "0.38" if direction in ("LR", "RL") else "0.28",
            "newrank": "true",
        },
        node_attr={
            "shape": "box",
            "style": "rounded,filled",
            "fillcolor": PAPER,
            "color": LINE,
            "fontname": FONT,
            "fontcolor": INK,
            "fontsize": "12",
            "margin": "0.06,0.04",
            "width": "0.3",
            "height": "0.3",
        },
        edge_attr={"color": LINE, "arrowsize": "0.65", "penwidth": "1.2", "fontname": FONT},
    )
    if (
        one_page
        and len(panels) == 1
        and ways[0].fill <= page.SLACK
        and direction == ways[0].direction
    ):
        dot.graph_attr.update(size=f"{page.WIDTH / 72:.2f},{page.HEIGHT / 72:.2f}")
    if sum(panel.scene.bends() for panel in panels) > MANY_BENDS:
        dot.graph_attr.update(nslimit="1", mclimit="0.2")  # Graphviz tries less hard
    for p, panel in enumerate(panels):
        prefix = f"g{p}" if len(panels) > 1 else ""
        if len(panels) == 1 and not panel.title:
            _DotWriter(panel, prefix, scale, direction, low).write(dot)
            continue
        with dot.subgraph(name=f"cluster_{prefix}") as frame:
            title = _text(panel.title or " ", TITLE, INK, bold=True)
            frame.attr(label=f"<{title}>", labelloc="t")
            frame.attr(style="rounded", color=FRAME_LINE, margin="14")
            _DotWriter(panel, prefix, scale, direction, low).write(frame)

    notes = dict.fromkeys(
        f"{panel.title}: {note}" if panel.title and len(panels) > 1 else note
        for panel in panels
        for note in panel.notes
        if note
    )
    rows = [_legend(scale)] if any(gradients) else []
    rows += [_text(line, MEDIUM, MUTED) for note in notes for line in _wrapped(note)]
    if rows:
        spacer = '<tr><td height="6"></td></tr>'
        dot.attr(label=f"<{_table([spacer, *(f'<tr><td>{row}</td></tr>' for row in rows)])}>")
    return str(dot.source)


class _DotWriter:
    def __init__(self, panel: Panel, prefix: str, scale: Scale, direction: str, low: bool) -> None:
        self.panel, self.scene, self.direction = panel, panel.scene, direction
        self.prefix, self.scale, self.low = prefix, scale, low
        self.contents: dict[Scope, list[int | Scope]] = {self.scene.graph.scopes[0]: []}
        for c, card in enumerate(self.scene.cards):
            item: int | Scope = c
            frame = card.frame
            while frame not in self.contents:
                self.contents[frame] = [item]
                item, frame = frame, self.scene.parent[frame]
            self.contents[frame].append(item)
        self.numbers = {frame: n for n, frame in enumerate(self.contents)}

    def write(self, dot: Any) -> None:
        self._fill(dot, self.scene.graph.scopes[0])
        scene, faces = self.scene, self.panel.faces
        held = scene.beside()
        for e, edge in enumerate(scene.edges):
            ends, look = [f"{self.prefix}n{c}" for c in edge[:2]], self._edge_look(edge)
            # A layer's weight and bias go on either side of it, so that layers stay in one line.
            pair = held.get(edge.target, [])
            if edge in pair and self.panel.carried is None:
                look["minlen"] = "0"
                if edge != pair[0]:
                    ends, look["dir"] = ends[::-1], "back"
            dot.edge(*ends, id=f"{self.prefix}e{e}", **look)

        # The scalars that enter one group start level.
        entering: dict[Scope, dict[int, None]] = {}
        for source, target, _ in scene.edges:
            start, end = scene.cards[source].frame, scene.cards[target].frame
            if faces[source].role == "input" and end.depth > start.depth == 0:
                entering.setdefault((*end.around, end)[1], {})[source] = None
        for sources in entering.values():
            if 1 < len(sources) <= 6:
                with dot.subgraph(graph_attr={"rank": "same"}) as level:
                    for c in sources:
                        level.node(f"{self.prefix}n{c}")

    def _fill(self, dot: Any, frame: Scope) -> None:
        for item in self.contents[frame]:
            if isinstance(item, int):
                self._card(dot, item, [])
            elif len(inside := self.contents[item]) == 1 and isinstance(inside[0], int):
                title = one_line(item.name) + _times(self.scene.calls[item]) * self._said(inside[0])
                self._card(dot, inside[0], [title])  # too little for a frame
            else:
                with dot.subgraph(name=f"cluster_{self.prefix}f{self.numbers[item]}") as inner:
                    inner.attr(**self._frame_look(item))
                    self._fill(inner, item)

    def _said(self, c: int) -> bool:
        """Whether a card's count is its frame's, and need not be said again."""
        return self.scene.once_a_call(self.scene.cards[c])

    def _frame_look(self, frame: Scope) -> dict[str, str]:
        scene = self.scene
        label = _text(one_line(frame.name) + _times(scene.calls[frame]), MEDIUM, MUTED, bold=True)
        inside = [frame is card.frame or frame in card.frame.around for card in scene.cards]
        entering = sum(inside[edge.target] > inside[edge.source] for edge in scene.edges)
        crossed = self.direction == "TB" and entering > 1  # they would run through the label
        return {
            "label": f"<{label}>",
            "labelloc": "b" if crossed else "t",
            "labeljust": "r" if crossed else "l",
            "style": "rounded,filled",
            "margin": "8",
            "color": FRAME_LINE,
            "fillcolor": FRAME_FILLS[(frame.depth - 1) % 2],
        }

    def _card(self, dot: Any, c: int, more_tags: list[str]) -> None:
        card, face = self.scene.cards[c], self.panel.faces[c]
        look = dict(LOOKS[face.role])
        if card.count > 1:
            look |= {
                "shape": "box3d",
                "style": "filled,dashed" if face.role == "constant" else "filled",
            }
            look |= {"peripheries": "1", "margin": "0.1,0.08"}
        if face.faulty:
            look |= {"color": TROUBLE, "penwidth": "1.8"}
        tags = [*more_tags, *face.tags]
        lines = []
        if face.grade:
            words, ink, fill = GRADES[face.grade]
            look |= {"color": ink, "penwidth": "2.5", "fillcolor": fill}
            lines.append(_text(words, MEDIUM, ink, bold=True))
        if card.members == [self.scene.mark]:
            look |= {"color": MARK, "penwidth": "3.5", "fillcolor": FILLS["mark"]}
            lines.append(_text("▼ look here", MEDIUM, MARK, bold=True))

        name = _text(face.name, LARGE, INK, bold=True) if face.name else ""
        formula = face.formula and _text(" = " * bool(name) + face.formula, LARGE, INK)
        count = _text(_times(card.count), LARGE, INK, bold=True)
        count = count if card.count > 1 and not self._said(c) else ""
        if name and face.formula and len(face.name + face.formula) > 20:
            lines += [name + count, _text(face.formula, MEDIUM, INK)]
        elif name or formula or count:
            lines.append(name + formula + count)
        if tags:
            lines.append(_text(" · ".join(tags), SMALL, MUTED))
        if face.origin:
            lines.append(_text(face.origin, MEDIUM, TROUBLE, bold=True))
            look["penwidth"] = "3"
        rows = self._rows("value", face.value, face)
        if face.gradient is not None:
            rows += self._rows("grad", face.gradient, face)
        width = max(map(len, rows))
        numbers = _table([_row(cells, width) for cells in rows], 1)
        if self.low:
            label = _table(
                [f"<tr><td>{_column(lines)}</td><td width='6'></td><td>{numbers}</td></tr>"]
            )
            look["margin"] = "0.06,0.02"
        else:
            label = _column([*lines, numbers])
        dot.node(f"{self.prefix}n{c}", f"<{label}>", id=f"{self.prefix}n{c}", **look)

    def _rows(self, what: str, x: Array, face: Face) -> list[list[str]]:
        """The cells that show a value or a gradient: its entries, or their range and histogram."""

        def cell(entry: float, text: str) -> str:
            coloured = what == "grad" or (face.faulty and not math.isfinite(entry))
            return _cell(text, *(self.scale.colours(entry) if coloured else (None, INK)))

        def aside(text: str) -> str:
            return f"<td>{_text(text, SMALL, MUTED)}</td>"

        if listable(x) and not face.several:
            digits = 4 if x.size == 1 else 3
            rows = [[cell(v, number(v, digits)) for v in row] for row in np.atleast_2d(x).tolist()]
        else:
            ends, trouble, zeros = summarise(x)
            cells = [cell(end, number(end, 3)) for end in ends]
            if len(cells) == 2:
                cells.insert(1, _bars(histogram(x)) if x.size > 16 else aside(" to "))
            rows = [cells]
            if trouble:
                rows.append([cell(math.nan, trouble)])
            elif what == "grad" and 0.005 <= zeros < 1:
                rows.append([aside(f"{min(zeros, 0.99):.0%} of grad is 0")])
            rows = [row for row in rows if row] or [[aside("empty")]]
        heads = [_text(f"{what} ", SMALL, MUTED), *[""] * (len(rows) - 1)]
        return [[f'<td align="left">{h}</td>', *row] for h, row in zip(heads, rows, strict=True)]

    def _edge_look(self, edge: Edge) -> dict[str, str]:
        look: dict[str, str] = {}
        if edge.source >= edge.target:
            look |= {"style": "dashed", "constraint": "false"}
        if self.panel.carried is None:
            return look
        if edge not in self.panel.carried:
            return look | {"dir": "none", "style": "dotted"}
        entries = _shown(together([*self.panel.carried[edge].values()]), False) or [0.0]
        largest = max(entries, key=lambda g: abs(g) if g == g else math.inf)
        ends = (
            [largest] if len(entries) == 1 or largest != largest else [min(entries), max(entries)]
        )
        text = " to ".join(dict.fromkeys(number(g, 3) for g in ends))
        cell = _cell(text, *self.scale.colours(largest), size=MEDIUM)
        look["label"] = f"<{_table([f'<tr>{cell}</tr>'], 1)}>"
        return look | {"dir": "back", "penwidth": f"{1 + 1.5 * self.scale.strength(largest):.1f}"}


def _shown(x: Array | None, several: bool) -> list[float]:
    """The entries of an array that a card displays."""
    if x is None:
        return []
    if listable(x) and not several:
        return list(x.ravel().tolist())
    ends, trouble, _ = summarise(x)
    return ends + [math.nan] * bool(trouble)


def _bars(counts: list[int]) -> str:
    """A histogram. Each bar is a table of two cells, the lower one painted."""
    bars = []
    for count in counts:
        height = math.ceil((BAR_HEIGHT - 1) * count / max(counts))
        cells = [f'<tr><td width="3" height="{BAR_HEIGHT - height}"></td></tr>']
        cells += [f'<tr><td height="{height}" bgcolor="{BAR}"></td></tr>'] * bool(count)
        bars.append(f"<td>{_table(cells)}</td>")
    return f'<td cellpadding="2">{_table(["<tr>", *bars, "</tr>"])}</td>'


def _legend(scale: Scale) -> str:
    cells = [_cell(number(g), *scale.colours(g), size=SMALL) for g in [*scale.ticks(), math.nan]]
    return _table([_row([f"<td>{_text('gradient ', SMALL, MUTED)}</td>", *cells], 0)], 1)


def _wrapped(note: str) -> list[str]:
    return note.replace("; ", ";\n").splitlines() if len(note) > 70 else [note]


def _times(count: int) -> str:
    return f" × {count:,}" if count > 1 else ""


def _text(text: str, size: float, colour: str, bold: bool = False) -> str:
    # Graphviz reads \N and its like even inside HTML labels.
    safe = html.escape(text).replace("\\", "\\\\")
    return f'<font point-size="{size}" color="{colour}">{f"<b>{safe}</b>" if bold else safe}</font>'


def _cell(text: str, fill: str | None, ink: str, size: float = NORMAL) -> str:
    paint = "" if fill is None else f' bgcolor="{fill}"'
    return f'<td cellpadding="2" width="40"{paint}>{_text(text, size, ink)}</td>'


def _row(cells: list[str], width: int) -> str:
    """A row whose last cell stretches, if need be, to fill `width` columns."""
    *first, last = cells
    if len(cells) < width:
        last = last.replace("<td", f'<td colspan="{width - len(first)}"', 1)
    return f"<tr>{''.join(first)}{last}</tr>"


def _column(lines: list[str]) -> str:
    return _table([f'<tr><td cellpadding="1">{line}</td></tr>' for line in lines])


def _table(rows: Sequence[str], spacing: int = 0) -> str:
    return f'<table border="0" cellpadding="0" cellspacing="{spacing}">{"".join(rows)}</table>'
