"""Convolution and pooling. The references visit one window at a time."""

from functools import partial

import numpy as np

import autograd as ag
from autograd.ops.sliding import overlap_add, windows

from .table import add, tag


def each_window(x, size, stride, padding, dilation, fill, summary):
    """`summary` of each window of the last two axes, as the last two axes of the result."""
    x = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(padding, padding)] * 2, constant_values=fill)
    h, w = (dilation * (k - 1) + 1 for k in size)
    rows = [
        [
            summary(x[..., i : i + h : dilation, j : j + w : dilation])
            for j in range(0, x.shape[-1] - w + 1, stride)
        ]
        for i in range(0, x.shape[-2] - h + 1, stride)
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def conv2d(x, w, b=None, stride=1, padding=0, dilation=1, groups=1):
    def filtered(window):
        pairs = zip(np.split(window, groups, -3), np.split(w, groups), strict=True)
        parts = [np.einsum("...chw,ochw->...o", *pair) for pair in pairs]
        return np.concatenate(parts, -1) + (0 if b is None else b)

    return each_window(x, w.shape[2:], stride, padding, dilation, 0, filtered)


def pool(summary, fill, x, kernel_size, stride=None, padding=0, dilation=1):
    size, summary = (kernel_size,) * 2, partial(summary, axis=(-2, -1))
    return each_window(x, size, stride or kernel_size, padding, dilation, fill, summary)


for options, *shapes in [
    ({}, (2, 2, 3, 3), (2, 2, 2, 2), (2,)),
    ({"stride": 2, "padding": 1}, (1, 4, 3), (2, 1, 3, 2)),
    ({"dilation": 2, "groups": 2}, (1, 2, 3, 4), (4, 1, 2, 2), (4,)),
]:
    add(
        f"conv2d{tag(**options)}",
        partial(ag.conv2d, **options),
        partial(conv2d, **options),
        *shapes,
    )
add(
    "conv1d-same",
    partial(ag.conv1d, padding="same"),
    lambda x, w, b: conv2d(x[:, :, None], w[:, :, None], b, padding=1)[:, :, 1],
    (2, 2, 4),
    (2, 2, 3),
    (2,),
)
for options, shape in [
    ({"kernel_size": 2}, (2, 1, 4, 5)),
    ({"kernel_size": 3, "stride": 2, "padding": 1}, (2, 3, 3)),
]:
    for name, summary, fill in [("max_pool2d", np.max, -np.inf), ("avg_pool2d", np.mean, 0)]:
        function, reference = partial(getattr(ag, name), **options), partial(pool, summary, fill)
        add(f"{name}{tag(**options)}", function, partial(reference, **options), shape)

PAIRS = {"size": (2,), "stride": (1,), "dilation": (1,)}
add("windows", partial(windows, **PAIRS), lambda x: np.stack([x[:, :-1], x[:, 1:]], 1), (2, 4))
add(
    "overlap_add",
    partial(overlap_add, shape=(4,), **PAIRS),
    lambda x: np.pad(x[0], (0, 1)) + np.pad(x[1], (1, 0)),
    (2, 3),
)
