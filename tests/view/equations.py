"""Reads printed equations as a student would, with NumPy alone, and says which are false.

Names get their values from the lines that define them. A derivative gets its value from finite
differences through those same printed lines, so the engine has no say in it.
"""

import ast
import functools
import random
import re

import numpy as np
from vocabulary import FUNCTIONS

import autograd as ag
from autograd import Tensor, Value, composed
from autograd.view.formulas import is_named
from autograd.view.graph import graphs_of

NAME = r"[A-Za-z][\w′]*"
DERIVATIVE = rf"∂({NAME})/∂({NAME})(?:\|(direct|left|right|use \d+))?"
OPTIONS = (
    "ddof|eps|n|scale|lower|stride|padding|dilation|groups|row_weights|divisor|weight|pos_weight"
)
RANGE = r"\[(?:[\d×]+|\d+ entries): (?:all )?(\S+)(?: … (\S+))?(?:, \d+ × −∞)?\]"
SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")


class Transposed:
    __array_ufunc__ = None

    def __rpow__(self, x):
        return np.swapaxes(x, -1, -2)


class Entrywise(ast.NodeTransformer):
    def visit_BoolOp(self, node):
        name = ast.Name(f"logical_{type(node.op).__name__.lower()}", ast.Load())
        return functools.reduce(
            lambda a, b: ast.Call(name, [a, b], []), map(self.visit, node.values)
        )


@functools.cache
def python(side):
    """One side of an equation, as Python."""
    side = re.sub(DERIVATIVE, lambda m: f"D('{m[1]}', '{m[2]}', '{m[3] or ''}')", side)
    side = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda m: f"**({m[0].translate(SUPERSCRIPTS)})", side)
    side = re.sub(r"axis (−?-?\d(?:, -?\d)*)", r"axis=(\1)", side)
    side = re.sub(r"reduction (\w+)", r"reduction='\1'", side)
    side = re.sub(r"grid ([\d×]+)", lambda m: f"window=({m[1].replace('×', ', ')},)", side)
    side = re.sub(rf", ({OPTIONS}) ", r", \1=", side)
    side = re.sub(r"\[row, (\w+)\]", r"[in_each_row(\1)]", side).replace("sech**(2)", "sech2")
    inside = "[^()]*?"
    for _ in range(3):  # levels of brackets
        inside = rf"(?:[^()]|\({inside}\))*?"
    placed = rf"\(({inside}) (?:added )?at (\[[^]]*\]), ({inside}) elsewhere\)"
    side = re.sub(placed, r"placed(\1, at\2, \3)", side)
    side = re.sub(r"(?<![\w.])1\(", "indicator(", side)
    side = re.sub(r"(?<![\w)\]\[])(?<!\], )(\[(?:[^\[\]]|\[[^\[\]]*\])*\])", r"array(\1)", side)
    words = {
        "−": "-", "·": "*", "^": "**", "σ": "sigma", "Σ": "sum", "ᵀ": "**T", "∞": "inf",
        " = ": " == ", "≥": ">=", "≤": "<=", "≠": "!=",  "′": "_", ".grad": "_grad",
        "…": "...",
    }  # fmt: skip
    side = re.sub(r"\bmax\(", "largest(", side)
    for printed, meant in words.items():
        side = side.replace(printed, meant)
    return compile(
        ast.fix_missing_locations(Entrywise().visit(ast.parse(side, mode="eval"))), side, "eval"
    )


def sides_of(equation):
    """Splits at each = that is outside all brackets."""
    depths = np.cumsum([(c in "([") - (c in ")]") for c in equation])
    cuts = [m.start() for m in re.finditer(" = ", equation) if not depths[m.start()]]
    return [equation[a + 3 : b] for a, b in zip([-3, *cuts], [*cuts, None], strict=True)]


