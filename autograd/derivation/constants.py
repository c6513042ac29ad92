"""Explains the plain numbers and arrays that f's ops were given."""

import numpy as np

from ..operands import Number
from .sizes import Sizes
from .steps import RunStep
from .symbolic import Symbolic, constant, named_constant
from .symbols import Symbols


def explained(step: RunStep, sizes: Sizes, symbols: Symbols) -> Symbolic:
    """What gives its numbers in every run: a literal, a function of sizes, or 0, 1, 2, ..."""
    arrays = [np.asarray(x.value) for x in sizes.in_every_run(step)]
    if not step.of_a_node and all(x.size and (x == x.flat[0]).all() for x in arrays):
        fitted = sizes.fit([float(x.flat[0]) for x in arrays], [*symbols.sizes.values()])
        if fitted is not None:
            return Symbolic(symbols, symbols.number(fitted[0]) * fitted[1], step.value)
    if step.dtype.kind == "i" and all(np.array_equal(x.ravel(), range(x.size)) for x in arrays):
        return constant(symbols, np.arange(step.size)).reshape(step.shape)  # type: ignore[no-any-return]
    return named_constant(symbols, step.value, step.name)


def labels_behind(step: RunStep, sizes: Sizes) -> RunStep | None:
    """The input whose one-hot form this is in every run, as `np.eye(C)[y]` is."""
    for source in sizes.run.inputs:
        if step.shape and source in sizes.run.escaped:
            pairs = zip(sizes.in_every_run(step), sizes.in_every_run(source), strict=True)
            if all(np.array_equal(x.value, one_hot(y.value, x.shape[-1])) for x, y in pairs):
                return source
    return None


def one_hot(labels: Number, classes: int) -> Number:
    return np.reshape(labels, (*np.shape(labels), 1)) == np.arange(classes)
