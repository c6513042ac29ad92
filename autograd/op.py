"""What an op is: a name, a forward function, and one gradient rule for each input.

A rule is `rule(g, out, *inputs)`. Its `g` is the gradient of the loss with respect to the op's
result `out`, and it returns `g` times the local derivative: the chain rule, for one input.

    multiply = Op("mul", np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a)

Rules use only operators and other ops, so they run on any kind of number. Given floats or arrays
a rule computes a gradient. Given nodes it builds a graph, which can be differentiated again.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from .operands import Number, Params
from .operands.convert import classify
from .operands.ieee import as_numpy_floats, quiet_context

Formula = Callable[..., Number]


class Op:
    """One operation. Call it like a function. Keyword arguments, such as `axis`, reach the rules.

    rules        None for an input with no gradient; none at all for an op such as a comparison
    scalar       a quicker forward function for Python floats
    work         computes what forward and rules share, as exp(-z) for σ; they get it as `work=`
    symbol       how the op is written between its inputs, if it is an operator
    elementwise  whether each entry of the result depends on the matching input entries alone
    kind         a "primitive" calls NumPy; the others are written in ops
    """

    context = staticmethod(quiet_context)  # in it, NumPy gives inf and NaN without a warning

    def __init__(
        self,
        name: str,
        forward: Formula,
        *rules: Formula | None,
        scalar: Formula | None = None,
        work: Formula | None = None,
        symbol: str | None = None,
        elementwise: bool = False,
        kind: Literal["primitive", "derived", "fused", "custom", "compiled"] = "primitive",
        doc: str | None = None,
    ) -> None:
        self.name, self.forward, self.rules = name, forward, rules
        self.scalar, self.work = scalar, work
        self.symbol, self.elementwise, self.kind = symbol, elementwise, kind
        self.arity = len(rules)
        self.__name__, self.__doc__, self.__module__ = name, doc, "autograd"

    def __call__(self, *operands: Number, **params: Any) -> Number:
        """With a node among the operands, record the op. Otherwise just compute it."""
        if self.arity and len(operands) != self.arity:
            raise TypeError(f"{self.name}: got {len(operands)} inputs, but takes {self.arity}")
        inputs, node, all_python = classify(operands, self.name)  # lists and the like become arrays
        if node is not None:  # go on reading at `Node._apply`
            return self.context().run(node._apply, self, inputs, params)
        if all_python and self.scalar is not None:
            try:
                return self.scalar(*inputs, **params)
            except (ArithmeticError, ValueError):  # Python refuses log(0), which is -inf
                return float(self.context().run(self.evaluate, as_numpy_floats(inputs), params))
        if self.kind == "primitive":
            return self.forward(*inputs, **params)
        return self.context().run(self.evaluate, inputs, params)

    def evaluate(self, inputs: Sequence[Number], params: Params) -> Number:
        """Run the forward function itself, whatever the inputs are."""
        if self.work is not None:
            params = {**params, "work": self.work(*inputs, **params)}
        return self.forward(*inputs, **params)

    def pullback(
        self,
        g: Number,
        out: Number,
        inputs: Sequence[Number],
        params: Params,
        wanted: Sequence[Any],
        work: Any = None,
    ) -> list[Number]:
        """What each rule makes of `g`. An input whose place in `wanted` holds None gets None."""
        if self.work is not None:
            params = {**params, "work": self.work(*inputs, **params) if work is None else work}
        parts, arguments = [], (g, out, *inputs)
        for i, want in enumerate(wanted):
            rule = None if want is None else self.rules[i]
            parts.append(None if rule is None else rule(*arguments, **params))
        return parts

    def __reduce__(self) -> str:
        return self.name  # pickled by name and never copied, as a function is

    def __repr__(self) -> str:
        return self.name
