"""`explore`: a page that steps through the forward pass and then the backward pass."""

import html
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from ..collector import collector_paused
from ..node import Node
from ..operands import quiet, shape_of
from . import markup
from .contents import contents
from .digits import written
from .dot import check_direction
from .flow import Flow
from .folding import Choice, check_depth
from .formulas import Equation
from .graph import as_node, as_nodes, graphs_of
from .numerals import brief, number
from .picture import Direction, Picture, picture_of, titles_for

SCRIPTS = (
    "numbers",
    "folding",
    "layout",
    "steps",
    "cards",
    "camera",
    "details",
    "opening",
    "controls",
)
STILL_ROWS = 30
STILL_NODES = 5000  # a larger graph has the table alone, since its picture would keep one waiting

# The picture is for where the page cannot run. JupyterLab shows it as an image, in the output after
# the page's; other notebooks put the SVG into their own document, of which it is not the root.
HIDES_NEXT = ".jp-OutputArea-child:has(.glassgrad-pictured)+.jp-OutputArea-child{display:none}"
HIDES_ITSELF = ".ag-still:not(:root){display:none}"


class Explorer:
    """One self-contained web page, `.html`. It shows itself in a notebook."""

    def __init__(
        self, page: str, title: str, height: int, table: str, picture: Picture | None
    ) -> None:
        self.html = page
        self._title, self._height, self._table, self._picture = title, height, table, picture

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page to a .html file, and return the path."""
        path = Path(path).expanduser()
        if path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"save: the name must end in .html; got {path}")
        path.write_text(self.html, encoding="utf-8")
        return path

    def _ipython_display_(self) -> None:
        still = None
        with suppress(ImportError, TimeoutError, RuntimeError):  # the page needs no Graphviz
            still = self._picture and self._picture._repr_mimebundle_()
        style = f'<style class="glassgrad-pictured">{HIDES_NEXT}</style>' if still else ""
        markup.publish({"text/html": self._repr_html_(style), "text/plain": repr(self)})
        if still:
            data, metadata = still
            svg = data["image/svg+xml"].replace(
                'class="ag-picture"', 'class="ag-picture ag-still"', 1
            )
            data["image/svg+xml"] = svg.replace("<style>", f"<style>{HIDES_ITSELF}", 1)
            markup.publish(data, metadata)

    def _repr_html_(self, style: str = "") -> str:
        # A frame keeps the notebook's styles, keys and LaTeX out of the page.
        frame = (
            f'<iframe srcdoc="{html.escape(self.html)}" title="{html.escape(self._title)}" '
            f'sandbox="allow-scripts" style="width:100%;height:{self._height}px;border:0"></iframe>'
        )
        return markup.unless_sanitised(frame + style, self._table)

    def __repr__(self) -> str:
        return f"<Explorer of {self._title}: .save('graph.html') writes it>"


@collector_paused()
def explore(
    *nodes: Node,
    titles: str | Sequence[str] | None = None,
    wrt: Node | Iterable[Node] | None = None,
    direction: Direction | None = None,
    depth: int | None = None,
    fold: Any = (),
    unfold: Any = (),
    budget: float | None = None,
    height: int = 600,
    node: Node | None = None,
) -> Explorer:
    """Step through the forward and backward passes of the graph behind a node, in a web page.

    Several graphs stand side by side, and the last step compares their inputs' gradients.
    The page needs no network, server or kernel. Its numbers come from a backward pass that the
    engine runs now: no `.grad` is needed or changed. `height` is in pixels, in a notebook; the
    other options are `draw`'s, and say how the page starts.
    """
    roots = [as_node(x, "explore") for x in (nodes if node is None else (node, *nodes))]
    names = titles_for(roots, titles, "explore")
    check_direction(direction)
    check_depth(depth)
    graphs = graphs_of(roots, as_nodes(wrt, "wrt"))
    choice, flows = Choice(graphs, budget, fold, unfold, None), [*map(Flow, graphs)]
    if len(flows) > 1:
        names = [name or f"graph {n}" for n, name in enumerate(names, start=1)]
    data = {
        "graphs": [
            contents(flow, choice.budget, choice.shut, choice.opened) | {"title": name}
            for flow, name in zip(flows, names, strict=True)
        ],
        "direction": direction,
        "depth": depth,
        "ending": _ending(flows, names) if len(flows) > 1 else None,
    }
    title = " and ".join(n or g.names.of(g.root) for g, n in zip(graphs, names, strict=True))
    folder = files(__package__) / "web"
    page = Template((folder / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        style=(folder / "page.css").read_text("utf-8"),
        script="\n".join((folder / f"{name}.js").read_text("utf-8") for name in SCRIPTS),
        # As a script, which unlike JSON has NaN. No </script> can be inside.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
    )
    picture = None
    if sum(map(len, graphs)) <= STILL_NODES:
        one_page = Choice(graphs, None, fold, (), None)
        scenes = [one_page.scene(graph, None) for graph in graphs]
        picture = picture_of(scenes, names, "backward", {}, direction, one_page=True)
    return Explorer(page, title, int(height), "".join(map(_table, flows, names)), picture)


@quiet
def _ending(flows: list[Flow], titles: list[str]) -> dict[str, Any]:
    """The last step of several graphs: do their inputs get the same gradients?"""
    first, *others = flows
    rows: list[dict[str, Any]] = []
    worst = 0.0
    for i, *partners in zip(_inputs(first), *(_partners(first, f) for f in others), strict=True):
        if None in partners:
            continue
        ours, *theirs = (f.gradient(j) for f, j in zip(flows, [i, *partners], strict=True))
        size = max(np.max(np.abs(g), initial=0) for g in (ours, *theirs))
        gaps = [np.max(np.where(g == ours, 0, abs(g - ours)), initial=0) for g in theirs]
        gap = np.max(gaps) and np.nan_to_num(np.max(gaps) / size, nan=np.inf)
        room = 1000 * max(np.finfo(np.result_type(g)).eps for g in (ours, *theirs))
        rows.append({"vertices": [i, *partners], "same": bool(gap <= room)})
        worst = max(worst, float(gap))
    rows.sort(key=lambda row: row["same"])
    if not rows:
        verdict = "The graphs have no inputs in common, by name or by order"
    elif rows[0]["same"]:
        verdict = f"{' and '.join(titles)} reach the same gradient" + ", to rounding" * bool(worst)
    else:
        by = f", by up to {number(worst, 2)} of their size" if worst < np.inf else ""
        verdict = f"The gradients differ{by}"
    return {"title": verdict, "rows": rows[:100]}


def _inputs(flow: Flow) -> list[int]:
    records = flow.graph.records
    return [i for i, record in enumerate(records) if not record and flow.gradient(i) is not None]


def _partners(first: Flow, other: Flow) -> list[int | None]:
    """For each input, the other graph's: the same node, its namesake, or that in its place."""
    a, b = first.graph, other.graph
    ours, theirs = _inputs(first), _inputs(other)
    by_node = {b.items[j]: j for j in theirs}
    by_name = {name: j for j in theirs if (name := b.names.given(b.items[j]))}
    found = [by_node.get(a.items[i], by_name.get(a.names.given(a.items[i]) or "")) for i in ours]
    if len(ours) == len(theirs) > len(set(found) - {None}):
        found = list(theirs)
    return [
        j if j is not None and shape_of(a.value(i)) == shape_of(b.value(j)) else None
        for i, j in zip(ours, found, strict=True)
    ]


def _table(flow: Flow, title: str) -> str:
    """The explorer's last step as a table, for where scripts do not run."""
    graph = flow.graph
    shown = [i for i in range(len(graph)) if graph.tracked(i) or i == graph.last]
    note = ""
    if (count := len(shown)) > STILL_ROWS:
        named = [i for i in shown[:-1] if graph.names.given(graph.items[i])] or shown[:-1]
        shown = [*named[:: -(-len(named) // (STILL_ROWS - 1))], graph.last]
        note = f"{len(shown)} of {count:,} nodes. "
    rows = [["node", "made by", "value", f"gradient of {flow.top}"]]
    for i in shown:
        made = written(Equation(flow, i).forward) if graph.records[i] else graph.role(i)
        g = "" if flow.gradient(i) is None else brief(flow.gradient(i))
        rows.append([graph.names.of(graph.items[i]), made, brief(graph.value(i)), g])
    caption = f"{title}: " * bool(title) + "the explorer, at the end of the backward pass. "
    caption += f"{note}Run the cell, or trust the notebook, to step through it."
    return f"<div>{html.escape(caption[0].upper() + caption[1:])}</div>{markup.table(rows)}"
