"""Says what was replaced, in the user's names."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from itertools import islice
from typing import Any, NamedTuple

from ..node import Node, topological_order
from ..operands.tree import branches
from ..ops import elementwise as e, indexing, shapes
from .expressions import Expr, behind
from .graph import Plan, Replacement
from .language import ALONG_ROWS, REDUCTIONS, parsed
from .plain import Noted

Namer = Callable[[Any], str | None]
_PRIVATE = ("times", "weighted", "log1mexp", "log_cosh", "sech2", "log_mixture")
_MAX_LINES = 20
_MAX_ITEMS = 1000  # of one list, that are given names
_MAX_LENGTH = 32  # of a formula that stands for a variable with no name


class Repair(NamedTuple):
    """One line of a report."""

    name: str  # of the function that was recognised
    result: str | None  # the user's name for its result
    before: str
    after: str
    why: str


class FuseReport:
    """What the latest call replaced. `repairs` counts each different `Repair`."""

    def __init__(self, title: str, repairs: Iterable[Repair] | None) -> None:
        self.title, self.called = title, repairs is not None
        self.repairs = Counter(repairs or ())

    @property
    def names(self) -> list[str]:
        """The functions that were recognised, in order, each one once."""
        return list(dict.fromkeys(repair.name for repair in self.repairs))

    def __repr__(self) -> str:
        if not self.called:
            return f"{self.title} has not been called yet."
        n = self.repairs.total()
        if not n:
            return f"{self.title}: no textbook form was found, and nothing was replaced."
        lines = [f"{self.title}: {n} replacement{'s' * (n > 1)}"]
        for (name, result, before, after, why), times in islice(self.repairs.items(), _MAX_LINES):
            where = f", in {result}" * bool(result) + f", {times} times" * (times > 1)
            lines += ["", f"{name}{where}", f"  was  {before}", f"  now  {after}", f"  why  {why}"]
        if (more := len(self.repairs) - _MAX_LINES) > 0:
            lines += ["", f"and {more} more, in `.repairs`"]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{escape(repr(self))}</pre>'


def namer(variables: Mapping[str, Any]) -> Namer:
    """Knows a node by its label, or else by the first of these variables that holds it."""
    names: dict[int, str] = {}
    waiting = [(name, x, 0) for name, x in variables.items()]
    for name, x, depth in waiting:
        if isinstance(x, Noted):
            x = x.node
        if isinstance(x, Node) or hasattr(type(x), "dtype"):
            names.setdefault(id(x), name)
        elif hasattr(type(x), "named_parameters") and not depth:
            waiting += [(f"{name}.{path}", p, 2) for path, p in x.named_parameters()]
        elif depth < 2 and len(waiting) < 20 * _MAX_ITEMS:
            items = islice(branches(x) or (), _MAX_ITEMS)
            waiting += [(f"{name}[{key!r}]", item, depth + 1) for key, item in items]
    return lambda x: str(x.label) if isinstance(x, Node) and x.label else names.get(id(x))


def _spelt(x: Expr, name_of: Namer, depth: int = 3) -> str | None:
    """The user's name for x, or a short formula in their names."""
    if x.number is not None:
        return f"{x.number:g}"
    if x.node is not None and (name := name_of(x.node)):
        return name
    if x.op is None or not depth:
        return None
    if x.op is shapes.stack_op:
        ends = [_spelt(item, name_of, depth - 1) for item in (x.args[0], x.args[-1])]
        if ends[0] is None or ends[1] is None:
            return None
        whole = ends[0].removesuffix("[0]")
        if ends[1] == f"{whole}[{len(x.args) - 1}]":
            return whole
        return f"[{ends[0]}, {'..., ' * (len(x.args) > 2)}{ends[1]}]"
    parts = []
    for arg in x.args[:3]:
        if (text := _spelt(arg, name_of, depth - 1)) is None:
            return None
        parts.append(_bracketed(text) if getattr(x.op, "symbol", None) else text)
    if x.op is shapes.broadcast_op:
        return parts[0]
    if x.op is e.negative:
        return f"-{parts[0]}"
    if getattr(x.op, "symbol", None):
        return f" {x.op.symbol} ".join(parts)
    return f"{x.op.__name__}({', '.join(parts)})" if not x.params and len(x.args) < 4 else None


