"""Pickles from a released version load, and train on as that version would have.

released/0.1.0.pickle was written by version 0.1.0. It holds pickled (model, optimiser) pairs after
five steps, each with its data and its state after a sixth; and an Adam after a float32 gradient
of [1e30, 1]. released/before-groups.pickle holds such pairs from commit 9553d86, whose optimisers
kept every setting in a node but had no groups.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nn

RELEASED = {
    path.stem: pickle.loads(path.read_bytes())
    for path in (Path(__file__).parent / "released").glob("*.pickle")
}


@pytest.mark.parametrize("version", ["0.1.0", "before-groups"])
@pytest.mark.parametrize("name", ["SGD", "amsgrad", "float32", "Values"])
def test_a_model_and_its_optimiser_take_the_same_next_step(run, name, version):
    pickled, x, y, expected = RELEASED[version][name]
    model, optimizer = pickle.loads(pickle.dumps(pickle.loads(pickled)))  # converted only once
    optimizer.load_state_dict(optimizer.state_dict())

    @run
    def step(x, y):
        optimizer.zero_grad()
        nn.MSELoss()(model(x), y).backward()
        optimizer.step()

    step(np.array(x), np.array(y))
    assert list(model.state_dict()) == list(expected)
    for key, array in model.state_dict().items():
        assert_allclose(array, expected[key], rtol=0, atol=1e-6 if name == "float32" else 1e-14)


def test_an_adam_whose_average_had_overflowed(run):
    optimizer = pickle.loads(RELEASED["0.1.0"]["overflowed"])
    (w,) = optimizer.params
    w.grad = 1.0
    run(optimizer.step)()
    assert_allclose(w.data, [0, -0.2], atol=1e-6)
