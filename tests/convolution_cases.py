"""Seeded shapes and options for convolution and pooling, and their comparison with PyTorch."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag


def random_case(seed):
    """The name of a function, the shapes of its arguments, and its options."""
    rng = np.random.default_rng(seed)
    name = ("conv2d", "conv1d", "max_pool2d", "conv2d", "avg_pool2d")[seed % 5]
    axes = 1 if name == "conv1d" else 2

    def some(low, high):
        return tuple(rng.integers(low, high + 1, axes).tolist())

    size, stride, dilation = some(1, 4), some(1, 3), some(1, 1 if name == "avg_pool2d" else 2)
    lengths = [d * (k - 1) + n for k, d, n in zip(size, dilation, some(1, 9), strict=True)]
    batch = [(), (1,), (2,), (5,), (8,), (19,)][rng.integers(6)]
    if "pool" in name:
        options = {"kernel_size": size, "stride": stride if rng.integers(3) else None}
        options["padding"] = tuple(int(rng.integers(k // 2 + 1)) for k in size)
        options["ceil_mode"] = bool(rng.integers(2))
        if name == "max_pool2d":
            options["dilation"] = dilation
        else:
            options["count_include_pad"] = bool(rng.integers(2))
            options["divisor_override"] = None if rng.integers(4) else 3
        return name, [(*batch, rng.integers(1, 4), *lengths)], options
    groups, inputs, outputs = map(int, rng.integers(1, [4, 8, 14]))
    if not rng.integers(6):  # depthwise
        inputs = outputs = 1
    padding = ["same", "valid", 0, some(0, 3)][rng.integers(4)]
    stride = 1 if padding == "same" else stride
    shapes = [(*batch, groups * inputs, *lengths), (groups * outputs, inputs, *size)]
    shapes += [(groups * outputs,)] * rng.integers(2)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return name, shapes, options


def assert_as_in_pytorch(name, shapes, options, wrap=lambda function: function, dtype=np.float64):
    """The value and every gradient. Returns the function that `wrap` made."""
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    args = [rng.normal(size=shape).astype(dtype) for shape in shapes]
    leaves = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in args]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Using padding='same'")
        out = getattr(torch.nn.functional, name)(*leaves, **options)
    g = rng.normal(size=out.shape).astype(dtype)
    out.backward(torch.tensor(g, dtype=torch.float64))
    expected = [x.detach().numpy() for x in (out, *[leaf.grad for leaf in leaves])]

    @wrap
    def run(g, *args):
        tensors = [ag.Tensor(x) for x in args]
        out = getattr(ag, name)(*tensors, **options)
        out.backward(g)
        return out.data, *[x.grad for x in tensors]

    run(g + 1, *[1 - x for x in args])  # what a call leaves behind must not reach the next
    for got, want in zip(run(g, *args), expected, strict=True):
        assert got.dtype == dtype and got.shape == want.shape
        assert_allclose(got, want, 0, 30 * np.finfo(dtype).eps * np.abs(want).max())
    return run
