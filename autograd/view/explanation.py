"""`explain`: the chain rule for one graph, written out as a teacher would."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..collector import collector_paused
from ..node import Node
from ..operands import Number, shape_of
from ..ops.elementwise import add, multiply
from .digits import digits_for
from .flow import Flow, disagreement
from .formulas import Equation, abbreviations
from .graph import INLINE, Graph, as_node, as_nodes, graphs_of
from .names import Distinct
from .notation import Latex, Text, stands_as_number
from .numerals import DIGITS
from .terms import Term

MAX_TERMS = 6  # of one sum, and derivatives of one op


class Line(NamedTuple):
    """left = formula = the formula with its numbers = value; with no `left`, only a remark."""

    left: Term | None
    formula: Term | None = None
    value: Number = None
    remark: str = ""


class Explanation:
    """A derivation: `.text` for a terminal, `.latex` for a notebook or a paper."""

    def __init__(self, sections: dict[str, list[Line]]) -> None:
        text, latex = [], []
        for title, lines in sections.items():
            if lines:
                text.append("\n".join([title, *_as_text(lines)]))
                latex.append(" \\\\[0.3em]\n".join([f"& \\textbf{{{title}}}", *_as_latex(lines)]))
        self.text = "\n\n".join(text)
        self.latex = "\\begin{aligned}\n" + " \\\\[1em]\n".join(latex) + "\n\\end{aligned}"

    def __repr__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex}$"


@collector_paused()
def explain(node: Node, wrt: Node | Iterable[Node] | None = None, limit: int = 30) -> Explanation:
    """Write out the chain rule from `node` back to `wrt`; by default, back to every input.

    It gives the forward pass, each local derivative as a formula and with its numbers, and each
    gradient as a sum over the nodes that use it. Past `limit` steps, the middle is left out.
    The numbers come from a backward pass of its own: no `.grad` is needed or changed.
    """
    root, targets = as_node(node, "explain"), as_nodes(wrt, "wrt")
    if not root.requires_grad:
        raise ValueError("explain: this node is not tracked, so it has no gradients to explain")
    if limit < 2:
        raise ValueError(f"explain: limit must be at least 2 steps, got {limit!r}")
    (graph,) = graphs_of([root], targets)
    writer = _Writer(graph, limit)
    tracked = [i for i in range(len(graph)) if graph.tracked(i)]
    ends = [graph.index[x] for x in targets] or [i for i in tracked if not graph.records[i]]
    steps = [i for i in tracked if any(j != INLINE for j in graph.inputs[i])]
    return Explanation(
        {
            "Forward": writer.section(steps, writer.forward) + writer.total(),
            "Local derivatives": writer.section(steps[::-1], writer.locals),
            "Chain rule": writer.section(tracked[::-1], writer.chain),
            "Result": writer.section(ends, writer.result) + writer.remarks(),
        }
    )


def one_step(root: Node, node: Node, stops: Collection[Node]) -> Explanation:
    """The part of `explain` that leads to a node's gradient from those of the nearest `stops`."""
    (graph,) = graphs_of([root], [])
    if (start := graph.find(node)) is None or not graph.tracked(start):
        raise ValueError("rule: no gradient reaches that node")
    writer, wanted = _Writer(graph, 30), [start]
    for i in wanted:  # the list grows as we go
        fresh = (j for j in graph.users[i] if j not in wanted and j != graph.last)
        wanted += [j for j in dict.fromkeys(fresh) if graph.items[j] not in stops]
    wanted.sort(reverse=True)
    users = sorted({j for i in wanted for j in graph.users[i]})
    return Explanation(
        {
            "Forward": writer.section(users, writer.forward),
            "Local derivatives": writer.section(users[::-1], writer.locals),
            "Chain rule": writer.section(wanted, writer.chain),
        }
    )


