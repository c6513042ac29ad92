"""Scripts in micrograd's style give micrograd's numbers."""

import random

import pytest

from autograd import Value


def long_expression(Value):
    """The mathematics of the example in micrograd's README, whose results are published there."""
    a, b = Value(-4.0), Value(2.0)
    c, d = a + b, a * b + b**3
    c += c + 1
    c += 1 + c + (-a)
    d += d * 2 + (b + a).relu()
    d += 3 * d + (b - a).relu()
    f = (c - d) ** 2
    g = f / 2.0
    g += 10.0 / f
    g.backward()
    return [g.data, a.grad, b.grad]


def hinge_training(Value):
    """A 2-4-1 net, trained by hand on a max-margin loss. Returns each step's loss."""
    rng = random.Random(0)
    points = [(rng.uniform(-1, 1), rng.uniform(-1, 1)) for _ in range(20)]
    labels = [1 if x + y > 0 else -1 for x, y in points]
    units = [[Value(rng.uniform(-1, 1)) for _ in range(n + 1)] for n in (2, 2, 2, 2, 4)]
    parameters = [p for unit in units for p in unit]

    def fire(unit, inputs):
        return sum((w * x for w, x in zip(unit[1:], inputs, strict=True)), unit[0])

    def score(point):
        return fire(units[-1], [fire(unit, map(Value, point)).relu() for unit in units[:-1]])

    history = []
    for _ in range(30):
        losses = [(1 + -t * score(x)).relu() for x, t in zip(points, labels, strict=True)]
        loss = sum(losses) * (1.0 / len(losses)) + 1e-4 * sum(p * p for p in parameters)
        for p in parameters:
            p.grad = 0
        loss.backward()
        for p in parameters:
            p.data -= 0.3 * p.grad
        history.append(loss.data)
    return history


def test_the_published_figures():
    assert long_expression(Value) == pytest.approx([24.7041, 138.8338, 645.5773], abs=5e-5)


def test_a_hand_written_training_loop_learns():
    history = hinge_training(Value)
    assert history[-1] < history[0] / 3


@pytest.mark.parametrize("script", [long_expression, hinge_training])
def test_micrograd_itself_agrees(script):
    theirs = pytest.importorskip("micrograd.engine").Value
    assert script(Value) == pytest.approx(script(theirs), rel=1e-12)


def test_what_drawing_scripts_read():
    x = Value(1.0)
    y = x * 2 + x
    assert (y._op, sorted(node._op for node in y._prev)) == ("+", ["", "*"])
    assert repr(x) == "Value(data=1.0, grad=0.0)"
