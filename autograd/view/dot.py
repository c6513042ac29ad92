"""Writes scenes in Graphviz's DOT language."""

import html
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import graphviz
import numpy as np

from ..operand import Array
from .cards import Face
from .colours import INK, LINE, MARK, MUTED, PAPER, TROUBLE, Scale
from .graph import Scope
from .names import one_line
from .numerals import listable, number, summarise
from .scene import Edge, Scene

FONT = "Helvetica"
LOOKS: dict[str, dict[str, str]] = {
    "op": {},
    "input": {"color": INK, "penwidth": "1.6"},
    "parameter": {"color": "#1d7a63", "penwidth": "1.6", "style": "filled", "fillcolor": "#eef8f3"},
    "constant": {"style": "rounded,filled,dashed"},
    "fused": {"color": INK, "peripheries": "2"},
    "group": {"shape": "tab", "style": "filled", "color": MUTED, "fillcolor": "#f1f3f7"},
}
FRAME_FILLS = ("#f6f7fa", "#edf0f5")


class Panel(NamedTuple):
    """One graph of a picture."""

    scene: Scene
    faces: list[Face]
    title: str = ""
    notes: Sequence[str] = ()
    carried: dict[Edge, Array] | None = None  # in the backward view: what each edge carries


def write(panels: Sequence[Panel], direction: str | None, interactive: bool = False) -> str:
    """The DOT for panels side by side. An interactive picture has no legend, and marks its rows."""
    if direction not in (None, "LR", "TB", "RL", "BT"):
        raise ValueError(f"direction: expected 'LR', 'TB', 'RL' or 'BT', got {direction!r}")
    gradients = [_shown(f.gradient, f.several) for p in panels for f in p.faces]
    scale = Scale(g for entries in gradients for g in entries)
    direction = direction or _best_direction(panels)
    dot = graphviz.Digraph(
        graph_attr={
            "rankdir": direction,
            "bgcolor": "transparent" if interactive else PAPER,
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
    for p, panel in enumerate(panels):
        prefix = f"g{p}" if len(panels) > 1 else ""
        if len(panels) == 1 and not panel.title:
            _Writer(panel, prefix, scale, interactive).write(dot)
            continue
        with dot.subgraph(name=f"cluster_{prefix}") as frame:
            title = _text(panel.title or " ", 16, INK, bold=True)
            frame.attr(label=f"<{title}>", labelloc="b" if direction == "BT" else "t")
            frame.attr(style="rounded", color="#d5dae2", margin="14")
            _Writer(panel, prefix, scale, interactive).write(frame)

    notes = dict.fromkeys(
        f"{panel.title}: {note}" if panel.title and len(panels) > 1 else note
        for panel in panels
        for note in panel.notes
        if note
    )
    rows = [_legend(scale)] if any(gradients) else []
    rows += [_text(line, 10, MUTED) for note in notes for line in _wrapped(note)]
    if rows and not interactive:
        spacer = '<tr><td height="6"></td></tr>'
        dot.attr(label=f"<{_table([spacer, *(f'<tr><td>{row}</td></tr>' for row in rows)])}>")
    return str(dot.source)


class _Writer:
    def __init__(self, panel: Panel, prefix: str, scale: Scale, interactive: bool) -> None:
        self.panel, self.scene = panel, panel.scene
        self.prefix, self.scale, self.interactive = prefix, scale, interactive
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
        for e, edge in enumerate(self.scene.edges):
            ends = (f"{self.prefix}n{c}" for c in edge[:2])
            dot.edge(*ends, id=f"{self.prefix}e{e}", **self._edge_look(edge))

    def _fill(self, dot: Any, frame: Scope) -> None:
        for item in self.contents[frame]:
            if isinstance(item, int):
                self._card(dot, item, [])
            elif len(inside := self.contents[item]) == 1 and isinstance(inside[0], int):
                self._card(dot, inside[0], [one_line(item.name)])  # too little for a frame
            else:
                with dot.subgraph(name=f"cluster_{self.prefix}f{self.numbers[item]}") as inner:
                    label = _text(
                        one_line(item.name) + _times(self.scene.calls[item]), 11, MUTED, True
                    )
                    inner.attr(
                        label=f"<{label}>", labeljust="l", style="rounded,filled", margin="8"
                    )
                    inner.attr(color="#cfd5df", fillcolor=FRAME_FILLS[(item.depth - 1) % 2])
                    self._fill(inner, item)

    def _card(self, dot: Any, c: int, more_tags: list[str]) -> None:
        card, face = self.scene.cards[c], self.panel.faces[c]
        look = dict(LOOKS[face.role])
        if card.count > 1:
            look |= {
                "shape": "box3d",
                "style": "filled,dashed" if face.role == "constant" else "filled",
            }
            look |= {"peripheries": "1", "margin": "0.1,0.08"}
        if not all(np.isfinite(x).all() for x in (face.value, face.gradient) if x is not None):
            look |= {"color": TROUBLE, "penwidth": "1.8"}
        tags = [*more_tags, *face.tags]
        lines = []
        if card.members == [self.scene.mark]:
            look |= {"color": MARK, "penwidth": "3.5", "fillcolor": "#f6efff"}
            lines.append(_text("▼ look here", 10, MARK, bold=True))

        heading = [_text(face.name, 13, INK, bold=True)] if face.name else []
        if face.formula:
            heading.append(_text(f"= {face.formula}" if face.name else face.formula, 13, INK))
        if card.count > 1:
            heading.append(_text(_times(card.count).strip(), 13, INK, bold=True))
        if heading:
            lines.append(_table([f"<tr>{''.join(f'<td>{x}</td>' for x in heading)}</tr>"], 2))
        if tags:
            lines.append(_text(" · ".join(tags), 9.5, MUTED))
        rows = self._rows("value", face.value, face.several)
        if face.gradient is not None:
            rows += self._rows("grad", face.gradient, face.several)
        width = max(map(len, rows))
        lines.append(_table([_row(cells, width) for cells in rows], 1))
        label = _table([f"<tr><td>{line}</td></tr>" for line in lines])
        dot.node(f"{self.prefix}n{c}", f"<{label}>", id=f"{self.prefix}n{c}", **look)

    def _rows(self, what: str, x: Array, several: bool) -> list[list[str]]:
        """The cells that show a value or a gradient: its entries, or their range."""
        mark = f' tooltip="{what}"' if self.interactive else ""

        def cell(entry: float, text: str) -> str:
            coloured = what == "grad" or not math.isfinite(entry)
            return _cell(text, *(self.scale.colours(entry) if coloured else (None, INK)), mark)

        def aside(text: str) -> str:
            return f"<td{mark}>{_text(text, 9.5, MUTED)}</td>"

        if listable(x) and not several:
            digits = 4 if x.size == 1 else 3
            rows = [[cell(v, number(v, digits)) for v in row] for row in np.atleast_2d(x).tolist()]
        else:
            ends, trouble, zeros = summarise(x)
            cells = [cell(end, number(end, 3)) for end in ends]
            rows = [[cells[0], aside("to"), cells[1]] if len(cells) == 2 else cells]
            if trouble:
                rows.append([cell(math.nan, trouble)])
            elif what == "grad" and 0.005 <= zeros < 1:
                rows.append([aside(f"{min(zeros, 0.99):.0%} are 0")])
            rows = [row for row in rows if row] or [[aside("empty")]]
        heads = [_text(what, 9.5, MUTED), *[""] * (len(rows) - 1)]
        return [[f'<td align="left">{h}</td>', *row] for h, row in zip(heads, rows, strict=True)]

    def _edge_look(self, edge: Edge) -> dict[str, str]:
        look = {}
        if edge.source >= edge.target:
            look |= {"style": "dashed", "constraint": "false"}
        if self.panel.carried is None:
            return look
        if edge not in self.panel.carried:
            return look | {"dir": "none", "style": "dotted"}
        entries = _shown(self.panel.carried[edge], False) or [0.0]
        largest = max(entries, key=lambda g: abs(g) if g == g else math.inf)
        ends = (
            [largest] if len(entries) == 1 or largest != largest else [min(entries), max(entries)]
        )
        label = _cell(
            " to ".join(number(g, 3) for g in ends), *self.scale.colours(largest), size=10
        )
        width = f"{1 + 2 * self.scale.strength(largest):.1f}"
        return look | {"dir": "back", "penwidth": width, "label": f"<{_table([_row([label], 1)])}>"}


def _shown(x: Array | None, several: bool) -> list[float]:
    """The entries of an array that a card displays."""
    if x is None:
        return []
    if listable(x) and not several:
        return list(x.ravel().tolist())
    ends, trouble, _ = summarise(x)
    return ends + [math.nan] * bool(trouble)


def _best_direction(panels: Sequence[Panel]) -> str:
    """Left to right, unless that would be too wide to read on a page."""
    if len(panels) > 1:
        return "TB"
    scene = panels[0].scene
    ranks = [1] * len(scene.cards)
    for source, target, _ in scene.edges:
        if source < target:
            ranks[target] = max(ranks[target], ranks[source] + 1)
    breadth = max(np.bincount([rank for rank in ranks if rank > 1] or [0]))
    return "LR" if max(ranks) <= max(7, 1.5 * breadth) else "TB"


def _legend(scale: Scale) -> str:
    cells = [_cell(number(g), *scale.colours(g), size=9.5) for g in [*scale.ticks(), math.nan]]
    return _table([_row([f"<td>{_text('gradient ', 9.5, MUTED)}</td>", *cells], 0)], 1)


def _wrapped(note: str) -> list[str]:
    return note.replace("; ", ";\n").splitlines() if len(note) > 70 else [note]


def _times(count: int) -> str:
    return f" × {count:,}" if count > 1 else ""


def _text(text: str, size: float, colour: str, bold: bool = False) -> str:
    # Graphviz reads \N and its like even inside HTML labels.
    safe = html.escape(text).replace("\\", "\\\\")
    return f'<font point-size="{size}" color="{colour}">{f"<b>{safe}</b>" if bold else safe}</font>'


def _cell(text: str, fill: str | None, ink: str, extra: str = "", size: float = 12) -> str:
    paint = "" if fill is None else f' bgcolor="{fill}"'
    return f'<td cellpadding="2" width="34"{paint}{extra}>{_text(text, size, ink)}</td>'


def _row(cells: list[str], width: int) -> str:
    """A row whose last cell stretches, if need be, to fill `width` columns."""
    *first, last = cells
    if len(cells) < width:
        last = last.replace("<td", f'<td colspan="{width - len(first)}"', 1)
    return f"<tr>{''.join(first)}{last}</tr>"


def _table(rows: Sequence[str], spacing: int = 0) -> str:
    return f'<table border="0" cellpadding="0" cellspacing="{spacing}">{"".join(rows)}</table>'