def _bracketed(text: str) -> str:
    return f"({text})" if " " in text and text[0] != "[" else text


def _written(formula: str, found: Replacement, name_of: Namer, prefix: str = "") -> str:
    """A formula of the table, with the user's names for its variables."""
    texts = {letter: _text(letter, x, name_of) for letter, x in found.bound.items()}
    axis = ""
    if found.axes not in ((), (-1,)):
        ndim = max(len(x.shape) for x in found.bound.values())
        axes = tuple(a + ndim for a in found.axes)
        axis = str(axes[0] if len(axes) == 1 else axes)
    return ast.unparse(_renamed(parsed(formula), True, texts, axis, prefix))


def _text(letter: str, x: Expr, name_of: Namer) -> str:
    if letter == "y" and x.op is indexing.getitem:
        return str([part for part in x.params["key"] if type(part) is int][-1])
    text = _spelt(x, name_of) if x.number is None else None
    if text is not None and len(text) <= _MAX_LENGTH:
        return text
    return f"-{letter}" if x.op is e.negative else letter


def _renamed(tree: Any, alone: bool, texts: dict[str, str], axis: str, prefix: str) -> Any:
    def inner(tree: Any, alone: bool = False) -> Any:
        return _renamed(tree, alone, texts, axis, prefix)

    match tree:
        case ast.UnaryOp(ast.USub(), ast.Name(letter)) if re.fullmatch(r"-\S+", texts[letter]):
            return ast.Name(texts[letter][1:])
        case ast.Name(letter):
            return ast.Name(texts[letter] if alone else _bracketed(texts[letter]))
        case ast.UnaryOp(operator, x):
            return ast.UnaryOp(operator, inner(x))
        case ast.BinOp(a, operator, b):
            return ast.BinOp(inner(a), operator, inner(b))
        case ast.Subscript(z, y):
            return ast.Subscript(inner(z), inner(y, True))
        case ast.Call(ast.Name(name), args):
            has_axis = axis and name in (*ALONG_ROWS, *REDUCTIONS, "cross_entropy")
            options = [ast.keyword("axis", ast.Name(axis))] if has_axis else []
            shown = ast.Name(name if name == "len" else prefix + name)
            return ast.Call(shown, [inner(x, True) for x in args], options)
    return tree


def repair_of(found: Replacement, name_of: Namer) -> Repair:
    before, after = (_written(text, found, name_of) for text in (found.pattern, found.replacement))
    return Repair(found.name, name_of(found.node), before, after, found.why)


def advice(outputs: Sequence[Node], culprit: Node | None) -> str:
    """A sentence on the largest textbook stretch around `culprit`; with None, on the last one."""
    for found in reversed(Plan(outputs, 0, {}).replacements()):
        if found.name in ("log1p", "expm1") if culprit is None else not _holds(found, culprit):
            continue
        labels = namer({})
        before = _written(found.pattern, found, labels)
        if any(f"{name}(" in found.replacement for name in _PRIVATE):
            after = "wrap the function in `ag.fuse`"
        else:
            after = f"use `{_written(found.replacement, found, labels, 'ag.')}`"
        return f"This graph spells out {found.name} step by step: for `{before}`, {after}."
    return ""


def _holds(found: Replacement, culprit: Node) -> bool:
    if culprit.birth > found.node.birth:
        return False
    starts = [x for letter, x in found.bound.items() if letter != "y"]
    inputs = {arg.node for x in behind(starts, _is_recorded) for arg in x.args if _is_recorded(arg)}
    inputs |= {x.node for x in starts if _is_recorded(x)}
    return culprit in set(topological_order([found.node], inputs.__contains__)) - inputs


def _is_recorded(x: Expr) -> bool:
    return isinstance(x.node, Node)
