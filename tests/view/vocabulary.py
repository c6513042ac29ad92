"""What each function in a printed formula means, in NumPy and SciPy alone."""

import math

import numpy as np
from scipy import linalg, special


def _reduction(function):
    def reduce(x, *more, axis=None, **options):
        if more:
            return function([x, *more])
        return function(x, axis=axis, keepdims=axis is not None, **options)

    return reduce


def _reduced(losses, reduction, divisor=None):
    if reduction == "none":
        return losses
    return losses.sum() / (1 if reduction == "sum" else losses.size if divisor is None else divisor)


def _cross_entropy(*args, axis=-1, row_weights=1.0, divisor=None, reduction="mean"):
    *z, y = args
    log_q = special.log_softmax(
        np.moveaxis(np.atleast_2d(z[0] if len(z) == 1 else z), axis, -1), -1
    )
    if np.shape(y) != log_q.shape:  # labels
        y = np.reshape(y, (*log_q.shape[:-1], 1)) == np.arange(log_q.shape[-1])
    return _reduced(-(row_weights * y * log_q).sum(-1), reduction, divisor)


def _binary_cross_entropy(z, t, weight=1.0, pos_weight=1.0, reduction="mean"):
    losses = pos_weight * t * np.logaddexp(0, -z) + (1 - t) * np.logaddexp(0, z)
    return _reduced(weight * losses, reduction)


def _normalised(x, weight=1.0, bias=0.0, axis=-1, eps=0.0, centre=True):
    x = x - centre * x.mean(axis, keepdims=True)
    return x / np.sqrt((x * x).mean(axis, keepdims=True) + eps) * weight + bias


def _attention(q, k, v, allowed=True, bias=0.0, *, scale):
    return special.softmax(np.where(allowed, scale * q @ k.mT + bias, -np.inf), -1) @ v


def _windows(x, grid, stride, padding, dilation, fill):
    """The last axes are the window's own, and those before them say where it stands."""
    n, axes = len(grid), tuple(range(-len(grid), 0))
    x = np.pad(x, [(0, 0)] * (x.ndim - n) + [(padding, padding)] * n, constant_values=fill)
    spans = [dilation * (k - 1) + 1 for k in grid]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, axes)
    return view[..., *[slice(None, None, stride)] * n, *[slice(None, None, dilation)] * n]


def _pool(summary, fill):
    def pool(x, window, stride=1, padding=0, dilation=1):
        return summary(_windows(x, window, stride, padding, dilation, fill), axis=(-2, -1))

    return pool


def _conv(x, w, b=None, *, window, stride=1, padding=0, dilation=1, groups=1):
    at, within = "hw"[: len(window)], "ij"[: len(window)]
    patches = np.split(_windows(x, window, stride, padding, dilation, 0), groups, 1)
    pairs = zip(patches, np.split(w, groups), strict=True)
    y = np.concatenate([np.einsum(f"nc{at}{within},oc{within}->no{at}", *p) for p in pairs], 1)
    return y if b is None else y + b.reshape(-1, *[1] * len(window))


class Places:
    def __getitem__(self, key):
        return key


NUMPY = """abs arccos arccosh arcsin arcsinh arctan arctan2 arctanh array broadcast_to clip copy cos
cosh cumprod cumsum exp expm1 floor_divide hypot log log1p logaddexp logical_and logical_or
maximum minimum remainder reshape sign sin sinh sqrt tan tanh transpose where"""

FUNCTIONS = {
    **{name: getattr(np, name) for name in NUMPY.split()},
    **{name: getattr(special, name) for name in ("erf", "erfc", "gammaln", "xlogy")},
    **{name: getattr(np.linalg, name) for name in ("solve", "inv", "det")},
    "cholesky": lambda a: np.linalg.cholesky((a + a.mT) / 2),  # defined on symmetric matrices
    "lookup": lambda i, *table: table[int(i)],
    **{name: _reduction(getattr(np, name)) for name in ("sum", "mean", "var", "std", "prod")},
    "largest": _reduction(np.max),
    "min": _reduction(np.min),
    "norm": _reduction(np.linalg.norm),
    "logsumexp": _reduction(special.logsumexp),
    "ones": lambda *shape: np.ones(shape),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "concatenate": lambda *parts, axis: np.concatenate(parts, axis),
    "linear": lambda x, w, b=0.0: x @ w.T + b,
    "solve_triangular": linalg.solve_triangular,
    "logabsdet": lambda a: np.linalg.slogdet(a)[1],
    "polygamma": lambda x, n: special.polygamma(n, x),
    "sigma": special.expit,
    "relu": lambda x: np.maximum(x, 0),
    "step": lambda x: np.heaviside(x, 0),
    "silu": lambda x: x * special.expit(x),
    "gelu": lambda x: x * special.ndtr(x),
    "gelu_tanh": lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
    "log1mexp": lambda x: np.log(1 - np.exp(x)),
    "log_cosh": lambda x: np.log(np.cosh(x)),
    "log_sigmoid": special.log_expit,
    "softplus": lambda x: np.logaddexp(0, x),
    "softmax": lambda x, axis=-1: special.softmax(x, axis),
    "log_softmax": lambda x, axis=-1: special.log_softmax(x, axis),
    "cross_entropy": _cross_entropy,
    "binary_cross_entropy_with_logits": _binary_cross_entropy,
    **dict.fromkeys(["standardize", "layer_norm", "batch_norm"], _normalised),
    "rms_norm": lambda *args, **options: _normalised(*args, **options, centre=False),
    "attention": _attention,
    "conv": _conv,
    "max_pool": _pool(np.max, -np.inf),
    "avg_pool": _pool(np.mean, 0),
    "indicator": lambda a, b=None: (a if b is None else a == b) * 1.0,
    "in_each_row": lambda y: (*np.indices(y.shape)[:-1], y.astype(int)),
    "sech2": lambda x: np.cosh(x) ** -2.0,
    **dict.fromkeys(["identity", "astype"], np.copy),
    "inf": math.inf,
    "NaN": math.nan,
    "at": Places(),
}
