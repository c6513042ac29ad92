"""`draw`: a graph as a picture."""

import base64
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..collector import collector_paused
from ..node import Node
from . import dot, layout
from .cards import Face, face
from .colours import DARK_STYLE, GRADES
from .flow import Flow, has_run, held
from .folding import Choice
from .graph import as_node, as_nodes, graphs_of
from .names import one_line
from .scene import Scene

Direction = Literal["LR", "TB", "RL", "BT"]
NARROW_CELL, WIDE_CELL = 400, 720  # points: the widths between which notebook cells lie


class Picture:
    """A drawn graph. It shows itself in a notebook; `.source` is its DOT."""

    def __init__(self, source: str, summary: str) -> None:
        self.source = source
        self._summary = summary
        self._rendered: dict[tuple[str, str], bytes] = {}

    @property
    def svg(self) -> str:
        """The picture as one `<svg>` element, for a file or a web page."""
        return clean_svg(self._render("svg")[0])

    @property
    def png(self) -> bytes:
        """The picture as a PNG."""
        return self._render("png")[0]

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .svg, .png, .pdf or .dot file, as the path's ending says, and return the path."""
        path = Path(path).expanduser()
        kind = path.suffix.lower().removeprefix(".")
        if kind in ("png", "pdf"):
            path.write_bytes(self._render(kind)[0])
        elif kind in ("svg", "dot", "gv"):
            path.write_bytes((self.svg if kind == "svg" else self.source).encode())
        else:
            raise ValueError(f"save: the name must end in .svg, .png, .pdf or .dot; got {path}")
        return path

    def _render(self, *kinds: str) -> list[bytes]:
        jobs = [(self.source, kind) for kind in kinds]  # so that an edited source is drawn anew
        if missing := [job for job in jobs if job not in self._rendered]:
            self._rendered.update(zip(missing, layout.render(missing), strict=True))
        return [self._rendered[job] for job in jobs]

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        # A notebook that is not trusted shows no SVG, and falls back on the PNG.
        png = self._render("svg", "preview")[1]
        width = int.from_bytes(png[16:20]) * 96 // layout.PNG_DPI
        data = {"image/svg+xml": _fitted(self.svg), "image/png": base64.b64encode(png).decode()}
        return data, {"image/png": {"width": width}}

    def __repr__(self) -> str:
        return f"<Picture of {self._summary}: .save('graph.svg') writes it>"


def clean_svg(raw: bytes) -> str:
    """Graphviz's SVG without its preamble, its comments, and the tooltips that show its ids."""
    text = raw.decode()
    text = re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", text[text.index("<svg") :], flags=re.S)
    font = f' font-family="{dot.FONT}"'  # once is enough
    text = text.replace(font, "").replace(" xmlns=", f'{font} class="ag-picture" xmlns=', 1)
    return text.replace(">\n", f">\n<style>{DARK_STYLE}</style>\n", 1)


def _fitted(svg: str) -> str:
    """JupyterLab cuts off an SVG that is wider than its cell, but fits one that has no size."""
    size = re.match(r'<svg width="(\d+)pt" height="(\d+)pt"\s+viewBox="[^"]*"', svg)
    if size is None or int(size[1]) <= NARROW_CELL:
        return svg
    return f'<svg viewBox="0 0 {max(int(size[1]), WIDE_CELL)} {size[2]}"{svg[size.end() :]}'


