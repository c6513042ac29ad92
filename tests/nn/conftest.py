import pytest

import autograd as ag
import nn


@pytest.fixture(autouse=True)
def seeded():
    nn.manual_seed(0)


@pytest.fixture(params=[False, True], ids=["plain", "jit"])
def jit(request):
    return request.param


@pytest.fixture
def run(jit):
    """Leaves a function as it is, or compiles it."""
    return ag.jit if jit else lambda function: function
