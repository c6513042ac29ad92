"""An op as courses write one: `forward` gives `(out, cache)`, and `backward` all the gradients.

On plain numbers the cache is the op's `work`, kept in the node's record. It can hold anything, so
no other reader can keep it: for them `forward` runs again, just before `backward`.
"""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from functools import wraps
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..gradients.marked import unmarked
from ..mode import mode
from ..node import Node, data_of
from ..op import Formula
from ..operands import Number, Operand, Params, as_operand, dtype_of, peek, shape_of
from ..operands.kinds import call_foreign
from ..operands.tree import leaves, tree_map
from ..ops.variadic import Variadic
from .batching.batched import batch_of
from .own import OwnOp, WrongShape, as_gradient, as_numpy, as_result, as_tensors


class Cached(NamedTuple):
    out: Number
    cache: Any


class Layer(OwnOp):
    """The user's functions get copies of every array, so they may write wherever they like."""

    def __init__(self, name: str, forward: Formula, backward: Formula) -> None:
        out = wraps(forward)(lambda *_, work, **__: work.out)  # with the names of the inputs
        super().__init__(name, out, backward, work=self._work, kind="custom", doc=forward.__doc__)
        self.arity, self._forward, self._backward = 0, forward, backward

    def __call__(self, *arguments: Any, **params: Any) -> Number:
        settings = {i: x for i, x in enumerate(arguments) if x is None or isinstance(x, dict | str)}
        if any(isinstance(x, Node) for x in leaves([settings, params])):
            raise TypeError(
                f"{self.name}: a node in a dict or a keyword argument would get no gradient. "
                "Make it an input of its own, or pass a plain number"
            )
        inputs = [x for i, x in enumerate(arguments) if i not in settings]
        return super().__call__(*inputs, **params, **({"_settings": settings} if settings else {}))

    def _run_forward(self, inputs: Sequence[Number], params: Params) -> Cached:
        arguments, params = [_copy(x) for x in as_numpy(inputs)], dict(params)
        for i, setting in params.pop("_settings", {}).items():
            arguments.insert(i, setting)
        result = self._forward(*arguments, **params)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(f"{self.name}: with backward=, forward must return (out, cache)")
        return Cached(as_result(result[0], inputs, self.name), result[1])

    def _work(self, *inputs: Number, **params: Any) -> Cached:
        # Only a real call may keep a running mean in the caller's settings.
        params = tree_map(_copy, params) if mode.tracer and mode.tracer.isolates else params
        if not any(isinstance(x, Operand) for x in inputs):
            return self._run_forward(inputs, params)

        def forward(*inputs: Number) -> Number:
            return self._run_forward(inputs, params).out

        return Cached(call_foreign(forward, inputs), None)

    def _run_backward(
        self, g: Number, cache: Any, inputs: Sequence[Number], wanted: Sequence[Any]
    ) -> list[Number]:
        result = self._backward(_copy(g), cache)
        given = list(result) if isinstance(result, tuple | list) else [result]
        floats = [i for i, x in enumerate(inputs) if dtype_of(x).kind == "f"]
        places = range(len(inputs)) if len(given) == len(inputs) else floats
        parts = dict(zip(places, given, strict=False))
        needed = [i for i, want in enumerate(wanted) if want is not None]
        count = 0 if result is None else len(given)
        if not 0 < count <= len(places) or not parts.keys() >= set(needed):
            raise TypeError(
                f"{self.name}: backward must return a gradient for each of the {len(floats)} "
                f"float inputs, or None for one that has none; got {count}"
            )
        found: list[Number] = [None] * len(inputs)
        for i in (i for i in needed if parts[i] is not None):
            about = f"the gradient that `{self.name}` returns for input {i}"
            found[i] = as_gradient(as_operand(parts[i], about), inputs[i])
            if (got := shape_of(found[i])) != (shape := shape_of(inputs[i])):
                raise WrongShape(f"{about} has shape {got}, but that input has shape {shape}")
        return found

    def parts(
        self,
        g: Number,
        out: Number,
        inputs: Sequence[Number],
        params: Params,
        wanted: Sequence[Any],
        work: Any = None,
    ) -> list[Number]:
        operands = [unmarked(g), out, *inputs]
        if any(isinstance(x, Node) for x in operands):
            return self._as_nodes(operands, params, wanted)
        if batch := batch_of(operands):

            def of_one_sample(g: Number, out: Number, *inputs: Number) -> list[Number]:
                return self.parts(g, out, inputs, params, wanted, work)

            return batch.one_by_one(of_one_sample, operands, self.name)  # type: ignore[no-any-return]
        if work is not None and not any(isinstance(x, Operand) for x in operands):
            return self._run_backward(operands[0], deepcopy(work.cache), inputs, wanted)
        needed = [i for i, want in enumerate(wanted) if want is not None]

        def backward(g: Number, out: Number, *inputs: Number) -> list[Number]:
            again = self._run_forward(inputs, tree_map(_copy, params))
            if not _close(again.out, out):
                raise ValueError(
                    f"{self.name}: its forward had to run again, and gave another result. "
                    "Pass what is random as an input"
                )
            found = self._run_backward(g, again.cache, inputs, wanted)
            return [np.zeros(0) if found[i] is None else found[i] for i in needed]  # numbers alone

        parts = dict(zip(needed, call_foreign(backward, operands), strict=True))
        return [
            None if shape_of(parts.get(i)) == (0,) else parts.get(i) for i in range(len(inputs))
        ]

    def _as_nodes(
        self, operands: Sequence[Number], params: Params, wanted: Sequence[Any]
    ) -> list[Number]:
        """Gradients that can be differentiated again; or, failing that, that say they cannot."""
        g, out, *inputs = map(data_of, operands)
        plain = self.parts(g, out, inputs, params, wanted)
        with suppress(Exception):
            g, _, *inputs = as_tensors(operands, out)
            cache = self._run_forward(inputs, tree_map(_copy, params)).cache
            parts = self._run_backward(g, cache, operands[2:], wanted)
            # On a node `a += b` leaves other names for `a` as they were, which may matter.
            if all(a is b or _close(a, b) for a, b in zip(parts, plain, strict=True)):
                return parts
        return [part if part is None else _final(part, *operands, of=self.name) for part in plain]


def _refuse(*_: Number, of: str) -> NoReturn:
    raise TypeError(
        f"{of}: a higher derivative needs a forward and a backward that run on nodes: operators "
        "and the ag.* functions, with no writes in place"
    )


# A gradient, with the nodes that it depends on in a way that is not known.
_final = Variadic("backward", lambda part, *_, of: part, _refuse, kind="derived")


def _copy(x: Number) -> Number:
    return x.copy() if shape_of(x) and hasattr(x, "copy") else x


def _close(a: Number, b: Number) -> bool:
    """Whether two results are the same, give or take what even half precision would round."""
    a, b = (np.nan_to_num(peek(x), posinf=0, neginf=0) for x in (a, b))
    return bool(abs(a - b).max(initial=0) <= 1e-2 * abs(b).max(initial=0) + 1e-4)