class Reader:
    """`inputs` are the leaves and constants by name; `forward`, the formula for each other name.

    A name in `exact` stands for that value, so that a constant printed as 0.7071 is judged in its
    own line and not in each that follows.
    """

    def __init__(self, inputs, forward, shapes, constant=(), exact=None):
        self.inputs, self.forward, self.shapes, self.constant = inputs, forward, shapes, constant
        self.values, self.exact, self.rounding = None, exact or {}, {}
        self.values = self.run()

    def evaluate(self, side, values=None, shape=None):
        def placed(piece, key, rest):
            whole = np.zeros(np.shape(rest) or shape) + rest
            whole[key] = 0
            fits = np.size(piece) == whole[key].size
            np.add.at(whole, key, np.reshape(piece, whole[key].shape) if fits else piece)
            return whole

        names = {k.replace("′", "_"): x for k, x in (values or self.values).items()}
        extra = {"D": self.derivative, "T": Transposed(), "placed": placed}
        with np.errstate(all="ignore"):
            return np.asarray(eval(python(side), FUNCTIONS | extra | names), float)

    def run(self, moved=None, by=0.0):
        values = {k: x + by if k == moved else x for k, x in self.inputs.items()}
        for name, formula in self.forward.items():
            if name in self.constant and self.values:
                values[name] = self.values[name]
                continue
            x = self.evaluate(formula, values, self.shapes.get(name))
            x = x.reshape(self.shapes.get(name, x.shape))
            if name in self.exact and not self.values:
                with np.errstate(invalid="ignore"):
                    self.rounding[name] = np.nan_to_num(self.exact[name] - x)
            values[name] = x + self.rounding.get(name, 0) + (by if name == moved else 0)
        return values

    @functools.cache  # noqa: B019
    def derivative(self, top, bottom, path):
        top, bottom = top.replace("_", "′"), bottom.replace("_", "′")
        formula = self.forward.get(top)
        if path:  # only the uses of `bottom` in the formula of `top` move, or only one of them
            uses = list(re.finditer(rf"(?<![\w.]){bottom}(?![\w(])", formula))
            if path != "direct":
                uses = [uses[int({"left": "1", "right": "2"}.get(path, path[4:])) - 1]]
            for use in reversed(uses):
                formula = f"{formula[: use.start()]}moved{formula[use.end() :]}"

        def at(by):
            if path:
                return self.evaluate(formula, self.values | {"moved": self.values[bottom] + by})
            return self.run(bottom, by)[top]

        assert np.size(self.values[top]) == 1, f"∂{top}/∂{bottom} would be a Jacobian"
        slopes = np.zeros(np.shape(self.values[bottom]))
        for place in np.ndindex(slopes.shape):
            h = np.zeros(slopes.shape)
            h[place] = 1e-6 * min(max(abs(np.asarray(self.values[bottom])[place]), 0.01), 1)
            slopes[place] = np.sum(at(h) - at(-h)) / (2 * h[place])
        return slopes

    def check(self, equation):
        """Arithmetic must hold to the last digit printed; a derivative, as differences can tell."""
        *sides, last = sides_of(equation)
        ends = re.fullmatch(RANGE, last)  # a large array is printed as its range
        result = self.evaluate(f"[{ends[1]}, {ends[2] or ends[1]}]" if ends else last)
        with np.errstate(divide="ignore"):
            unit = 10 ** (np.floor(np.log10(abs(result))) - 3)
        of = re.fullmatch(DERIVATIVE, sides[0])
        shape = np.shape(self.values[of[2]]) if of else self.shapes.get(sides[0], result.shape)
        for side in sides:
            got = self.evaluate(side, shape=shape)
            got = np.array([got[got != -np.inf].min(), got.max()]) if ends else got
            assert np.squeeze(got).shape == np.squeeze(result).shape, equation
            with_names = set(python(side).co_names) - set(FUNCTIONS)
            room = 1.001 * unit + (2e-6 if "∂" in equation else 1e-12) * bool(with_names)
            got, finite = got.reshape(result.shape), np.isfinite(result)
            assert np.array_equal(got[~finite], result[~finite]), equation
            gaps = abs(got[finite] - result[finite])
            assert np.all(gaps <= np.asarray(room)[finite]), (equation, side, got)


