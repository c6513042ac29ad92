import pytest


@pytest.fixture
def run():
    """How a test runs a function of arrays and numbers: `run(f)(*args)`."""
    return lambda f: f
