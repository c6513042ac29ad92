"""Writes a term as plain text or as LaTeX, with its names or with their numbers."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..fused import options
from ..op import Op
from ..ops import elementwise as ew, indexing, matmul, reductions, shapes
from ..ops.pooling import avg_pool_op
from . import numerals
from .graph import WIDE
from .terms import Term, ones

COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)  # how tightly each binds
Written = tuple[str, int]

# 1(y, j): 1 for the class j that the label y names, and 0 for the others.
indicator = Op("1", lambda y, j: (y == j) * 1.0, elementwise=True)

FUNCTIONS = {"sigmoid": "σ", "expit": "σ", "sech2": "sech²", "sum": "Σ"}
OPERATORS = {"-": "−", "*": "·", "<=": "≤", ">=": "≥", "==": "=", "!=": "≠", "&": "and", "|": "or"}
SUPERSCRIPTS = str.maketrans("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
LEVELS = {"+": SUM, "-": SUM, "*": PRODUCT, "@": PRODUCT}
LOGICAL = ("&", "|", "^")
USUAL = {"ddof": 0, "reduction": "mean", "groups": 1}  # options that go without saying

# From this position on, an op's operands are not those of the function that the user called.
KEYWORDS: dict[Op, tuple[int, *tuple[str, ...]]] = {
    options.labelled: (2, "row_weights", "divisor"),
    options.soft: (2, "divisor"),
    options.weighted_binary: (2, "weight", "pos_weight"),
    avg_pool_op: (1, "divisor"),
}


def stands_as_number(term: Term) -> bool:
    """Whether a term gives way to its value when a formula is written with numbers."""
    from_arrays = not term.shape and any(arg.shape for arg in term.args)
    return term.op is None or term.name is not None or from_arrays or term.op is indicator


class Text:
    """Plain text. With `numbers`, each name gives way to its value."""

    def __init__(self, numbers: bool = False, digits: int = numerals.DIGITS) -> None:
        self.numbers, self.digits = numbers, digits

    def words(self, text: str) -> str:
        return text

    def symbol(self, name: str) -> str:
        """A name inside a formula, where a label such as x*w must read as one thing."""
        bracketed = re.fullmatch(r"\([^()]*\)(\.grad)?", name)
        return f"({name})" if re.search(r"[-+*/ <>=]", name) and not bracketed else name

    def value(self, x: Any) -> str:
        return numerals.brief(x, self.digits)

    def bracket(self, text: str) -> str:
        return f"({text})"

    def function(self, name: str) -> str:
        return FUNCTIONS.get(name, name)

    def operator(self, symbol: str) -> str:
        return f" {OPERATORS.get(symbol, symbol)} "

    def derivative(self, top: str, bottom: str) -> str:
        return f"∂{self.symbol(top)}/∂{self.symbol(bottom)}"

    def along(self, derivative: str, path: str) -> str:
        """A derivative along one path, where there are others."""
        return f"{derivative}|{path}"

    def quotient(self, top: Term, bottom: Term) -> Written:
        return f"{self.tight(top, PRODUCT)} / {self.tight(bottom, POWER)}", PRODUCT

    def raised(self, base: str, exponent: Term | None) -> str:
        """A power; with no exponent, the transpose."""
        if exponent is None:
            return f"{base}ᵀ"
        if re.fullmatch(r"−?\d+", text := self.write(exponent)):
            return base + text.translate(SUPERSCRIPTS)
        return f"{base}^{self.tight(exponent, ATOM)}"

    def write(self, term: Term) -> str:
        """The whole term."""
        return self.tight(term, SUM)

    def tight(self, term: Term, level: int, first: bool = True) -> str:
        """The term, in brackets if it binds less tightly than `level` or would follow a sign."""
        text, binding = self.bound(term)
        if binding == COMPARISON < level:  # as a number: 1 where it holds, and 0 elsewhere
            return self.function(indicator.name) + self.bracket(text)
        return self.bracket(text) if binding < level or (not first and text[0] in "−-") else text

    def bound(self, term: Term) -> Written:
        """The term, and how tightly it binds."""
        op, args = term.op, term.args
        if op is None or term.name is not None or (self.numbers and stands_as_number(term)):
            return self._leaf(term)
        if op is ew.negative:
            return self.operator("-").strip() + self.tight(args[0], PRODUCT, False), SIGN
        if op is ew.divide or op is reductions.direction:
            return self.quotient(*args)
        if op is ew.power:
            return self.raised(self.tight(args[0], ATOM), args[1]), POWER
        if op is shapes.transpose_op and _swaps_last_two(term.params["axes"]):
            return self.raised(self.tight(args[0], ATOM), None), POWER
        if op in (indexing.getitem, indexing.gather, indexing.pick):
            key = term.params["key"] if "key" in term.params else _in_each_row(args[0])
            return f"{self.tight(args[0], ATOM)}[{self._key(key, args[1:])}]", ATOM
        if op in (indexing.assemble, indexing.scatter, indexing.replace) and len(args) <= WIDE:
            return self.bracket(self._placed(term)), ATOM
        if op is matmul.weighted_sum_op and len(args) <= 2 * WIDE:
            n = len(args) // 2
            pairs = zip(args[1 : n + 1], args[n + 1 :], strict=True)
            terms = [*(Term(None, None, ew.multiply, pair) for pair in pairs), args[0]]
            return " + ".join(self.tight(x, SUM, x is terms[0]) for x in terms), SUM
        if op.symbol is not None and len(args) == 2:
            level = LEVELS.get(op.symbol, COMPARISON)
            regroups = op.symbol in "+*" and args[1].op is op
            if level == COMPARISON:
                left, right = (self._compared(x, op) for x in args)
            else:
                left = self.tight(args[0], level)
                right = self.tight(args[1], level if regroups else level + 1, False)
            return left + self.operator(op.symbol) + right, level
        if op is reductions.sum_op and (whole := _as_one_sum(term)) is not term:
            return self.bound(whole)
        many = len(args) > 2 * WIDE
        parts = [self.words("…")] if many else [self.write(arg) for arg in args]
        if op is ew.where:
            parts[0] = self.bound(args[0])[0]
        if op is shapes.stack_op and not term.params["axis"]:
            return f"[{', '.join(parts)}]", ATOM
        if op in KEYWORDS:
            first, *names = KEYWORDS[op]
            extras = zip(names, args[first:], parts[first:], strict=False)
            parts[first:] = [
                self.words(f"{name} ") + text for name, x, text in extras if _matters(term, name, x)
            ]
        parts += map(self.words, _options(term))
        return self.function(op.name) + self.bracket(", ".join(parts)), ATOM

    def _compared(self, term: Term, op: Op) -> str:
        """One side of a comparison or of a condition: a and (b or c)."""
        text, binding = self.bound(term)
        if binding > COMPARISON or term.op is None:
            return text
        if op.symbol not in LOGICAL:
            return self.tight(term, SUM)
        return self.bracket(text) if term.op.symbol in LOGICAL and term.op is not op else text

    def _placed(self, term: Term) -> str:
        """The gradient of an index: what was read gets its part, and the other entries none."""
        args, rest, word = term.args, "0", "at"
        if term.op is indexing.assemble:
            pieces = [(x, self._key(k, ())) for x, k in zip(args, term.params["keys"], strict=True)]
        elif term.op is indexing.scatter:
            pieces, word = [(args[0], self._key(term.params["key"], args[1:]))], "added at"
        else:
            pieces, rest = [(args[2], self._key(_in_each_row(term), args[1:]))], self.write(args[0])
        placed = [f"{self.write(x)}{self.words(f' {word} ')}[{key}]" for x, key in pieces]
        return ", ".join([*placed, rest + self.words(" elsewhere")])

    def _leaf(self, term: Term) -> Written:
        if isinstance(term.name, tuple) and not self.numbers:
            top, bottom, *path = term.name
            text = self.derivative(top, bottom)
            return self.along(text, path[0]) if path else text, POWER
        if isinstance(term.name, str) and not self.numbers:
            return self.symbol(term.name), ATOM
        value = term.value if term.literal is None else term.literal
        plain = numerals.brief(value, self.digits)
        return self.value(value), SIGN if plain[0] == "−" or "e" in plain else ATOM

    def _key(self, key: Sequence[Any], arrays: Sequence[Term]) -> str:
        remaining = iter(arrays)
        parts = []
        for part in key:
            if isinstance(part, slice):
                bounds = (part.start, part.stop, part.step)[: 2 if part.step is None else 3]
                parts.append(self.words(":".join("" if b is None else str(b) for b in bounds)))
            elif part == indexing.ARRAY:
                parts.append(self.write(next(remaining)))
            else:
                parts.append(self.words("…" if part is Ellipsis else str(part)))
        return ", ".join(parts)


def _matters(term: Term, keyword: str, x: Term) -> bool:
    """Whether an operand is other than what a reader would assume."""
    if keyword != "divisor":
        return x.literal != 1
    if "grid" in term.params:
        return bool(np.any(x.value != np.prod(term.params["grid"].size)))
    return term.params.get("reduction") == "mean"


def _as_one_sum(term: Term) -> Term:
    """A printed sum keeps its axis, so Σ(Σ(x, axis 0), axis 1) would name the wrong second one."""
    inner = term.args[0]
    if inner.op is not reductions.sum_op or inner.name is not None or inner.params["keepdims"]:
        return term
    first = inner.params["axis"]
    left = [a for a in range(len(inner.args[0].shape)) if a not in first]
    axes = sorted([*first, *(left[a] for a in term.params["axis"])])
    return _as_one_sum(Term(term.value, None, term.op, inner.args, {**term.params, "axis": axes}))


def _in_each_row(x: Term) -> tuple[Any, ...]:
    """The index of a label's entry. For a matrix, x[y] would mean whole rows."""
    return ("row", indexing.ARRAY) if len(x.shape) > 1 else (indexing.ARRAY,)


