"""Samples of the operators, the basic ops and the losses."""

import operator
from functools import partial

import numpy as np
from scipy import special

import autograd as ag
from autograd import composed, fused
from autograd.fused.sigmoid_ops import complement
from autograd.ops import elementwise, indexing, lists, logic, reductions

from .table import Positive, Unit, add, tag

M, CUBE = (2, 3), (2, 3, 2)

# Elementwise

for name in ("exp", "expm1", "sin", "cos", "tanh", "abs"):
    add(name, getattr(ag, name), getattr(np, name), M)
for name in ("log", "log1p", "sqrt"):
    add(name, getattr(ag, name), getattr(np, name), Positive(M))
add("exp-0d", ag.exp, np.exp, ())
add("neg", operator.neg, None, M)
add("relu", ag.relu, lambda x: x * (x > 0), M)
add("step", ag.step, lambda x: np.heaviside(x, 0), M)
add("sech2", elementwise.sech2, lambda x: 1 - np.tanh(x) ** 2, M)
add("identity", elementwise.identity, np.copy, M)
add("astype", lambda x: x.astype(np.float64), None, M)

BINARY = {
    "add": (operator.add, None),
    "sub": (operator.sub, None),
    "mul": (operator.mul, None),
    "div": (operator.truediv, None),
    "maximum": (ag.maximum, np.maximum),
    "minimum": (ag.minimum, np.minimum),
}
for name, (f, reference) in BINARY.items():
    add(name, f, reference, M, M)
    add(f"{name}-broadcast", f, reference, (2, 1, 3), (2, 1))
    add(f"{name}-0d", f, reference, (), (3,))
    add(f"{name}-number-right", lambda x, f=f: f(x, 0.1), lambda x, f=reference or f: f(x, 0.1), M)
    add(f"{name}-number-left", lambda x, f=f: f(0.1, x), lambda x, f=reference or f: f(0.1, x), M)
add("pow", operator.pow, None, Positive(M), M)
add("pow-broadcast", operator.pow, None, Positive((2, 1)), (3,))
add("pow-number-left", lambda x: 2.5**x, None, M)
for n in (0, 1, 2, 3, -1, -2):
    add(f"pow-{n}", lambda x, n=n: x**n, None, M)
add("pow-0.5", lambda x: x**0.5, None, Positive(M))
add("pow-1.7", lambda x: x**1.7, None, Positive(M))
add("times", elementwise.times, np.multiply, M, (3,))
add(
    "power_log",
    partial(elementwise.power_log, n=2),
    lambda a, b: a**b * np.log(a) ** 2,
    Positive(M),
    M,
)
add("abs_slope", lambda x: x * x * elementwise.abs_slope(x, x), lambda x: x * abs(x), M)
add("direction", reductions.direction, np.divide, M, Positive((3,)))
add("complement", lambda z: complement(z, ag.exp(-z)), lambda z: special.expit(-z), M)
add("mask-exceeds", lambda a, b: a * logic.exceeds(a, b) + b, lambda a, b: a * (a > b) + b, M, (3,))
add("mask-matches", lambda x: x * logic.matches(x, x.max()), lambda x: x * (x == x.max()), M)
add("absorb", lambda x: elementwise.absorb(x > 0, x), np.copy, M)

MASK = np.array([[True, False, True], [False, False, True]])
add("where", partial(ag.where, MASK), partial(np.where, MASK), M, (3,))
add("where-number", lambda x: ag.where(x > 0, x * x, -1.0), lambda x: np.where(x > 0, x * x, -1), M)
add("clip", lambda x: ag.clip(x, -0.95, 1.05), lambda x: np.clip(x, -0.95, 1.05), (8,))
add("clip-min", lambda x: ag.clip(x, min=0.1), lambda x: np.maximum(x, 0.1), M)
add("clip-max", lambda x: ag.clip(x, max=0.1), lambda x: np.minimum(x, 0.1), M)
add("clip-tracked-bounds", ag.clip, np.clip, (4, 3), (3,), (4, 1))
add(
    "weighted_sum",
    lambda a, b, x, y, bias: ag.weighted_sum([a, b], [x, y], bias),
    lambda a, b, x, y, bias: a * x + b * y + bias,
    *[()] * 5,
)
add("max-of-a-list", lists.largest, lambda *xs: np.max(xs), *[()] * 4)
add("min-of-a-list", lists.smallest, lambda *xs: np.min(xs), *[()] * 4)
add("lookup", partial(lists.choose, 1.0), lambda *xs: xs[1], *[()] * 3)

# Ops with no gradient, as the masks and positions of ops that have one

for f in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
    add(f"mask-{f.__name__}", lambda a, b, f=f: np.where(f(a, b), a, 2 * b), None, M, (3,))
