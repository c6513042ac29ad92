"""Each fused file has the textbook's gradient beside the form that runs. They are one formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
from autograd.fused.sigmoid_ops import textbook_gradient as sigma_minus_t
from autograd.fused.softmax_ops import textbook_gradient as q_minus_one_hot


def binary(z, t):
    return ag.grad(ag.binary_cross_entropy_with_logits)(z, t, reduction="sum")


def categorical(z, y):
    return ag.grad(ag.cross_entropy)(z, y, reduction="sum")


@pytest.mark.parametrize("spread", [0.1, 3, 100])
def test_they_agree_to_a_rounding_of_one(spread):
    rng = np.random.default_rng(0)
    z, y = spread * rng.normal(size=(50, 4)), rng.integers(4, size=(50, 1))
    for t in (rng.uniform(size=z.shape), rng.integers(2, size=z.shape) * 1.0):
        assert_allclose(binary(z, t), sigma_minus_t(z, t), rtol=0, atol=5e-16)
    assert_allclose(categorical(z, y), q_minus_one_hot(z, y), rtol=0, atol=5e-16)


def test_only_the_textbooks_form_cancels():
    z, tiny = np.array([[40.0, 0.0]]), np.exp(-40)
    assert sigma_minus_t(40.0, 1.0) == 0
    assert binary(40.0, 1.0) == pytest.approx(-tiny, rel=1e-15, abs=0)
    assert_array_equal(q_minus_one_hot(z, np.array([[0]]))[0, 0], 0)
    assert_allclose(categorical(z, [0]), [[-tiny, tiny]], rtol=1e-15)