def _swaps_last_two(axes: Sequence[int]) -> bool:
    n = len(axes)
    return tuple(axes) == (*range(n - 2), n - 1, n - 2)


def _options(term: Term) -> Iterator[str]:
    """The op's keyword arguments, but for those that a reader would assume."""
    assert term.op is not None
    ndim = max((len(x.shape) for x in term.args), default=0)
    for name, x in term.params.items():
        if name == "keepdims":  # a formula reads as if the axis were kept
            continue
        if name == "axis":
            # A reduction takes every axis unless it says otherwise, and a softmax the last.
            axes = [a % max(ndim, 1) for a in np.ravel(x if x is not None else range(ndim))]
            last = [ndim - 1] if term.op.kind == "fused" else None
            if ndim and axes != ([*range(ndim)] if "keepdims" in term.params else last):
                yield f"axis {', '.join(map(str, axes if x is None else np.ravel(x)))}"
        elif name in ("shape", "axes"):
            if term.op.kind != "fused":  # on a list of Values, that is the list's own
                yield str(x).strip("(,)") if term.op is ones else str(x)
        elif isinstance(x, int | float | str | tuple) and USUAL.get(name) != x:
            yield f"{name} {numerals.number(x) if isinstance(x, float) else x}"


# Renderers disagree about escapes inside \text{}, so these are written outside it.
SPECIALS = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\backslash ", "^": r"\hat{\ }", "~": r"{\sim}", "<": r"{\lt}", ">": r"{\gt}",
}  # fmt: skip
LATEX_OPERATORS = {
    "*": r"\cdot", "@": r"\,", "<": r"\lt", ">": r"\gt", "<=": r"\le", ">=": r"\ge", "==": "=",
    "!=": r"\ne", "&": r"\land", "|": r"\lor", "^": r"\oplus",
}  # fmt: skip
LATEX_FUNCTIONS = {
    "sigmoid": r"\sigma", "expit": r"\sigma", "sech2": r"\mathrm{sech}^2",
    "sum": r"\textstyle\sum", "1": r"\mathbb{1}",
}  # fmt: skip


