"""Names from inside functions."""

import cProfile
import pickle
import sys

import pytest
from picture_text import cards

import autograd as ag
from autograd import Value


def square(x):
    out = x * x
    return out


def forward(x):
    hidden = square(x)
    parts = [hidden.sin(), hidden.cos()]
    mine = parts[0] * parts[1]
    mine.label = "labelled"
    result = mine.exp()
    return result


def names(*roots):
    return [text.split()[0] for text in cards(ag.draw(*roots))]


def test_a_node_has_the_name_of_the_outermost_call_that_made_it():
    start = Value(1.0)
    with ag.keep_names():
        y = forward(start)
    assert names(y) == ["start", "hidden", "parts[0]", "parts[1]", "labelled", "y"]
    assert start.label is None
    assert type(pickle.loads(pickle.dumps(y.label))) is str


def test_an_input_that_a_function_made_keeps_its_name():
    def program():
        length, noise = Value(0.3), Value(0.1)
        return length + noise

    with ag.keep_names():
        y = program()
    assert names(y) == ["length", "noise", "y"]


def test_nothing_is_watched_outside_the_block_even_after_an_error():
    with pytest.raises(TypeError), ag.keep_names():
        forward(None)
    assert sys.getprofile() is None
    assert forward(Value(1.0)).label is None


def test_a_profiler_goes_on_afterwards():
    with cProfile.Profile() as profile:
        with ag.keep_names():
            forward(Value(1.0))
        square(2.0)
    assert square.__code__ in [row.code for row in profile.getstats()]


def test_derivatives_and_compiled_calls_are_as_without_it():
    pytest.importorskip("llvmlite")
    with ag.keep_names():
        assert ag.grad(square)(3.0) == 6
        compiled = ag.jit(square)
        assert [compiled(Value(x)).data for x in (2.0, 3.0)] == [4, 9]
