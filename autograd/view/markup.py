"""HTML for notebooks that is still readable once it has been sanitised.

JupyterLab's export keeps div, span, table, tr, td, b and code, and their classes. It drops every
style, and prints any other tag as its source. So a picture has to be an output of its own.
"""

from collections.abc import Sequence
from html import escape
from importlib import import_module
from typing import Any

# No colour is set, so the page's own theme, light or dark, shows through.
_CELL = "padding:.2em .7em;border:0;border-bottom:1px solid #8884;background:none;color:inherit"


def table(rows: Sequence[Sequence[str]]) -> str:
    """A table of text. The first row is the heading."""
    lines = []
    for i, row in enumerate(rows):
        texts = [escape(cell) if i else f"<b>{escape(cell)}</b>" for cell in row]
        cells = "".join(
            f'<td style="{_CELL};text-align:{"right" if j else "left"}">{text}</td>'
            for j, text in enumerate(texts)
        )
        lines.append(f'<tr style="background:none">{cells}</tr>')
    style = "border-collapse:collapse;margin:.7em 0;font-variant-numeric:tabular-nums;color:inherit"
    return f'<div style="overflow-x:auto"><table style="{style}">{"".join(lines)}</table></div>'


def unless_sanitised(rich: str, plain: str = "") -> str:
    """`rich`, which has other tags; or `plain`, where a sanitiser has been at work.

    Jupyter's own class hides the first, and only a style, which a sanitiser drops, shows it.
    """
    hide = "<style>div:has(>iframe)+.glassgrad-still{display:none}</style>" * bool(plain)
    return (
        f'<div class="lm-Widget lm-mod-hidden" style="display:block!important">{rich}{hide}</div>'
        f'<div class="glassgrad-still tex2jax_ignore mathjax_ignore">{plain}</div>'
    )


def publish(data: dict[str, Any], metadata: dict[str, Any] | None = None) -> None:
    """Add one output to the cell that is running. Only IPython leads here."""
    import_module("IPython.display").display(data, metadata=metadata, raw=True)
