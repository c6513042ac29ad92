"""The op that `derive` hands out: the formula where that is known to be f, and else f itself."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..functional import custom_op, vjp
from ..mode import mode
from ..node import is_tracked
from ..op import Op
from ..operands import Number, Shape, as_operand, dtype_of, peek, shape_of
from ..rewriting import fuse
from .forward import Forward
from .source import OpSource
from .surroundings import Surroundings

MAX_KINDS = 256  # of shapes and types, whose verdicts are kept

Kinds = tuple[tuple[Shape, np.dtype[Any] | None], ...]


class DerivedOp:
    """f as one node, with the gradient that `derive` found."""

    # `jit` watches what is in the `__dict__`, and the derivation is no part of f's state.
    __slots__ = ("__dict__", "_formula")

    def __init__(self, forward: Forward, source: OpSource | None, surroundings: Surroundings):
        signature = forward.sizes.signature
        f = signature.function
        self.__name__, self.__signature__ = signature.name, signature.python()
        self.names = [x.name for x in signature.arguments]
        source = source if source and source.careful else None
        self._formula = _Formula(forward, source, surroundings) if source else None
        # Where the formula is not used, the textbook's overflow is repaired in another way.
        self.chain_rule = _by_chain_rule(fuse(f) if source else f, len(self.names), self.__name__)

    def __call__(self, *args: Number, **options: Any) -> Number:
        args += tuple(options.pop(name) for name in self.names[len(args) :] if name in options)
        compiling = mode.tracer and not mode.tracer.isolates  # `jit` has to see f run, to watch it
        if not compiling and not options and self._formula and len(args) == len(self.names):
            out = self._formula([as_operand(x, self.__name__) for x in args])
            if out is not None:
                return out
        return self.chain_rule(*args, **options)

    def __deepcopy__(self, memo: Any) -> "DerivedOp":
        return self  # never copied, as a function is not

    def __repr__(self) -> str:
        return self.__name__


class _Formula:
    def __init__(self, forward: Forward, source: OpSource, surroundings: Surroundings) -> None:
        self.forward, self.signature = forward, forward.sizes.signature
        self.surroundings, self.needs = surroundings, source.needs
        self.op, self.fits = source.run()
        self.around = [x.name for x in self.signature.inputs if not x.argument]
        self.verdicts: dict[Kinds, bool] = {}

    def __call__(self, operands: list[Number]) -> Number:
        """The op's result; None where the formula is not known to be f."""
        if not (self.surroundings.watchable and self.surroundings.unchanged()):
            return None
        now = self.signature.surroundings() if self.around else {}
        others = [now.get(name) for name in self.around]
        unruled = [x for x, rule in zip(operands, self.op.rules, strict=True) if rule is None]
        if any(map(is_tracked, unruled + others)):
            return None
        others = [x if type(x) is float else peek(as_operand(x, self.op.name)) for x in others]
        keywords = self._keywords(others)
        if self.fits(*operands, **keywords) and self._holds_for(operands + others):
            return self.op(*operands, **keywords)
        return None

    def _keywords(self, values: Sequence[Number]) -> dict[str, Number]:
        return {name: x for name, x in zip(self.around, values, strict=True) if name in self.needs}

    def _holds_for(self, values: Sequence[Number]) -> bool:
        """f may treat a size or a type in its own way, so each new one is tried once."""
        kinds = tuple((shape_of(x), getattr(x, "dtype", None)) for x in values)
        if kinds not in self.verdicts:
            if len(self.verdicts) >= MAX_KINDS:
                self.verdicts.clear()
            run, count = self.forward.repeated(kinds), self.op.arity
            out = run and self.op(*run.values[:count], **self._keywords(run.values[count:]))
            self.verdicts[kinds] = run is not None and dtype_of(out) == run.output.dtype
        return self.verdicts[kinds]


def _by_chain_rule(f: Callable[..., Any], count: int, name: str) -> Op:
    """f as one node, whose rules run the chain rule through it."""

    def through(inputs: Sequence[Number], options: dict[str, Any]) -> tuple[Number, Any, list[int]]:
        floats = [i for i, x in enumerate(inputs) if dtype_of(x).kind == "f"]

        def of_floats(*given: Number) -> Number:
            changed = dict(zip(floats, given, strict=True))
            return f(*[changed.get(i, x) for i, x in enumerate(inputs)], **options)

        value, pullback = vjp(of_floats, *[inputs[i] for i in floats])
        return value, pullback, floats

    def forward(*inputs: Number, **options: Any) -> Number:
        return through(inputs, options)[0]

    def rule(i: int, g: Number, out: Number, *inputs: Number, **options: Any) -> Number:
        _, pullback, floats = through(inputs, options)
        return pullback(g)[floats.index(i)]

    return custom_op(forward, *[partial(rule, i) for i in range(count)], name=name)
