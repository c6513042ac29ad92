"""What a sample is, and how one is entered."""

import itertools
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Sample(NamedTuple):
    id: str
    function: Callable
    args: tuple
    reference: Callable


SAMPLES: list[Sample] = []


class Positive(tuple):
    """The shape of an argument whose entries lie in (0.2, 1.8)."""


class Unit(tuple):
    """The shape of an argument whose entries lie in (0.1, 0.9)."""


def add(id, function, reference, *shapes):
    """Enter a sample. With `reference=None`, NumPy itself runs `function` on the plain arrays."""
    rng = np.random.default_rng(zlib.crc32(id.encode()))
    # Evenly spaced magnitudes, each used once: no entry is near 0, and there are no ties.
    total = sum(int(np.prod(shape)) for shape in shapes)
    pool = iter(0.2 + 1.6 * (2 * rng.permutation(total) + 1) / (2 * total + 0.37))
    args = []
    for shape in shapes:
        x = np.array(list(itertools.islice(pool, int(np.prod(shape))))).reshape(shape)
        if isinstance(shape, Unit):
            x /= 2
        elif not isinstance(shape, Positive):
            x *= rng.permutation(np.resize([1.0, -1.0], x.size)).reshape(shape)
        x.flags.writeable = False
        args.append(x)
    SAMPLES.append(Sample(id, function, tuple(args), reference or function))


def slope(f, args, direction, h=1e-3):
    """The derivative of `f` along `direction`, by a central difference of fourth order."""

    def at(t):
        return f(*[x + t * d for x, d in zip(args, direction, strict=True)])

    return (8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / (12 * h)


def tag(**options):
    return "".join(f"-{key}={value}" for key, value in options.items()).replace(" ", "")
