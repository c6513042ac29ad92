"""Optimisers, for `Value`s and `Tensor`s alike.

Whatever changes from step to step (each setting, the moments, the step count) is the data of a
leaf node. That is how a step compiled by `ag.jit` reads and writes it.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

import autograd as ag

from .inputs import Number
from .module import Leaf, Parameter, clear_gradients

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]


def _setting(name: str, least: float = 0) -> Any:
    """An attribute whose number a compiled step follows, without compiling again."""

    def put(self: Any, value: Number) -> None:
        if not value >= least:
            raise ValueError(f"{type(self).__name__}: {name} must be {least} or more, got {value}")
        vars(self).setdefault("_settings", {}).setdefault(name, ag.Value(0.0)).data = value

    return property(lambda self: self._settings[name].data, put)


class Optimizer:
    """Holds the parameters and the learning rate. A subclass defines `step`."""

    lr = _setting("lr")
    _settings: dict[str, ag.Value]

    def __init__(self, params: Iterable[Leaf], lr: float) -> None:
        name = type(self).__name__
        if isinstance(params, Leaf) or callable(params):  # a model, or its uncalled method
            raise TypeError(f"{name}: pass a list of parameters, such as model.parameters() or [w]")
        params = list(params)
        if not params:
            raise ValueError(f"{name}: the list of parameters is empty")
        for i, p in enumerate(params):
            if isinstance(p, dict):
                raise TypeError(f"{name}: there are no parameter groups; use an optimiser for each")
            if not isinstance(p, Leaf):
                raise TypeError(f"{name}: item {i} is a {type(p).__name__}, not a Tensor or Value")
            if p.op is not None:
                raise ValueError(
                    f"{name}: item {i} is the result of {p.op}, not a leaf. Do the arithmetic "
                    "before you wrap it: Tensor(0.1 * array), not 0.1 * Tensor(array)"
                )
        self.params = list(dict.fromkeys(params))  # one that is listed twice still steps once
        for p in self.params:
            if isinstance(p, Parameter):
                p._successors = ()  # if it has left a module already, it is here on purpose
        self.lr = lr

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the parameters' gradients."""
        clear_gradients(self.params, set_to_none)

    def step(self) -> None:
        """Update each parameter that has a gradient."""
        raise NotImplementedError

    def _require_no_replaced_layer(self) -> None:
        """Refuse to step if a layer was replaced by one that this optimiser would never train."""
        for p in self.params:
            # One that still gets a gradient is still in use, perhaps by another model.
            if not isinstance(p, Parameter) or not p._successors or p.grad is not None:
                continue
            if any(new.requires_grad for new in set(p._successors).difference(self.params)):
                raise ValueError(
                    f"{type(self).__name__}: the optimiser holds parameters that the model has "
                    "lost, and not those that replaced them. Make it after changing the model"
                )

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            # Version 0.1.0 pickled `_lr` as a node, and the other settings under their own names.
            setattr(self, *(("lr", value.data) if name == "_lr" else (name, value)))

    def __repr__(self) -> str:
        names = [*self._settings, *vars(self)]
        names = ["betas" if name == "_beta1" else name for name in names]
        shown = [f"{k}={getattr(self, k)}" for k in names if k != "params" and k[0] != "_"]
        return f"{type(self).__name__}({', '.join(shown)})"


class _Values:
    """All of an optimiser's `Value`s as one vector, so that a step is a few array ops for all."""

    dtype = np.dtype(float)

    def __init__(self, values: list[ag.Value]) -> None:
        self.values, self.shape = values, (len(values),)

    @property
    def grad(self) -> Number:
        return ag.stack([p.grad for p in self.values])

    @property
    def data(self) -> Number:
        return ag.stack([p.data for p in self.values])

    @data.setter
    def data(self, data: Number) -> None:
        for p, number in zip(self.values, data.tolist(), strict=True):
            p.data = number


def _arrays(params: list[Leaf]) -> list[Any]:
    values = [p for p in params if isinstance(p, ag.Value)]
    return [p for p in params if isinstance(p, ag.Tensor)] + [_Values(values)] * bool(values)


def _joined(rows: list[tuple[Any, ...]], count: int) -> list[tuple[Any, ...]]:
    """For a pickle of version 0.1.0, in which each `Value` had a row of state of its own.

    The column `count` is alike in all those rows.
    """
    scalars = [row for row in rows if isinstance(row[0], ag.Value)]
    if not scalars:
        return rows
    values, *columns = zip(*scalars, strict=True)
    state = [
        xs[0] if i == count or xs[0] is None else ag.Tensor([x.data for x in xs], False)
        for i, xs in enumerate(columns, 1)
    ]
    others = [row for row in rows if not isinstance(row[0], ag.Value)]
    return [*others, (_Values(list(values)), *state)]


def _zeros_like(p: Any) -> ag.Tensor:
    return ag.Tensor(np.zeros(p.shape, p.dtype), requires_grad=False)


