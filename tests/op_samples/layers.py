"""The norms, the gates and attention, each fused, composed and as the textbook has it."""

from functools import partial

import numpy as np
from scipy import special

from .core import add_each_form, with_options

M, CUBE = (2, 3), (2, 3, 2)


def gelu_by_tanh(x):
    return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2


add_each_form("", "silu", with_options(), lambda x: x * special.expit(x), M)
add_each_form("", "gelu", with_options(), lambda x: x * special.ndtr(x), M)
add_each_form("-tanh", "gelu", with_options(approximate="tanh"), gelu_by_tanh, M)


def standardized(x, weight=1.0, bias=0.0, axis=-1):
    d = x - x.mean(axis, keepdims=True)
    return d / np.sqrt(x.var(axis, keepdims=True) + 0.1) * weight + bias


def rms(x, weight=1.0):
    return x / np.sqrt(np.mean(x**2, -1, keepdims=True) + 0.1) * weight


norm = partial(with_options, eps=0.1)
add_each_form("", "layer_norm", norm(), standardized, M, (3,), (3,))
add_each_form("-bare", "layer_norm", norm(axis=(0, 1)), partial(standardized, axis=(0, 1)), M)
add_each_form(
    "",
    "batch_norm",
    norm(),
    lambda x, w, b: standardized(x, w[:, None], b[:, None], (0, 2)),
    *(CUBE, (3,), (3,)),
)
add_each_form("", "rms_norm", norm(), rms, M, (3,))


def attention(q, k, v, bias=0.0, allowed=True):
    e = np.exp(q @ k.mT / np.sqrt(q.shape[-1]) + bias) * allowed
    return e / np.maximum(e.sum(-1, keepdims=True), 1e-300) @ v


MASK = np.array([[True, False, True], [False, True, True]])
add_each_form("", "attention", with_options(), attention, (2, 2, 2), (3, 2), (3, 1))
add_each_form(
    "-causal",
    "attention",
    with_options(causal=True),
    partial(attention, allowed=np.tri(3)),
    *[(3, 2)] * 3,
)
add_each_form(
    "-mask-and-bias",
    "attention",
    lambda f, q, k, v, bias: f(q, k, v, MASK, bias=bias),
    partial(attention, allowed=MASK),
    *((2, 2), (3, 2), (3, 2), (3,)),
)
