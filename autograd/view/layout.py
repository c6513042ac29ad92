"""Runs Graphviz, which pygraphviz bundles, in a process of its own so that it can be stopped.

This file is also that process's script, so it imports nothing from the engine.
"""

import pickle
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec

TIME_LIMIT = 20.0  # seconds
MAX_CARDS = 3000
PNG_DPI = 144
# A larger picture is scaled down to these inches. A preview is the PNG that a notebook stores.
PNG_SIZES = {"png": "40,40", "preview": "9,12"}

ADVICE = (
    "Narrow it: leave budget= at its default so that the graph is folded, fold groups with "
    "depth=0, keep only the paths to one input with wrt=x, or start from an earlier node"
)
WITHOUT_IT = "`ag.draw(...).source` is the graph as DOT, which any Graphviz can draw"
_DID_NOT_LOAD = 78  # an exit status that neither Python nor an abort gives


def render(jobs: Sequence[tuple[str, str]]) -> list[bytes]:
    """Lay out and render each (DOT source, format)."""
    if find_spec("pygraphviz") is None:  # asked here, since Pyodide cannot start a process
        raise ImportError(
            "drawing needs pygraphviz, which is not installed: pip install pygraphviz. Where it "
            f"has no wheel (Windows on Arm, free-threaded Python, Pyodide), {WITHOUT_IT}"
        )
    try:
        done = subprocess.run(
            [sys.executable, "-P", __file__],
            input=pickle.dumps(list(jobs)),
            capture_output=True,
            timeout=TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"the layout was stopped after {TIME_LIMIT:g} s. {ADVICE}") from None
    if done.returncode:
        error = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if done.returncode == _DID_NOT_LOAD:
            raise ImportError(
                f"pygraphviz did not load ({error}). On a slim Linux it needs libX11 and glib: "
                "apt-get install libx11-6 libxext6 libxrender1 libglib2.0-0 libexpat1. "
                f"Without it, {WITHOUT_IT}"
            )
        raise RuntimeError(f"Graphviz could not lay out the graph ({error}). {ADVICE}")
    return list(pickle.loads(done.stdout))


def _serve() -> None:
    try:
        import pygraphviz
    except (ImportError, OSError) as error:
        print(*str(error).split(), file=sys.stderr)  # on one line
        sys.exit(_DID_NOT_LOAD)

    results = []
    for source, kind in pickle.load(sys.stdin.buffer):
        graph = pygraphviz.AGraph(string=source)
        if kind in PNG_SIZES:
            graph.graph_attr.update(dpi=PNG_DPI, size=PNG_SIZES[kind])
        results.append(graph.draw(format="png" if kind in PNG_SIZES else kind, prog="dot"))
    pickle.dump(results, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