for f in (logic.bitwise_and, logic.bitwise_or, logic.bitwise_xor):
    add(
        f"mask-{f.name}",
        lambda a, b, f=f: ag.where(f(a > 0, b > 0), a, b),
        lambda a, b, f=f: np.where(getattr(np, f.name)(a > 0, b > 0), a, b),
        (8,),
        (8,),
    )
add("mask-invert", lambda x: x * logic.invert(x > 0), lambda x: x * (x <= 0), M)
add("mask-any", lambda x: x * np.any(x > 1.01, axis=1, keepdims=True), None, (4, 2))
add("mask-all", lambda x: x * np.all(x > -1.01, axis=0), None, (2, 4))
add("mask-isfinite", lambda x: x * np.isfinite(x) + np.isnan(x) + np.isinf(x), None, M)
add("sign", lambda x: np.sign(x) * x * x, None, M)
add("floor", lambda x: np.floor(x) * x, None, M)
add("constant", lambda x: x * (logic.constant(x) > 0), lambda x: x * (x > 0), M)
add("argmax", lambda x: x[np.arange(2), ag.argmax(x, 1)], lambda x: x.max(1), M)
add("argmax-flat", lambda x: x.ravel()[ag.argmax(x)], np.max, M)
add(
    "argmax-keepdims",
    lambda x: x * (ag.argmax(x, 0, keepdims=True) == 0),
    lambda x: x * (x[0] > x[1]),
    M,
)
add(
    "right_shift",
    lambda x: x[logic.right_shift(ag.argmax(x), 1)],
    lambda x: x[x.argmax() // 2],
    (5,),
)

# Reductions

AXES = [
    {},
    {"axis": 0},
    {"axis": -1, "keepdims": True},
    {"axis": (0, 2)},
    {"axis": (2, 1), "keepdims": True},
]
for name in ("sum", "mean", "max", "min", "var", "std"):
    ours, theirs = getattr(ag, name), getattr(np, name)
    for options in AXES + [{"axis": 1, "ddof": 1}] * (name in ("var", "std")):
        add(name + tag(**options), partial(ours, **options), partial(theirs, **options), CUBE)
    for axis in (0, 1):
        add(f"{name}-matrix-{axis}", partial(ours, axis=axis), partial(theirs, axis=axis), (3, 4))
for axis in (-1, 0, (0, 2)):
    add(
        f"standardize-axis={axis}".replace(" ", ""),
        partial(ag.standardize, axis=axis, eps=0.1),
        lambda x, axis=axis: (
            (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 0.1)
        ),
        CUBE,
    )
add("sum-0d", ag.sum, np.sum, ())
for shape, options in [
    ((4,), {}),
    (M, {}),
    (M, {"ord": "fro"}),
    (M, {"axis": 1, "keepdims": True}),
    (CUBE, {"axis": (0, 1)}),
    *[(M, {"ord": order, "axis": 0}) for order in (1, 2, np.inf, -np.inf)],
]:
    id = f"norm-{len(shape)}d{tag(**options)}"
    add(id, partial(ag.norm, **options), partial(np.linalg.norm, **options), shape)

# Shapes

add("reshape", lambda x: ag.reshape(x, (3, -1)), lambda x: x.reshape(3, 4), CUBE)
add("transpose", ag.transpose, np.transpose, CUBE)
add("transpose-axes", lambda x: x.transpose(1, -1, 0), None, (2, 3, 1))
add("T", lambda x: x.T, None, M)
add("ravel", lambda x: x.T.ravel(), None, M)
add("swapaxes", lambda x: np.swapaxes(x, 0, 1), None, CUBE)
add("moveaxis", lambda x: np.moveaxis(x, 0, -1), None, CUBE)
add("squeeze", np.squeeze, None, (2, 1, 3))
add("expand_dims", lambda x: np.expand_dims(x, 1), None, M)
add("broadcast_to", lambda x: ag.broadcast_to(x, CUBE), lambda x: x + np.zeros(CUBE), (3, 1))
for axis in (0, 1, -1):
    add(
        f"stack-axis={axis}",
        lambda a, b, axis=axis: ag.stack([a, b, a], axis),
        lambda a, b, axis=axis: np.stack([a, b, a], axis),
        M,
        M,
    )
add("stack-0d", lambda a, b: ag.stack([a, b]), lambda a, b: np.array([a, b]), (), ())
for axis, other in ((0, (1, 3)), (-1, (2, 2)), (None, (2,))):
    add(
        f"concatenate-axis={axis}",
        lambda a, b, axis=axis: ag.concatenate([a, b, a], axis),
        lambda a, b, axis=axis: np.concatenate([a, b, a], axis),
        M,
        other,
    )
add("hstack", lambda a, b: np.hstack([a, b]), None, (3,), ())
add("vstack", lambda a, b: np.vstack([a, b]), None, M, (3,))

# Indexing

KEYS = {
    "int": 1,
    "ints": (1, -1, 0),
    "slice": np.s_[:, 1:],
    "reversed": np.s_[::-1, ::2],
    "ellipsis-newaxis": np.s_[..., None, 0],
    "repeated": [1, 0, -1],
    "matrix": np.array([[0, 1], [1, 1]]),
    "pairs": (np.array([0, 1, 1]), np.array([2, 0, 0])),
    "slice-and-array": np.s_[:, [2, 2], 1:],
    "arrays-apart": np.s_[[0, 1], :, [1, 1]],
    "mask": MASK,
    "slice-and-mask": np.s_[:, np.array([True, False, True])],
}
for name, key in KEYS.items():
    add(f"index-{name}", lambda x, key=key: x[key], None, CUBE)
add("index-overlapping", lambda x: x[1:] * x[:-1] + x[0], None, (4,))
add("iterate", lambda x: sum(row * row for row in x), None, M)

COLUMN = np.array([[2], [0]])
add("pick", lambda x: indexing.pick(x, COLUMN), lambda x: np.take_along_axis(x, COLUMN, 1), M)
add(
    "replace",
    lambda x, new: indexing.replace(x, COLUMN, new),
    lambda x, new: np.where(np.arange(3) == COLUMN, new, x),
    M,
    (2, 1),
)
add(
    "scatter",
    lambda x: indexing.scatter(x, np.array([2, 0, 2]), key=(indexing.ARRAY,), shape=(4,)),
    lambda x: np.bincount([2, 0, 2], x, 4),
    (3,),
)
add(
    "assemble",
    lambda a, b: indexing.assemble(a, b, keys=((slice(1, 4),), (2,)), shape=(5,)),
    lambda a, b: np.pad(a, 1) + b * np.eye(5)[2],
    (3,),
    (),
)

# Products

for left, right in [
    ((2, 3), (3, 4)),
    ((3,), (3,)),
    ((3,), (3, 2)),
    ((2, 3), (3,)),
    ((2, 2, 3), (3, 2)),
    ((2, 2, 3), (3,)),
    ((3,), (2, 3, 2)),
    ((2, 3), (2, 3, 2)),
    ((2, 1, 1, 3), (2, 3, 2)),
]:
    id = "matmul-" + "@".join("x".join(map(str, shape)) for shape in (left, right))
    add(id, operator.matmul, None, left, right)
add("dot", ag.dot, np.dot, M, (3,))
add("dot-0d", ag.dot, np.dot, (), M)
add("dot-3d", ag.dot, np.dot, M, CUBE)
add("outer", ag.outer, np.outer, (2,), (3,))
for shape in ((3,), M, (2, 2, 3)):
    add(f"linear-{len(shape)}d", ag.linear, lambda x, w, b: x @ w.T + b, shape, (4, 3), (4,))

# NumPy's functions that are made of the ops above

for f in (np.square, np.reciprocal, np.fabs, np.positive):
    add(f.__name__, f, None, M)
for f in (np.log2, np.log10):
    add(f.__name__, f, None, Positive(M))

# Fused and composed


def add_each_form(id, name, call, reference, *shapes):
    """`call(f, *args)` for the fused, the stable composed and the textbook form of a function."""
    forms = {
        "fused": getattr(fused, name),
        "composed": getattr(composed, name),
        "textbook": partial(getattr(composed, name), stable=False),
    }
    for form, f in forms.items():
        add(f"{form}.{name}{id}", partial(call, f), reference, *shapes)


def with_options(**options):
    return lambda f, *args: f(*args, **options)


for name, reference in [
    ("sigmoid", special.expit),
    ("log_sigmoid", special.log_expit),
    ("softplus", partial(np.logaddexp, 0)),
]:
    add_each_form("", name, with_options(), reference, M)

for name in ("softmax", "log_softmax", "logsumexp"):
    variants = [
        ((4,), {}),
        (M, {}),
        (M, {"axis": 0}),
        (CUBE, {"axis": (0, 2)}),
        (M, {"axis": None}),
    ]
    for shape, options in variants + [(CUBE, {"axis": 1, "keepdims": True})] * (
        name == "logsumexp"
    ):
        reference = partial(getattr(special, name), **{"axis": -1, **options})
        id = f"-{len(shape)}d{tag(**options)}"
        add_each_form(id, name, with_options(**options), reference, shape)


def reduced(losses, reduction, count):
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / count}[reduction]


