"""Finds the textbook formulas in a recorded graph, and puts fused or stable forms in their place.

table        the rewrites, as formulas. Start here. `language` reads them
stable       the replacements that have no public name
expressions  the graph as formulas, which can be compared and rearranged
arithmetic   sums and products, in any order and grouping
rows         sums along an axis, entries chosen by a label, and lists of `Value`s as rows
matching     whether a pattern describes an expression
rules        applies the table to one step
graph        `rewrite`: applies it to every step behind some outputs
function     `fuse`, with `plain` for arguments that are not tracked
report       what was replaced, and `diagnose`'s advice
"""

from .function import fuse
from .graph import Replacement, rewrite
from .report import advice

__all__ = ["Replacement", "advice", "fuse", "rewrite"]