class SGD(Optimizer):
    """Gradient descent: p ← p - lr·g, where g includes `weight_decay`·p.

    With `momentum` μ it steps along the velocity v ← μv + (1 - dampening)·g or, with `nesterov`,
    along g + μv.
    """

    momentum, dampening = _setting("momentum"), _setting("dampening", least=-math.inf)
    weight_decay = _setting("weight_decay")

    def __init__(
        self,
        params: Iterable[Leaf],
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr)
        if nesterov and (not momentum or dampening):
            raise ValueError("SGD: nesterov=True needs a momentum, and no dampening")
        self.momentum, self.dampening, self.nesterov = momentum, dampening, nesterov
        self.weight_decay, self.maximize = weight_decay, maximize
        self._state = [(p, _zeros_like(p), ag.Value(0.0)) for p in _arrays(self.params)]

    def step(self) -> None:
        """Update each parameter that has a gradient."""
        self._require_no_replaced_layer()
        lr, momentum, dampening, decay = self.lr, self.momentum, self.dampening, self.weight_decay
        for p, velocity, started in self._state:
            g = p.grad
            if g is None:
                continue
            if self.maximize:
                g = -g
            if decay:
                g = g + decay * p.data
            if momentum:
                # The first gradient becomes the velocity whole: only later ones are damped.
                damped = (1 - dampening * started.data) * g if dampening else g
                velocity.data = v = momentum * velocity.data + damped
                started.data = 1.0
                g = g + momentum * v if self.nesterov else v
            p.data -= lr * g

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._state = _joined(self._state, count=2)


class Adam(Optimizer):
    """Steps along the average gradient m, over the root of the average squared gradient v.

    `betas` say how slowly the two averages forget. `weight_decay`·p is added to the gradient.
    With `amsgrad`, the largest v so far takes the place of v.

    It keeps √v, not v. The root is as large as a gradient, while v overflows for a float32
    gradient of 1e21, and a parameter whose v is infinite never moves again.
    """

    eps, weight_decay = _setting("eps"), _setting("weight_decay")
    _beta1, _beta2 = _setting("_beta1"), _setting("_beta2")
    _decays_weights_directly = False

    def __init__(
        self,
        params: Iterable[Leaf],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr)
        self.betas, self.eps, self.weight_decay = betas, eps, weight_decay
        self.maximize = maximize
        self._averages: list[tuple[Any, ...]] = [
            (p, ag.Value(0.0), _zeros_like(p), _zeros_like(p), _zeros_like(p) if amsgrad else None)
            for p in _arrays(self.params)
        ]

    @property
    def betas(self) -> tuple[Number, Number]:
        """How slowly the average gradient and the average square forget."""
        return self._beta1, self._beta2

    @betas.setter
    def betas(self, betas: tuple[float, float]) -> None:
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{type(self).__name__}: betas must be two in [0, 1), got {betas}")
        self._beta1, self._beta2 = betas

    def step(self) -> None:
        """Update each parameter that has a gradient."""
        self._require_no_replaced_layer()
        lr, eps, decay, (beta1, beta2) = self.lr, self.eps, self.weight_decay, self.betas
        old_share, new_share = beta2**0.5, (1 - beta2) ** 0.5  # v ← β₂v + (1 - β₂)g², in roots
        for p, steps, mean, root_mean_square, largest in self._averages:
            g = p.grad
            if g is None:
                continue
            if self.maximize:
                g = -g
            if decay and self._decays_weights_directly:
                p.data *= 1 - lr * decay
            elif decay:
                g = g + decay * p.data
            steps.data = t = steps.data + 1
            mean.data = m = beta1 * mean.data + (1 - beta1) * g
            root = _hypot(old_share * root_mean_square.data, new_share * g, eps)
            root_mean_square.data = root
            if largest is not None:
                largest.data = root = ag.maximum(largest.data, root)
            # Both averages start at 0, so after t steps they are short by a factor of 1 - βᵗ.
            mean_bias, root_bias = 1 - beta1**t, ag.sqrt(1 - beta2**t)
            p.data -= lr * root_bias / mean_bias * (m / (root + eps * root_bias))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_averages" not in state:  # pickled by version 0.1.0, which kept v itself
            self._averages = vars(self).pop("_state")
            for _, _, _, *squares in self._averages:
                for v in squares:
                    if v is not None:
                        v.data = np.nan_to_num(np.sqrt(v.data), nan=np.nan)  # v may be infinite
        self._averages = _joined(self._averages, count=1)


def _hypot(a: Number, b: Number, negligible: float) -> Number:
    """√(a² + b²) for a ≥ 0, even where the squares are too large or too small for a float."""
    # Usually no square overflows, and one that underflows does not show beside `negligible`.
    if type(a) is np.ndarray and negligible > 1e-15 and np.vdot(a, a) < 1e37 > np.vdot(b, b):
        return np.sqrt(a * a + b * b)
    # Unlike np.hypot, this is vectorised, and `jit` can compile it.
    size = ag.maximum(a, abs(b)) + negligible  # so that two zeros do not give 0 / 0
    a, b = a / size, b / size
    return size * ag.sqrt(a * a + b * b)


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, and stays out of the averages."""

    _decays_weights_directly = True

    def __init__(
        self,
        params: Iterable[Leaf],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)