def binary_reference(z, t, weight=1.0, pos_weight=1.0, reduction="mean"):
    p = special.expit(z)
    losses = -weight * (pos_weight * t * np.log(p) + (1 - t) * np.log(1 - p))
    return reduced(losses, reduction, losses.size)


def cross_entropy_reference(
    z, y, axis=-1, weight=None, ignore_index=-100, label_smoothing=0.0, reduction="mean"
):
    log_q = np.moveaxis(special.log_softmax(z, axis), axis, -1)
    width = log_q.shape[-1]
    weight = np.ones(width) if weight is None else weight
    if np.shape(y) == z.shape:
        t, kept = np.moveaxis(y, axis, -1), 1.0
        count = z.size / width
    else:
        kept = np.not_equal(y, ignore_index)
        t = np.eye(width)[y * kept]
        count = (t @ weight * kept).sum()
    t = (1 - label_smoothing) * t + label_smoothing / width
    return reduced(-(t * log_q) @ weight * kept, reduction, count)


def add_loss(id, name, reference, call, *shapes):
    add_each_form(id, name, call, partial(call, reference), *shapes)


WEIGHT = np.array([0.5, 2.0, 1.25])
LABELS = np.array([2, 0, 1, 2])


def add_binary(id, call, *shapes):
    add_loss(id, "binary_cross_entropy_with_logits", binary_reference, call, *shapes)


