"""Finds which sizes f works for, and which of its numbers are sizes, as in `/ len(x)`.

Python gives f a length as a plain int, which cannot be followed. So f is run on other sizes, and
a number that changes with them is fitted.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sympy

from ..operands import Number, Shape, shape_of
from .inputs import Signature
from .steps import FormulaRun, RunStep

Place = tuple[int, int]  # an input, and one of its axes
MAX_TRIALS = 64  # for each set of axes that have one length in the example
FAR_WORK = 300_000  # operations on single numbers in the largest trial

n = sympy.Dummy("n")
POWERS = [1, -1, 2, -2, sympy.S.Half, -sympy.S.Half]
BASES = [n, n - 1, n + 1, n * (n - 1), n * (n + 1), sympy.log(n)]
FACTORS = [sympy.S.One, *(base**power for base in BASES for power in POWERS)]


class Sizes:
    """`run` is the call to work on: a small one, in which no two free sizes are equal."""

    def __init__(
        self, signature: Signature, example: FormulaRun, wanted: Sequence[int], free: bool
    ):
        self.signature, self.example, self.wanted = signature, example, wanted
        taken = {size for step in example.steps for size in step.shape}
        self._primes = [p for p in sympy.primerange(3, 400) if p not in taken]
        self._outline = example.outline
        self.tied = list(self._tied_axes()) if free else []  # for each free size, its axes

        # The small call, then one for each size in which that size alone is another.
        large = self._trial(dict(zip(self.tied, self._primes, strict=False))) or example
        fixed = {size for step in large.steps for size in step.shape}
        self.small = [n for n in range(3, 400) if n not in fixed][: len(self.tied)]
        spare = next(p for p in self._primes if p > max(self.small, default=0))
        lengths = [self.small] + [[spare if n == m else n for n in self.small] for m in self.small]
        runs = [self._trial(dict(zip(self.tied, each, strict=True))) for each in lengths]
        if None in runs or (_finite(example) and not _finite(runs[0])):
            self.tied, self.small, runs, lengths = [], [], [], []
        elif self.small:  # and one far from those, since f may read a size as in min(len(x), 32)
            lengths.append(
                [
                    self._far(runs[0], run, n, spare)
                    for n, run in zip(self.small, runs[1:], strict=True)
                ]
            )
            runs.append(self._trial(dict(zip(self.tied, lengths[-1], strict=True))))
            if runs[-1] is None:
                self.tied, self.small, runs, lengths = [], [], [], []
        in_example = [shape_of(example.values[i])[axis] for (i, axis), *_ in self.tied]
        self.runs: list[FormulaRun] = [*filter(None, runs), example]
        self.lengths = [*lengths, in_example]
        self.run = self.runs[0]

    def _far(self, small: Any, larger: Any, before: int, after: int) -> int:
        """A length as far from `before` as this size's share of the work allows."""
        power = max(math.log(larger.work / small.work, after / before), 1.0)
        room = (FAR_WORK / small.work) ** (1 / len(self.small))
        return max(int(before * room ** (1 / power)), after) + before

    def _tied_axes(self) -> Iterator[tuple[Place, ...]]:
        """The smallest sets of axes whose length can change together."""
        alike: dict[int, list[Place]] = {}
        for i, value in enumerate(self.example.values):
            for axis, size in enumerate(shape_of(value)):
                if size > 1:
                    alike.setdefault(size, []).append((i, axis))
        groups = [tuple(places) for places in alike.values()]
        small = dict(zip(groups, self._primes[1:], strict=False))
        if self._trial(small) is None:  # some size is fixed, so keep the others as they are too
            small = {}
        for places in groups:
            subsets = (itertools.combinations(places, k) for k in range(1, len(places)))
            rest = set(places)
            for subset in itertools.islice(itertools.chain(*subsets), MAX_TRIALS):
                if rest > set(subset) and self._trial({**small, subset: self._primes[0]}):
                    rest -= set(subset)
                    yield subset
            last = tuple(sorted(rest))
            if small or self._trial({last: self._primes[0]}):
                yield last

    def _trial(self, lengths: dict[tuple[Place, ...], int]) -> FormulaRun | None:
        """The run on inputs with these lengths; None unless it is the example's formula."""
        changed = {place: length for places, length in lengths.items() for place in places}
        rng = np.random.default_rng(list(changed.values()))
        values = [
            x.value
            if x.fixed
            else _like(
                x.value, [changed.get((i, a), n) for a, n in enumerate(shape_of(x.value))], rng
            )
            for i, x in enumerate(self.signature.inputs)
        ]
        for i in self.wanted if not self.example.branches else ():
            if not np.ndim(values[i]):  # off a kink, where the graph's gradient is a convention
                values[i] = 0.97 * values[i] + 0.01
        run = self._try(values)
        return run if run and run.outline == self._outline else None

    def run_on(self, kinds: Sequence[tuple[Shape, Any]]) -> FormulaRun | None:
        """The run on numbers like the example's, in these shapes and types; None if f refuses."""
        rng = np.random.default_rng(0)
        values = [
            x.value
            if x.fixed
            else _like(x.value, shape, rng)
            if dtype is None
            else np.asarray(_like(x.value, shape, rng), dtype)
            for x, (shape, dtype) in zip(self.signature.inputs, kinds, strict=True)
        ]
        return self._try(values)

    def _try(self, values: Sequence[Number]) -> FormulaRun | None:
        try:
            return FormulaRun(self.signature, values, self.wanted)
        except Exception:  # f may refuse a shape in any way that it likes
            return None

    def ignores_shapes(self) -> bool:
        """Whether f works entry by entry, and reads no size."""
        shape = self._primes[:3]
        values = [
            np.resize(x.value, shape)
            if not x.fixed and (x.argument or np.ndim(x.value))
            else x.value
            for x in self.signature.inputs
        ]
        run = self._try(values)
        return (
            run is not None
            and len(run.steps) == len(self.run.steps)
            and all(
                a.op is b.op and (a.op.elementwise if a.op else np.array_equal(a.value, b.value))
                for a, b in list(zip(run.steps, self.run.steps, strict=True))[len(values) :]
            )
        )

    def name(self, k: int) -> str | None:
        """f's own variable for the k-th free size, if it has one."""
        for name in self.run.whole_numbers:
            if [run.whole_numbers.get(name) for run in self.runs] == [n[k] for n in self.lengths]:
                return name
        return None

    def in_every_run(self, step: RunStep) -> list[RunStep]:
        return [run.steps[step.number] for run in self.runs]

    def fit(self, values: Sequence[float], sizes: Sequence[sympy.Expr]) -> tuple[float, Any] | None:
        """A number that has these values in the runs, as a constant times a function of sizes."""
        if all(value == values[0] for value in values):
            return values[0], sympy.S.One
        # A count that f took from the numbers may equal a size by chance.
        counts = any(step.op is not None for step in self.run.escaped)
        if counts or not all(value and math.isfinite(value) for value in values):
            return None
        formula = sympy.S.One
        for k, size in enumerate(sizes):
            before, after = self.lengths[0][k], self.lengths[k + 1][k]
            for factor in FACTORS:
                growth = float(factor.subs(n, after) / factor.subs(n, before))
                if math.isclose(values[k + 1] / values[0], growth, rel_tol=1e-13):
                    formula *= factor.subs(n, size)
                    break
        shares = [float(formula.subs(zip(sizes, each, strict=True))) for each in self.lengths]
        constant = values[0] / shares[0]
        pairs = zip(values, shares, strict=True)
        fits = all(math.isclose(value, constant * share, rel_tol=1e-13) for value, share in pairs)
        return (constant, formula) if fits else None


def _finite(run: FormulaRun | None) -> bool:
    return run is not None and bool(np.isfinite(run.output.value).all())


def _like(value: Number, shape: Sequence[int], rng: np.random.Generator) -> Number:
    """Other numbers in the range of the example's, so that they lie in f's domain too."""
    x = np.asarray(value)
    if x.dtype.kind in "iu":  # perhaps labels, and there may be only 3 classes
        top = int(np.clip(x.max(), 0, 2))
        return rng.integers(max(top, 1) + 1, size=shape).astype(x.dtype) if shape else top
    if not shape:
        return x.flat[0].item()
    if x.dtype.kind != "f":
        return rng.choice(x.ravel(), shape)
    finite = x[np.isfinite(x)] if np.isfinite(x).any() else np.zeros(1)
    low, high = finite.min(), finite.max()
    if set(np.unique(finite)) == {0.0, 1.0}:  # targets, or a mask
        return rng.integers(2, size=shape).astype(float)
    if low == high:
        low, high = sorted((low / 2, low)) if low else (0.0, 1.0)
    return rng.uniform(low, high, shape)