class _Writer:
    def __init__(self, graph: Graph, limit: int) -> None:
        self.graph, self.flow, self.limit = graph, Flow(graph), limit
        self._distinct = Distinct()
        self._steps: dict[int, Equation] = {}
        self._defined: set[str] = set()
        self.top = self.flow.top if shape_of(graph.root) else self.name(graph.last)

    def step(self, i: int) -> Equation:
        if i not in self._steps:
            self._steps[i] = Equation(self.flow, i, self._distinct)
        return self._steps[i]

    def name(self, i: int) -> str:
        return self._distinct(self.graph.items[i], self.graph.names.of(self.graph.items[i]))

    def zeros(self, i: int) -> Number:
        return np.zeros(shape_of(self.graph.value(i)))

    def section(self, items: list[int], write: Callable[[int], Iterator[Line]]) -> list[Line]:
        """The lines for the first and the last items, so that the length is bounded."""
        extra, half = len(items) - self.limit, self.limit // 2
        if extra <= 0:
            return [line for i in items for line in write(i)]
        gap = Line(None, remark=f"… {extra:,} more steps; limit= shows more …")
        return [
            *self.section(items[:half], write),
            gap,
            *self.section(items[half + extra :], write),
        ]

    def forward(self, i: int) -> Iterator[Line]:
        step = self.step(i)
        if step.shift and step.shift[0].key not in self._defined:
            self._defined.add(step.shift[0].key)
            yield Line(*step.shift, step.shift[0].value, "held constant")
        yield Line(step.out, step.forward, step.out.value)

    def total(self) -> list[Line]:
        """The one number that the pass differentiates, if the result is an array."""
        graph = self.graph
        if not shape_of(graph.root):
            return []
        terms = Term(graph.value(graph.last), name := self.name(graph.last))
        if self.flow.weighted:
            terms = Term(graph.root.grad, f"{Text().symbol(name)}.grad") * terms
        total = terms.sum()
        return [Line(Term(total.value, self.top), total, total.value)]

    def _edges(self, i: int) -> dict[int, list[int]]:
        """The positions at which each operand takes a gradient from `i`: x * x has two."""
        positions: dict[int, list[int]] = {}
        for position, part in enumerate(self.flow.parts(i)):
            if part is not None and (j := self.graph.inputs[i][position]) != INLINE:
                positions.setdefault(j, []).append(position)
        return positions

    def locals(self, i: int) -> Iterator[Line]:
        step = self.step(i)
        edges = [(j, at) for j, at in self._edges(i).items() if not step.out.shape]
        for j, positions in edges[:MAX_TERMS]:
            local = self._local(i, j, positions)
            formulas = [
                f for p in positions[:MAX_TERMS] if (f := step.local_formula(p)) is not None
            ]
            if len(formulas) < len(positions):
                yield Line(
                    local, None, local.value, f"by the rule of {step.op.name}, run on numbers"
                )
                continue
            yield from _definitions(formulas, self._defined)
            yield Line(local, _sum(formulas), local.value)
        if len(edges) > MAX_TERMS:
            more = len(edges) - MAX_TERMS
            yield Line(None, remark=f"… and {more:,} more derivatives of {step.name}")

    def _local(self, i: int, j: int, positions: list[int]) -> Term:
        """In y = x + f(x), ∂y/∂x counts both paths. That of the one edge is ∂y/∂x|direct."""
        step, path = self.step(i), ("direct",) * self.graph.has_detour(j, i)
        return Term(sum(step.locals[p] for p in positions), (step.name, self.name(j), *path))

    def chain(self, j: int) -> Iterator[Line]:
        gradient = self.flow.gradient(j)
        left = Term(gradient, (self.top, self.name(j)))
        if j == self.graph.last:
            yield Line(left, None, gradient)
            return
        users = list(dict.fromkeys(reversed(self.graph.users[j])))
        terms = [term for i in users[:MAX_TERMS] for term in self._terms(i, j)]
        remark = f"{len(users)} paths meet here" if len(terms) > 1 < len(users) else ""
        if gradient is None:
            yield Line(left, None, self.zeros(j), "no rule passes a gradient to it")
            return
        if len(users) > MAX_TERMS:
            rest = gradient - sum(term.value for term in terms)
            terms.append(Term(rest, f"({len(users) - MAX_TERMS:,} more)"))
        yield from _definitions(terms, self._defined)
        yield Line(left, _sum(terms), gradient, remark)

    def _terms(self, i: int, j: int) -> Iterator[Term]:
        """What reaches `j` through its user `i`."""
        positions = self._edges(i).get(j)
        if not positions:
            return
        step, parts = self.step(i), self.flow.parts(i)
        total = sum(parts[p] for p in positions)
        if not step.out.shape:
            upstream = Term(step.upstream, (self.top, step.name))
            yield Term(total, None, multiply, [upstream, self._local(i, j, positions)])
            return
        formulas = [f for p in positions[:MAX_TERMS] if (f := step.rule_formula(p)) is not None]
        if len(formulas) == len(positions):
            yield from formulas
        else:
            yield Term(total, f"(the rule of {step.op.name} at {step.name})")

    def result(self, i: int) -> Iterator[Line]:
        gradient = self.flow.gradient(i)
        value = self.zeros(i) if gradient is None else gradient
        yield Line(
            Term(value, f"{Text().symbol(self.name(i))}.grad"),
            None,
            value,
            disagreement(self.flow, i),
        )

    def remarks(self) -> list[Line]:
        return [Line(None, remark=self.flow.caveat)] if self.flow.caveat else []


