"""Whole models, written once for PyTorch's `nn` and for ours. `F` holds the few functions."""

from itertools import pairwise

import numpy as np


def build(nn, F, name, batch, width, length=1):
    """A model, a batch of inputs for it and their labels. The layers are float32."""

    class Block(nn.Module):
        def __init__(self, heads=4):
            super().__init__()
            self.heads, self.mask = (
                heads,
                F.constant(np.triu(np.full((length, length), -np.inf, "f4"), 1)),
            )
            self.norm, self.qkv = F.layer(nn.LayerNorm, width), F.layer(nn.Linear, width, 3 * width)
            self.out = F.layer(nn.Linear, width, width)
            self.mlp = nn.Sequential(
                F.layer(nn.LayerNorm, width),
                F.layer(nn.Linear, width, 4 * width),
                nn.ReLU(),
                F.layer(nn.Linear, 4 * width, width),
            )

        def forward(self, x):
            qkv = self.qkv(self.norm(x)).reshape(batch, length, 3, self.heads, -1)
            q, k, v = (qkv[:, :, i].swapaxes(1, 2) for i in range(3))
            attention = F.softmax(q @ k.swapaxes(2, 3) / q.shape[-1] ** 0.5 + self.mask, -1)
            x = x + self.out((attention @ v).swapaxes(1, 2).reshape(batch, length, width))
            return x + self.mlp(x)

    class GRU(nn.Module):
        def __init__(self):
            super().__init__()
            self.of_x, self.of_h = (F.layer(nn.Linear, width, 3 * width) for _ in range(2))

        def forward(self, xs):
            h = F.constant(np.zeros((batch, width), "f4"))
            for t in range(length):
                a, b = self.of_x(xs[:, t]), self.of_h(h)
                reset = F.sigmoid(a[:, :width] + b[:, :width])
                keep = F.sigmoid(a[:, width : 2 * width] + b[:, width : 2 * width])
                h = keep * h + (1 - keep) * F.tanh(a[:, 2 * width :] + reset * b[:, 2 * width :])
            return h

    rng, classes = np.random.default_rng(0), 27
    x, rows = rng.integers(classes, size=(batch, length)), batch
    if name == "transformer":
        layers = [F.layer(nn.Embedding, classes, width), Block(), Block(), nn.Flatten(0, 1)]
        rows *= length
    elif name == "GRU":
        layers = [F.layer(nn.Embedding, classes, width), GRU()]
    else:
        x, layers = rng.normal(size=(batch, width)).astype("f4"), []
        for _ in range(3):
            layers += [F.layer(nn.Linear, width, width), F.layer(nn.BatchNorm1d, width), nn.ReLU()]
    model = nn.Sequential(*layers, F.layer(nn.Linear, width, classes))
    _draw_weights(F, model, rng)
    return model, F.constant(x), F.constant(rng.integers(classes, size=rows))


def _draw_weights(F, model, rng):
    weights = {
        key: F.constant(rng.normal(p.ndim == 1 and "weight" in key, 0.1, p.shape).astype("f4"))
        for key, p in model.named_parameters()
    }
    model.load_state_dict(weights, strict=False)


def convolutional(nn, F, name, batch):
    """The same for a convolutional net, of ten classes."""

    def conv(*sizes, kind=nn.Conv2d, activation=nn.ReLU, **options):
        return F.layer(kind, *sizes, **options), activation()

    def head(*sizes):
        layers = [
            part for pair in pairwise(sizes) for part in (F.layer(nn.Linear, *pair), nn.ReLU())
        ]
        return nn.Flatten(1, -1), *layers[:-1]

    if name == "8x8 digits":
        shape = 1, 8, 8
        layers = [*conv(1, 16, 3, padding=1), *conv(16, 32, 3, padding=1), nn.MaxPool2d(2)]
        layers += head(512, 10)
    elif name == "LeNet":
        shape = 1, 28, 28
        layers = [*conv(1, 6, 5, padding=2), nn.MaxPool2d(2), *conv(6, 16, 5), nn.MaxPool2d(2)]
        layers += head(400, 120, 84, 10)
    elif name == "wide":
        shape = 1, 28, 28
        layers = [*conv(1, 32, 3), nn.MaxPool2d(2), *conv(32, 64, 3), nn.MaxPool2d(3, 2)]
        layers += head(1600, 128, 10)
    elif name == "strided, with batch norm":
        shape, layers = (3, 32, 32), []
        for sizes in pairwise((3, 12, 24, 40)):
            layers += [F.layer(nn.Conv2d, *sizes, 3, stride=2, padding=1, bias=False)]
            layers += [F.layer(nn.BatchNorm2d, sizes[1]), nn.ReLU()]
        layers += [nn.AvgPool2d(4), *head(40, 10)]
    elif name == "depthwise":
        shape = 3, 16, 16
        layers = [*conv(3, 20, 3), *conv(20, 20, 3, padding=1, groups=20), *conv(20, 28, 1)]
        layers += [nn.AvgPool2d(2), *head(28 * 7 * 7, 10)]
    else:
        shape, options = (4, 100), {"kind": nn.Conv1d, "activation": nn.Tanh}
        layers = [*conv(4, 18, 7, **options), *conv(18, 10, 3, dilation=2, **options)]
        layers += head(900, 10)
    rng, model = np.random.default_rng(0), nn.Sequential(*layers)
    _draw_weights(F, model, rng)
    x = rng.normal(size=(batch, *shape)).astype("f4")
    return model, F.constant(x), F.constant(rng.integers(10, size=batch))