SCALAR_STEPS = [
    lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a * a,
    lambda a, b: a + a, lambda a, b: a / (b * b + 1), lambda a, b: a**2, lambda a, b: (-a) ** 3,
    lambda a, b: a.tanh(), lambda a, b: a.sin() * a, lambda a, b: a.cos().exp(),
    lambda a, b: (a * a + 0.5).log(), lambda a, b: (a * a + 1).sqrt(),
    lambda a, b: (a + 0.123).relu() + b, lambda a, b: abs(a - 0.321),
    lambda a, b: ag.sigmoid(a + 10) - 1, lambda a, b: (a + 20).tanh() + b,
    lambda a, b: a - 1.000001 * a.item() + b, lambda a, b: (a + 1000) - 1000.01,
    lambda a, b: ag.binary_cross_entropy_with_logits(a + 9, 1), lambda a, b: ag.softplus(a),
    lambda a, b: ag.weighted_sum([a], [b.sin()], b),
]  # fmt: skip
ARRAY_STEPS = [
    lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a * a, lambda a, b: a - b.mean(),
    lambda a, b: a * b[0], lambda a, b: a / (b * b + 1).sum(1, keepdims=True),
    lambda a, b: ag.tanh(a), lambda a, b: ag.sigmoid(a),
    lambda a, b: ag.softmax(a), lambda a, b: ag.softmax(a, 0),
    lambda a, b: ag.log_softmax(a), lambda a, b: composed.softmax(a), lambda a, b: a @ b.T @ a / 4,
    lambda a, b: a * b.var(), lambda a, b: a + b.var(1, keepdims=True), lambda a, b: a * b.std(0),
    lambda a, b: a * b[1, 2], lambda a, b: a + b[:, 1:2], lambda a, b: a.reshape(3, 2).T,
    lambda a, b: a + b.sum(0), lambda a, b: a * b.mean(1)[:, None], lambda a, b: ag.relu(a + 0.12),
]  # fmt: skip


def random_graph(seed):
    """A result, and its inputs by name. Even seeds give numbers, and odd ones arrays."""
    rng, arrays = random.Random(seed), seed % 2
    draw = np.random.default_rng(seed)
    inputs = {name: draw.normal(size=(2, 3) if arrays else None) for name in ("a", "b")}
    nodes = [(Tensor if arrays else Value)(x, label=name) for name, x in inputs.items()]
    for _ in range(4):
        step = rng.choice(ARRAY_STEPS if arrays else SCALAR_STEPS)
        nodes.append(step(nodes[-1], rng.choice(nodes)))
    last, other = nodes[-1], nodes[-2]
    if arrays:
        ends = [lambda: last, last.sum, last.var, lambda: last[1, 0], lambda: last[0]]
        ends.append(lambda: ag.cross_entropy(last, [2, 0]))
        inputs |= {"y": np.array([[2], [0]]), "j": np.arange(3)}
    else:
        ends = [lambda: last, lambda: last + other, lambda: last * other]
        ends += [lambda m=m: m.cross_entropy([last, other.sin()], 1) for m in (ag, composed)]
        inputs |= {"y": 1, "t": 1}
    return rng.choice(ends)(), inputs


def values_of(root):
    (graph,) = graphs_of([root], [])
    return {graph.names.of(node): node.data for node in graph.order}


def shapes_of(root):
    """The shape of each node by name, since a printed sum does not say if it keeps its axis."""
    return {name: np.shape(x) for name, x in values_of(root).items()}


def inputs_of(root):
    """The leaves and the named constants, which a student would have from the program."""
    (graph,) = graphs_of([root], [])
    inputs = {}
    for record in graph.records:
        for position, x in enumerate(record.operands if record else ()):
            if getattr(x, "op", None) is None and is_named(record, position):
                inputs[graph.names.of(x, record, position)] = record.values[position]
            if record.op.name == "cross_entropy" and position == 0:  # j runs over the classes
                inputs["j"] = np.arange(x.shape[record.params.get("axis", -1)])
    return inputs


def weighted_sum_of(sample):
    """Uneven weights, so that no mistake hides behind an upstream gradient of ones."""
    result = sample.function(
        *[Tensor(x, label=n) for x, n in zip(sample.args, "abcdef", strict=False)]
    )
    weights = np.random.default_rng(0).normal(size=result.shape)
    root = (result * Tensor(weights, requires_grad=False, label="w")).sum()
    root.label = "out"
    return root