class Latex(Text):
    """LaTeX, as MathJax and KaTeX read it."""

    def words(self, text: str) -> str:
        pieces = filter(None, re.split(f"([{re.escape(''.join(SPECIALS))}])", text))
        return "".join(SPECIALS.get(piece) or rf"\text{{{piece}}}" for piece in pieces)

    def _name(self, name: str) -> str:
        if re.match(r"\d+\.[A-Za-z]", name):  # in a product, 2.weight would read as 2 × weight
            return self.words(name).replace(r"\text{", r"\texttt{")
        if match := re.fullmatch(r"([A-Za-z])([0-9]*)", name):
            return f"{match[1]}_{{{match[2]}}}" if match[2] else match[1]
        return self.words(name)

    def symbol(self, name: str) -> str:
        return self._name(name) if super().symbol(name) == name else f"({self._name(name)})"

    def value(self, x: Any) -> str:
        x = np.asarray(x)
        if x.ndim and numerals.listable(x):
            rows = (" & ".join(map(self.value, row)) for row in np.atleast_2d(x))
            return r"\begin{bmatrix}" + r" \\ ".join(rows) + r"\end{bmatrix}"
        text = numerals.brief(x, self.digits)
        if x.ndim or text == "NaN":
            return self.words(text)
        text = text.replace("−", "-").replace("∞", r"\infty")
        return re.sub(r"e(-?\d+)", r"{\\times}10^{\1}", text)

    def bracket(self, text: str) -> str:
        return rf"\left({text}\right)" if r"\frac" in text else f"({text})"

    def function(self, name: str) -> str:
        return LATEX_FUNCTIONS.get(name) or self.words(name)

    def operator(self, symbol: str) -> str:
        return f" {LATEX_OPERATORS.get(symbol, symbol)} "

    def derivative(self, top: str, bottom: str) -> str:
        return rf"\frac{{\partial {self.symbol(top)}}}{{\partial {self.symbol(bottom)}}}"

    def along(self, derivative: str, path: str) -> str:
        return rf"\left.{derivative}\right|_{{{self.words(path)}}}"

    def quotient(self, top: Term, bottom: Term) -> Written:
        return rf"\frac{{{self.write(top)}}}{{{self.write(bottom)}}}", POWER

    def raised(self, base: str, exponent: Term | None) -> str:
        above = r"\top" if exponent is None else self.write(exponent)
        return f"{{{base}}}^{{{above}}}"
