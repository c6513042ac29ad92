"""An op with any number of inputs, such as `stack`."""

from collections.abc import Sequence
from typing import Any

from ..op import Formula, Op
from ..operands import Number, Params


class Variadic(Op):
    """Its one rule returns a list, with an item (or None) for each input.

    A rule for each of n inputs would be handed all n, which would take quadratic time.
    A costly item may be a function, which is called only if that gradient is wanted.
    """

    def __init__(self, name: str, forward: Formula, rule: Formula, **options: Any) -> None:
        super().__init__(name, forward, rule, **options)
        self.arity, self._rule = 0, rule

    def pullback(
        self,
        g: Number,
        out: Number,
        inputs: Sequence[Number],
        params: Params,
        wanted: Sequence[Any],
        work: Any = None,
    ) -> list[Number]:
        if self.work is not None:
            params = {**params, "work": self.work(*inputs, **params) if work is None else work}
        parts = self._rule(g, out, *inputs, **params)
        return [
            None if want is None else part() if callable(part) else part
            for part, want in zip(parts, wanted, strict=True)
        ]