def add_categorical(id, call, *shapes):
    add_loss(id, "cross_entropy", cross_entropy_reference, call, *shapes)


for reduction in ("mean", "sum", "none"):
    r = {"reduction": reduction}
    add_binary(f"-{reduction}", lambda f, z, r=r: f(z, MASK * 1.0, **r), M)
    add_binary(
        f"-all-tracked-{reduction}",
        lambda f, z, t, w, p, r=r: f(z, t, weight=w, pos_weight=p, **r),
        *(M, Unit(M), Positive(M), Positive((3,))),
    )
    add_categorical(f"-{reduction}", lambda f, z, r=r: f(z, LABELS, **r), (4, 3))
    add_categorical(f"-soft-{reduction}", with_options(**r), M, Unit(M))
    add_categorical(
        f"-tracked-weight-{reduction}",
        lambda f, z, w, r=r: f(z, LABELS, weight=w, **r),
        *((4, 3), Positive((3,))),
    )
    add_categorical(
        f"-all-options-{reduction}",
        lambda f, z, w, r=r: f(z, LABELS, weight=w, ignore_index=1, label_smoothing=0.2, **r),
        *((4, 3), Positive((3,))),
    )
add_binary("-0d", lambda f, z: f(z, 1.0), ())
add_binary("-soft", with_options(), M, Unit(M))
add_binary("-weight", lambda f, z: f(z, MASK * 1.0, weight=WEIGHT), M)
add_binary("-pos_weight", lambda f, z: f(z, MASK * 1.0, pos_weight=2.5), M)
add_categorical("-one-row", lambda f, z: f(z, 1), (3,))
add_categorical("-weight", lambda f, z: f(z, LABELS, weight=WEIGHT), (4, 3))
add_categorical("-ignored", lambda f, z: f(z, np.array([2, -100, 0, -100])), (4, 3))
add_categorical("-smoothing", lambda f, z: f(z, LABELS, label_smoothing=0.1), (4, 3))
add_categorical("-axis=0", lambda f, z: f(z, LABELS, axis=0), (3, 4))
add_categorical("-3d", lambda f, z: f(z, LABELS.reshape(2, 2), axis=1, reduction="none"), CUBE)
add_categorical(
    "-soft-all-options",
    lambda f, z, t, w: f(z, t, axis=1, weight=w, label_smoothing=0.2),
    *(CUBE, Unit(CUBE), Positive((3,))),
)


# The losses that have one form

add("mse_loss", ag.mse_loss, lambda p, t: np.mean((p - t) ** 2), M, M)
add("l1_loss", partial(ag.l1_loss, reduction="sum"), lambda p, t: np.sum(abs(p - t)), M, M)
add(
    "binary_cross_entropy",
    ag.binary_cross_entropy,
    lambda p, t: binary_reference(special.logit(p), t),
    Unit(M),
    Unit(M),
)
add(
    "nll_loss",
    lambda z: ag.nll_loss(z, LABELS, weight=WEIGHT),
    lambda z: -np.average(z[range(4), LABELS], weights=WEIGHT[LABELS]),
    (4, 3),
)
add(
    "multi_margin_loss",
    lambda z: ag.multi_margin_loss(z, 1, p=2, margin=5.0),
    lambda z: np.sum((5 - z[1] + z[::2]) ** 2) / 3,
    (3,),
)
