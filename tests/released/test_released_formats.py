"""What users stored with release 1 (commit cab9e7b) opens, and trains on as it would have."""

import pickle

import numpy as np
import pytest
from make import HERE, step, tensor_model
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn


def stored(name):
    return pickle.loads((HERE / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("run", [lambda f: f, ag.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("name", ["adamw", "sgd", "scalar"])
def test_a_pickled_model_and_optimiser_take_the_same_next_step(name, run):
    job, expected = stored(name), nn.load(HERE / "next.safetensors")
    before = job[0].state_dict()
    run(step)(*job)
    after = job[0].state_dict()
    assert {f"{name}.{key}" for key in after} == {k for k in expected if k.startswith(name)}
    assert any((after[key] != before[key]).any() for key in after)
    for key, array in after.items():
        # Batch norm leaves the bias before it a gradient of rounding noise, which Adam scales up.
        noise = 1e-7 if (name, key) == ("adamw", "2.bias") else 0
        rounding = 1e-6 if array.dtype == np.float32 else 1e-12
        assert_allclose(array, expected[f"{name}.{key}"], rounding, noise, strict=True)


def test_a_weight_file():
    model = tensor_model()
    model.load_state_dict(nn.load(HERE / "weights.safetensors"))
    for key, array in stored("adamw")[0].state_dict().items():
        assert_array_equal(model.state_dict()[key], array, strict=True)


def test_nodes_and_the_functions_that_a_module_may_hold():
    value, tensor, detached, integers, result, holder = stored("nodes")
    assert (value.data, value.grad, value.label, result.data) == (2, 3, "v", 6)
    assert_array_equal(tensor.grad, np.float32([2, 2]), strict=True)
    assert (tensor.label, detached.requires_grad, integers.requires_grad) == ("t", False, False)
    (value * tensor * detached).sum().backward()
    assert (value.grad, tensor.grad.tolist()) == (9, [6, 6])

    expected = [ag.relu, ag.abs, ag.sigmoid, ag.softmax, ag.mean, ag.weighted_sum]
    expected += [ag.composed.cross_entropy, ag.clip, ag.stack, ag.grad, ag.no_grad]
    assert holder.functions == expected
    assert_array_equal(holder.stream.uniform((3,)), ag.Random(0).uniform((3,)))
    assert holder.compiled(0.5) == pytest.approx(np.tanh(0.5), rel=1e-15)