@collector_paused()
def draw(
    *nodes: Node,
    titles: str | Sequence[str] | None = None,
    mark: Node | None = None,
    grades: Mapping[Node, str] | None = None,
    wrt: Node | Iterable[Node] | None = None,
    show: Literal["both", "forward", "backward"] = "both",
    direction: Direction | None = None,
    depth: int | None = None,
    fold: Any = (),
    unfold: Any = (),
    budget: float | None = None,
) -> Picture:
    """Draw the graph behind a node, with each value and gradient. Several are drawn side by side.

    titles     one for each graph
    mark       a node to highlight; it is never folded away
    grades     colours nodes as "right", "wrong" or "inherited", as `ag.grade` does
    wrt        keep only the paths from this node, from these, or from a module's parameters
    show       "forward" has values alone. "backward" turns the arrows round and writes on each
               what it carries; it runs a pass of its own, and needs no `backward()` first.
    direction  "LR", "TB", "RL" or "BT"; by default, whichever suits the graph
    depth      how many levels of groups (modules, composed functions) are open; 0 folds all
    fold       groups to fold, and `unfold` groups to keep open: names or modules
    budget     a graph of more nodes than this is folded, and its repeats are rolled into "× N";
               by default that happens to any graph that would not fit on one page
    """
    roots = [as_node(node, "draw") for node in nodes]
    names = titles_for(roots, titles, "draw")
    if show not in ("both", "forward", "backward"):
        raise ValueError(f"draw: show must be 'both', 'forward' or 'backward', got {show!r}")
    if grades and not set(grades.values()) <= GRADES.keys():
        raise ValueError(f"draw: each of the grades must be one of {', '.join(GRADES)}")

    graphs = graphs_of(roots, as_nodes(wrt, "wrt"))
    choice = Choice(graphs, budget, fold, unfold, mark)
    scenes = [choice.scene(graph, depth) for graph in graphs]
    return picture_of(scenes, names, show, grades or {}, direction, one_page=budget is None)


def picture_of(
    scenes: Sequence[Scene],
    titles: Sequence[str],
    show: str,
    grades: Mapping[Node, str],
    direction: Direction | None,
    one_page: bool,
) -> Picture:
    """The scenes side by side."""
    panels = [_panel(s, title, show, grades) for s, title in zip(scenes, titles, strict=True)]
    summary = " and ".join(f"{len(scene.graph):,}" for scene in scenes) + " nodes"
    return Picture(dot.write(panels, direction, one_page=one_page), summary)


def titles_for(roots: Sequence[Node], titles: str | Sequence[str] | None, name: str) -> list[str]:
    """A title for each graph, or an empty one. Errors begin with `name`."""
    if not roots:
        raise TypeError(f"{name}: needs a node to {name}")
    given = [titles] if isinstance(titles, str) else [""] * len(roots) if titles is None else titles
    if len(given) != len(roots):
        raise ValueError(f"{name}: {len(given)} titles for {len(roots)} graphs")
    return [title and one_line(title) for title in given]


def _panel(scene: Scene, title: str, show: str, grades: Mapping[Node, str]) -> dot.Panel:
    graph = scene.graph
    notes = [scene.note()]
    gradient_of: Any = None
    carried, flow = None, Flow(graph)
    if not graph.root.requires_grad:
        notes.append("not tracked: nothing was recorded behind this node")
    elif show == "backward":
        gradient_of = flow.gradient
        carried = flow.along(scene)
        notes.append(flow.caveat)
    elif show == "both" and has_run(graph):
        gradient_of = partial(held, graph)
    elif show == "both":
        notes.append("no gradients yet: call backward()")
    faces = [face(scene, card, gradient_of) for card in scene.cards]
    faces = _with_faults(scene, faces, flow)
    graded = {graph.find(node): grade for node, grade in grades.items()}
    for c, card in enumerate(scene.cards if grades else ()):
        found = set(map(graded.get, card.members))
        faces[c] = faces[c]._replace(grade=next((grade for grade in GRADES if grade in found), ""))
    return dot.Panel(scene, faces, title, notes, carried)


def _with_faults(scene: Scene, faces: list[Face], flow: Flow) -> list[Face]:
    bad_gradient = [f.gradient is not None and not np.isfinite(f.gradient).all() for f in faces]
    if not any(bad_gradient) and all(np.isfinite(f.value).all() for f in faces):
        return faces
    faces = [
        f._replace(
            faulty=bad or bool(np.isnan(f.value).any()) or not flow.spoilt.isdisjoint(card.shown)
        )
        for f, card, bad in zip(faces, scene.cards, bad_gradient, strict=True)
    ]
    origin = flow.origin
    shown = origin and (origin.kind == "forward" or any(bad_gradient))
    if origin and shown and (i := scene.graph.find(origin.node)) is not None:
        card, text = scene.cards[c := scene.card_of[i]], flow.beginning()
        if card.count > 1:
            rounds = list(dict.fromkeys(map(scene.unit, card.members)))
            text += f", round {rounds.index(scene.unit(i)) + 1:,}"
        faces[c] = faces[c]._replace(faulty=True, origin=text)
    return faces