def _sum(terms: Sequence[Term]) -> Term:
    total = terms[0]
    for term in terms[1:]:
        total = Term(total.value, None, add, [total, term])  # only its parts' values are shown
    return total


def _definitions(formulas: Sequence[Term], seen: set[str]) -> Iterator[Line]:
    for formula in formulas:
        for short, meaning in abbreviations(formula):
            if short.key not in seen:
                seen.add(short.key)
                yield Line(short, meaning, meaning.value)


def _sides(line: Line, style: type[Text]) -> list[str]:
    """The formula, the formula with its numbers, and the value; none of them twice."""
    formula, sides = line.formula, []
    if formula is not None:
        if formula.literal is not None and not formula.shape:
            return [style().write(formula)]
        sides.append(style(digits=digits_for(formula, line.value, False) or DIGITS).write(formula))
        worth_it = _all_scalar(formula) and not stands_as_number(formula)
        if worth_it and (digits := digits_for(formula, line.value, True)):
            sides.append(style(numbers=True, digits=digits).write(formula))
    return list(dict.fromkeys([*sides, style().value(line.value)]))


def _all_scalar(term: Term) -> bool:
    """Whether the term is arithmetic on single numbers, and so is worth writing with them."""
    return not shape_of(term.value) and (term.op is None or any(not x.shape for x in term.args))


def _as_text(lines: Sequence[Line]) -> Iterator[str]:
    lefts = ["" if line.left is None else Text().write(line.left) for line in lines]
    width = min(max(map(len, lefts)), 24)
    for left, line in zip(lefts, lines, strict=True):
        if not left:
            yield f"  {line.remark}"
            continue
        sides, remark = _sides(line, Text), line.remark and f"   ({line.remark})"
        between = " = " if sum(map(len, sides)) < 72 else f"\n  {'':{width}} = "
        yield f"  {left:{width}} = {between.join(sides)}{remark}"


def _as_latex(lines: Sequence[Line]) -> Iterator[str]:
    latex = Latex()
    for line in lines:
        if line.left is None:
            yield f"& {latex.words(line.remark)}"
            continue
        remark = line.remark and rf" \qquad {latex.words(f'({line.remark})')}"
        between = " = " if sum(map(len, _sides(line, Text))) < 100 else " \\\\\n&= "
        yield f"{latex.write(line.left)} &= {between.join(_sides(line, Latex))}{remark}"
