"""`explore`: a page that steps through the forward pass and then the backward pass."""

import html
import json
import os
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from ..collector import collector_paused
from ..node import Node
from . import dot, layout
from .flow import Flow
from .folding import BUDGET, Choice
from .graph import as_node, as_nodes, graphs_of
from .picture import Direction, clean_svg
from .storyboard import Storyboard

MAX_VIEWS = 4


class Explorer:
    """One self-contained web page, `.html`. It shows itself in a notebook."""

    def __init__(self, page: str, title: str, height: int) -> None:
        self.html = page
        self._title, self._height = title, height

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page to a .html file, and return the path."""
        path = Path(path).expanduser()
        if path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"save: the name must end in .html; got {path}")
        path.write_text(self.html, encoding="utf-8")
        return path

    def _repr_html_(self) -> str:
        # A frame keeps the notebook's styles, keys and LaTeX out of the page.
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" title="{html.escape(self._title)}" '
            f'sandbox="allow-scripts" style="width:100%;height:{self._height}px;border:0">'
            "Run this cell, or trust the notebook, to see the explorer.</iframe>"
        )

    def __repr__(self) -> str:
        return f"<Explorer of {self._title}: .save('graph.html') writes it>"


@collector_paused()
def explore(
    node: Node,
    *,
    wrt: Node | Iterable[Node] | None = None,
    direction: Direction | None = None,
    depth: int | None = None,
    fold: Any = (),
    unfold: Any = (),
    budget: float = BUDGET,
    height: int = 600,
) -> Explorer:
    """Step through the forward and backward passes of the graph behind `node`, in a web page.

    The page needs no network, server or kernel. Its numbers come from a backward pass that the
    engine runs now: no `.grad` is needed or changed. `height` is in pixels, in a notebook; the
    other options are `draw`'s.
    """
    (graph,) = graphs_of([as_node(node, "explore")], as_nodes(wrt, "wrt"))
    choice, flow = Choice([graph], budget, fold, unfold, None), Flow(graph)
    # The page cannot lay out a graph, so it is given one picture for each level of folding.
    scenes = [choice.scene(graph, depth)]
    for level in reversed(range(min(scenes[0].depth, MAX_VIEWS - 1))):
        if len((scene := choice.scene(graph, level)).cards) < len(scenes[-1].cards):
            scenes.append(scene)
    boards = [Storyboard(scene, flow) for scene in scenes]
    sources = [dot.write([board.panel], direction or "LR", interactive=True) for board in boards]
    pictures = layout.render([(source, "svg") for source in sources])
    views = [{"svg": clean_svg(svg), **b.data()} for b, svg in zip(boards, pictures, strict=True)]

    title = graph.names.of(graph.root)
    folder = files(__package__)
    page = Template((folder / "explorer.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        style=(folder / "explorer.css").read_text("utf-8"),
        script=(folder / "explorer.js").read_text("utf-8"),
        data=json.dumps(views, ensure_ascii=False).replace("<", "\\u003c"),  # no </script> inside
    )
    return Explorer(page, title, int(height))
