"""What an op is: a name, a forward kernel, and one gradient rule per input.

A rule is `rule(g, out, *inputs)`: the upstream gradient times the local derivative. Rules use
only operators and other ops, so one rule serves every reader. Given floats or arrays it computes
a gradient; given nodes it builds a graph; given stand-ins it is compiled, or checked, or printed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy import ndarray

from .operand import PYTHON_NUMBERS, Number, Operand, as_operand, bare_context, own_context

Kernel = Callable[..., Number]
Params = dict[str, Any]
FLOAT = np.dtype(float)


class Op:
    """One operation. Call it like a function, on numbers, arrays or nodes.

    forward      the kernel for arrays. Keyword arguments (`axis`, say) reach it and the rules.
    rules        one per input, or None for an input with no gradient. An op with no rule at all
                 (a comparison) gives plain data even when it is given nodes.
    joint_rule   in place of `rules` when the inputs are many: returns every contribution at once.
    scalar       a quicker kernel for Python floats. Where it raises, `forward` has the answer.
    work         computes what `forward` and the rules share; they receive it as `work=`.
    symbol       how the op is written between its inputs, if it is an operator.
    elementwise  each entry of the result depends on the matching entries of the inputs alone.
    finite_slope its local derivative is never infinite or NaN, so a zero gradient stays zero.
    of_floats    a function such as exp, which NumPy would compute in float16 for a uint8.
    kind         a "primitive" runs NumPy. The others are written in ops, so that they run on any
                 kind of number: "derived" (mean), "fused" (softmax) and "custom" (a user's).
    """

    def __init__(
        self,
        name: str,
        forward: Kernel,
        *rules: Kernel | None,
        joint_rule: Callable[..., Sequence[Number]] | None = None,
        scalar: Kernel | None = None,
        work: Kernel | None = None,
        symbol: str | None = None,
        elementwise: bool = False,
        finite_slope: bool = False,
        of_floats: bool = False,
        kind: Literal["primitive", "derived", "fused", "custom"] = "primitive",
        doc: str | None = None,
    ) -> None:
        self.name = self.__name__ = name
        self.forward = forward
        self.rules = rules
        self.joint_rule = joint_rule
        self.scalar = scalar
        self.work = work
        self.symbol = symbol
        self.elementwise = elementwise
        self.kind = kind
        self.differentiable = bool(rules or joint_rule)
        self.finite_slope = finite_slope
        self.of_floats = of_floats
        self.arity = None if kind == "fused" else len(rules) or None  # a loss has optional inputs
        self.context = own_context if kind == "custom" else bare_context
        self.__doc__ = doc
        self.__module__ = "autograd"

    def __call__(self, *operands: Number, **params: Any) -> Number:
        if self.arity and len(operands) != self.arity:  # NumPy would write into one too many
            raise TypeError(f"{self.name}: got {len(operands)} inputs, but takes {self.arity}")
        handler: Operand | None = None
        scalar = self.scalar
        for x in operands:
            if type(x) is ndarray and x.dtype.kind in "fiub":
                scalar = None
            elif type(x) in PYTHON_NUMBERS:
                continue
            elif isinstance(x, Operand):
                if handler is None or x._rank > handler._rank:
                    handler, scalar = x, None
            else:
                scalar = None
                if as_operand(x, self.name) is not x:
                    return self(*[as_operand(x, self.name) for x in operands], **params)
        if scalar is not None:
            try:
                return scalar(*operands, **params)
            except (ArithmeticError, ValueError):  # Python raises on log(0); IEEE says -inf
                return float(self.context().run(self.evaluate, _as_ieee(operands), params))
        if self.of_floats and getattr(operands[0], "dtype", FLOAT).itemsize < 4:
            return self(operands[0].astype(float))
        if handler is not None:
            return self.context().run(handler._apply, self, operands, params)
        if self.kind == "primitive":
            return self.forward(*operands, **params)
        return self.context().run(self.evaluate, operands, params)

    def evaluate(self, inputs: Sequence[Number], params: Params) -> Number:
        """Run the forward kernel itself, whatever the inputs are."""
        if self.work is None:
            return self.forward(*inputs, **params)
        return self.forward(*inputs, work=self.work(*inputs, **params), **params)

    def pullback(
        self,
        g: Number,
        out: Number,
        inputs: Sequence[Number],
        params: Params,
        wanted: Sequence[object],
        work: Any = None,
    ) -> list[Number]:
        """What `g` contributes to each input, before broadcasting is undone.

        An input with no rule, or whose place in `wanted` holds None, may get None.
        """
        if self.work is not None:
            shared = self.work(*inputs, **params) if work is None else work
            params = {**params, "work": shared}
        try:
            if self.joint_rule is not None:
                return list(self.joint_rule(g, out, *inputs, **params))
            parts = []
            args = (g, out, *inputs)
            for i, want in enumerate(wanted):
                rule = None if want is None else self.rules[i]
                parts.append(rule and (rule(*args, **params) if params else rule(*args)))
            return parts
        except (ZeroDivisionError, OverflowError):
            if not any(type(x) in PYTHON_NUMBERS for x in (g, out, *inputs)):
                raise
            g, out, *inputs = _as_ieee((g, out, *inputs))
            params = {key: value for key, value in params.items() if key != "work"}
            return self.pullback(g, out, inputs, params, wanted)

    def __reduce__(self) -> str:
        return self.name  # pickled by name and never copied, as a function is

    def __repr__(self) -> str:
        return self.name


def _as_ieee(numbers: Sequence[Number]) -> list[Number]:
    """NumPy's floats give an infinity or a NaN where Python's raise."""
    return [np.float64(x) if type(x) in PYTHON_NUMBERS else x for x in numbers]
