"""`plot_layers`: a network's activations and their gradients, layer by layer."""

import io
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..collector import collector_paused
from ..node import Node
from ..operands import Array, quiet, shape_of
from .flow import Flow
from .graph import Graph, as_node, graphs_of
from .numerals import number, together

# How far an output lies towards either of its limits, from 0 to 1.
SQUASHING: dict[str, Any] = {"sigmoid": lambda y: abs(2 * y - 1), "tanh": abs}
SATURATED = 0.97  # from here on the slope is under 6% of its largest
ACTIVATIONS = (*SQUASHING, "relu", "gelu", "silu", "softplus")
PRODUCTS = ("linear", "matmul", "weighted_sum")  # these stand for layers that have no activation
MAX_LOOKS = 500  # vertices that are searched for a scalar neuron's weights


class Activations(NamedTuple):
    """One layer's outputs and their gradients, each as one row of numbers."""

    name: str
    values: Array
    gradients: Array
    saturated: float | None  # the share of a sigmoid's or tanh's outputs that are near a limit
    dead: float | None  # the share of a ReLU's units that give 0 for every sample

    @property
    def size(self) -> float:
        """The mean size of the gradients."""
        return float(np.mean(abs(self.gradients))) if self.gradients.size else 0.0


class Layers(tuple[Activations, ...]):
    """The layers, first to last. It prints as a table, and a notebook shows it as a plot."""

    def __repr__(self) -> str:
        width = max(len(layer.name) for layer in self)
        lines = [f"    {'layer':{width}}  mean |gradient|  saturated  dead"]
        for n, layer in enumerate(self, start=1):
            saturated, dead = ("" if x is None else f"{x:.0%}" for x in layer[3:])
            figures = f"{number(layer.size, 3):>15}  {saturated:>9}  {dead:>4}"
            lines.append(f"{n:>3} {layer.name:{width}}  {figures}".rstrip())
        return "\n".join(lines)

    @quiet
    def plot(self) -> Any:
        """The plot, as a matplotlib figure."""
        from matplotlib.figure import Figure  # not pyplot, which would keep the figure for ever
        from matplotlib.ticker import MaxNLocator, PercentFormatter

        figure = Figure(figsize=(min(max(0.4 * len(self), 6), 11), 7), layout="constrained")
        values, sizes, shares = figure.subplots(3, sharex=True, height_ratios=(3, 3, 2))
        places = np.arange(1, len(self) + 1)
        for x, layer in zip(places, self, strict=True):
            _histogram(values, x, layer.values, "C0")
            _histogram(sizes, x, np.log10(abs(layer.gradients)), "C1")
        sizes.plot(places, np.log10([layer.size for layer in self]), "k.-", lw=1, label="mean")
        sizes.legend(frameon=False)
        sizes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        sizes.yaxis.set_major_formatter(lambda power, _: f"$10^{{{power + 0:g}}}$")
        for what, colour in (("saturated", "C4"), ("dead", "C3")):
            known = [(x, getattr(layer, what)) for x, layer in zip(places, self, strict=True)]
            if known := [pair for pair in known if pair[1] is not None]:
                bars = shares.bar(*zip(*known, strict=True), color=colour, label=what)
                if len(self) <= 24:
                    shares.bar_label(bars, [f"{share:.0%}" for _, share in known], fontsize=8)
                shares.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 0.95))
        values.set(ylabel="output")
        sizes.set(ylabel="|gradient|, where it is not 0")
        kinds = ", ".join(dict.fromkeys(layer.name for layer in self))
        shares.set(ylabel="share", ylim=(0, 1.1), xlabel=f"layer ({kinds})")
        shares.yaxis.set_major_formatter(PercentFormatter(1))
        shares.set_xticks(places[:: -(-len(self) // 24)])
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", alpha=0.25)
        return figure

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the plot, in the format that the file's suffix names, and return the path."""
        path = Path(path).expanduser()
        self.plot().savefig(path)
        return path

    def _repr_png_(self) -> bytes:
        self.plot().savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


def _histogram(axes: Any, x: Any, entries: Array, colour: str) -> None:
    """A histogram on its side, centred on x."""
    entries = entries[np.isfinite(entries)].astype(float)
    if not entries.size:
        return
    if np.ptp(entries) <= 1e-9 * np.max(abs(entries)):
        axes.plot([x - 0.4, x + 0.4], [entries[0]] * 2, color=colour)
        return
    counts, edges = np.histogram(entries, int(np.clip(np.sqrt(entries.size), 4, 30)))
    half = np.repeat(0.45 * np.sqrt(counts / counts.max()), 2)  # the root keeps the tails in sight
    axes.fill_betweenx(np.repeat(edges, 2)[1:-1], x - half, x + half, color=colour, lw=0.5)


@collector_paused()
@quiet
def plot_layers(loss: Node) -> Layers:
    """The outputs of each layer behind `loss`, their gradients, and its saturated or dead units.

    A layer is an activation function's results at one depth, in a model or in a plain script.
    The numbers come from a backward pass of its own: no `.grad` is needed or changed.
    """
    (graph,) = graphs_of([as_node(loss, "plot_layers")], [])
    flow = Flow(graph)
    if not (found := _by_depth(graph, ACTIVATIONS) or _by_depth(graph, PRODUCTS)):
        raise ValueError(
            f"plot_layers: this graph has no layer: none of {', '.join(ACTIVATIONS + PRODUCTS)} "
            "was recorded behind the node"
        )
    layers = []
    for (_, name), vertices in sorted(found.items()):
        values = together([graph.value(i) for i in vertices]).ravel()
        gradients = [g for g in map(flow.gradient, vertices) if g is not None] or [np.empty(0)]
        saturated = dead = None
        if name in SQUASHING and values.size:
            saturated = float(np.mean(SQUASHING[name](values) > SATURATED))
        if name == "relu" and values.size:
            dead = _dead(graph, vertices)
        layers.append(
            Activations(name, values.copy(), together(gradients).flatten(), saturated, dead)
        )
    return Layers(layers)


def _by_depth(graph: Graph, kinds: tuple[str, ...]) -> dict[tuple[int, str], list[int]]:
    """The results of these functions, by how many of them lie on the longest path from an input."""
    names = {i: r.op.name for i, r in enumerate(graph.records) if r and r.op.name in kinds}
    for scope in graph.scopes:  # a composed function counts as its fused form does
        names |= dict.fromkeys(scope.outputs if scope.name in kinds else (), scope.name)
    depths: list[int] = []
    found: dict[tuple[int, str], list[int]] = {}
    for i, row in enumerate(graph.inputs):
        depths.append(max((depths[j] for j in row if j >= 0), default=0) + (i in names))
        if i in names:
            found.setdefault((depths[i], names[i]), []).append(i)
    return found


def _dead(graph: Graph, vertices: list[int]) -> float:
    """An array's units lie along its last axis; those of images, along the channels."""
    alive: dict[object, Any] = {}
    for i in vertices:
        y = graph.value(i)
        ndim = len(shape_of(y))
        samples = tuple(a for a in range(ndim) if a != (1 if ndim > 3 else ndim - 1))
        fires = np.any(y != 0, samples)
        unit = _weights_of(graph, i), np.shape(fires)
        alive[unit] = alive.get(unit, False) | fires
    return float(np.mean(~np.concatenate([np.ravel(x) for x in alive.values()])))


def _weights_of(graph: Graph, i: int) -> frozenset[int]:
    """What tells one neuron from another, whichever sample it is given: its own leaves."""
    found, seen = [i], {i}
    for k in found:  # the list grows as we go
        record = graph.records[k]
        if len(found) < MAX_LOOKS and record and (k == i or record.op.name not in ACTIVATIONS):
            found += (fresh := {j for j in graph.inputs[k] if j >= 0} - seen)
            seen |= fresh
    leaves = [k for k in found if not graph.records[k] and graph.tracked(k)]
    return frozenset([k for k in leaves if graph.role(k) == "parameter"] or leaves)
