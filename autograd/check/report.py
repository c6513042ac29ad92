"""What all reports share: a verdict, a table and notes, as text and as HTML."""

import re
import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any

from ..view import markup
from ..view.numerals import entry as entry

Table = Sequence[Sequence[str]]  # the first row is the heading

# No colour is set but the badge's, so the page's own theme, light or dark, shows through.
_NOTE = "margin:.3em 0;max-width:58em;font-size:90%;opacity:.8"
_BADGE = "padding:.1em .55em;border-radius:.3em;color:#fff;font-weight:600;margin-right:.4em"


class Report:
    """The result of a check. It is true if `ok`, and prints as its `verdict`, tables and notes."""

    ok: bool
    checked = True  # false if there is no verdict either way, and then `ok` is false too
    verdict: str
    notes: Sequence[str] = ()
    _badges = ("FAIL", "OK")

    def _tables(self) -> Sequence[Table]:
        return ()

    @property
    def _badge(self) -> str:
        return self._badges[self.ok] if self.checked else "NOT CHECKED"

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        parts = [_wrapped(f"{self._badge}: {self.verdict}")]
        parts += [_text_table(table) for table in self._tables()]
        parts += ["\n".join(map(_wrapped, self.notes))] if self.notes else []
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        # pytest shows 120 characters from each end of this, so the verdict leads.
        return str(self)

    def _repr_html_(self) -> str:
        colour = "#1a7f37" if self.ok else "#cf222e" if self.checked else "#9a6700"
        badge = f'<span style="{_BADGE};background:{colour}"><b>{self._badge}</b></span>'
        parts = [f'<div style="margin:.5em 0;max-width:52em">{badge} {_html(self.verdict)}</div>']
        parts += [markup.table(table) for table in self._tables()]
        parts += [f'<div style="{_NOTE}">{_html(note)}</div>' for note in self.notes]
        # The classes keep MathJax away from a label that holds dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def _html(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


def _text_table(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in table
    ]
    return "\n".join(lines)


def number(x: Any, digits: int = 7) -> str:
    """A float or an exact number, briefly. An exact one may lie far outside the floats' range."""
    if hasattr(x, "context") and x and not 1e-300 < abs(x) < 1e300:
        return str(x.context.nstr(x, digits)).removeprefix("+")
    return f"{float(x) + 0.0:.{digits}g}"


def apart(a: Any, b: Any) -> tuple[str, str]:
    """Two numbers, with enough digits to show that they differ."""
    for digits in (4, 8, 12, 17):
        if number(a, digits) != number(b, digits):
            return number(a, digits), number(b, digits)
    return number(a), f"{number(a)} {'+' if b > a else '-'} {number(abs(b - a), 3)}"


def listed(names: Sequence[str]) -> str:
    """`x, w and b`; or the first few of many."""
    *first, last = names if len(names) <= 6 else [*names[:5], f"{len(names) - 5} more"]
    return f"{', '.join(first)} and {last}" if first else last
