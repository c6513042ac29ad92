"""The steps of SGD, Adam and AdamW."""

from typing import Any

import numpy as np

import autograd as ag

from ..inputs import Number
from .base import Optimizer, Parameters, setting
from .groups import ParamGroup


def _zeros_like(p: Any) -> ag.Tensor:
    return ag.Tensor(np.zeros(p.shape, p.dtype), requires_grad=False)


class SGD(Optimizer):
    """Gradient descent: p ← p - lr·g, where g includes `weight_decay`·p.

    With `momentum` μ it steps along the velocity v ← μv + (1 - dampening)·g or, with `nesterov`,
    along g + μv.
    """

    momentum, dampening = setting("momentum"), setting("dampening")
    weight_decay, nesterov, maximize = map(setting, ("weight_decay", "nesterov", "maximize"))
    _kind, _state_names = "SGD", ("velocity", "started")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )

    def _new_state(self, p: Any, group: ParamGroup) -> tuple[Any, ...]:
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("SGD: nesterov=True needs a momentum, and no dampening")
        return _zeros_like(p), ag.Value(0.0)

    def _step(self, group: ParamGroup) -> None:
        lr, decay, maximize = group["lr"], group["weight_decay"], group["maximize"]
        momentum, dampening, nesterov = group["momentum"], group["dampening"], group["nesterov"]
        for p, velocity, started in group.state:
            g = p.grad
            if g is None:
                continue
            if maximize:
                g = -g
            if decay:
                g = g + decay * p.data
            if momentum:
                # The first gradient becomes the velocity whole: only later ones are damped.
                damped = (1 - dampening * started.data) * g if dampening else g
                velocity.data = v = momentum * velocity.data + damped
                started.data = 1.0
                g = g + momentum * v if nesterov else v
            p.data -= lr * g


class Adam(Optimizer):
    """Steps along the average gradient m, over the root of the average squared gradient v.

    `betas` say how slowly the two averages forget. `weight_decay`·p is added to the gradient.
    With `amsgrad`, the largest v so far takes the place of v.

    It keeps √v, not v. The root is as large as a gradient, while v overflows for a float32
    gradient of 1e21, and a parameter whose v is infinite never moves again.
    """

    betas, eps, weight_decay = setting("betas"), setting("eps"), setting("weight_decay")
    amsgrad, maximize = setting("amsgrad"), setting("maximize")
    _kind, _state_names = "Adam", ("steps", "mean", "root_mean_square", "largest")
    _decays_weights_directly = False

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
        )

    def _new_state(self, p: Any, group: ParamGroup) -> tuple[Any, ...]:
        largest = _zeros_like(p) if group["amsgrad"] else None
        return ag.Value(0.0), _zeros_like(p), _zeros_like(p), largest

    def _step(self, group: ParamGroup) -> None:
        lr, decay, maximize = group["lr"], group["weight_decay"], group["maximize"]
        eps, (beta1, beta2) = group["eps"], group["betas"]
        old_share, new_share = beta2**0.5, (1 - beta2) ** 0.5  # v ← β₂v + (1 - β₂)g², in roots
        for p, steps, mean, root_mean_square, largest in group.state:
            g = p.grad
            if g is None:
                continue
            if maximize:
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

    _kind, _decays_weights_directly = "AdamW", True

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)
