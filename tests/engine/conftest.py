import pytest

import autograd as ag


@pytest.fixture(params=["plain", "jit"])
def run(request):
    """How a test runs a function of arrays and numbers: `run(f)(*args)`."""
    return ag.jit if request.param == "jit" else lambda f: f
