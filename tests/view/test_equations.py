"""Every equation that `explain` prints is true as printed."""

import re

import numpy as np
import pytest
from equations import (
    Reader,
    inputs_of,
    random_graph,
    shapes_of,
    sides_of,
    values_of,
    weighted_sum_of,
)
from op_samples import SAMPLES

import autograd as ag
from autograd import Tensor, Value, composed


def printed(*roots):
    """Each section's equations, and the remark on each."""
    sections = {}
    for section in re.sub(r"\n +=", " =", ag.explain(*roots, limit=200).text).split("\n\n"):
        title, *lines = section.splitlines()
        pairs = [re.sub(r" +=", " =", line.strip()).partition("   (")[::2] for line in lines]
        sections[title] = dict(pairs)
    return sections


def count_true(root, inputs, exact=None):
    """Checks each equation, and says how many there are."""
    root.label = "out"
    sections = printed(root)
    del sections["Result"]
    lines = {line: remark for section in sections.values() for line, remark in section.items()}
    # A rule that is not written out still claims its result.
    lines = {re.sub(r" = [^=]*\(the rule of [^=]* = ", " = ", k): v for k, v in lines.items()}
    forward = dict(sides_of(line)[:2] for line in lines if line[0] != "∂")
    constant = [line.split()[0] for line, remark in lines.items() if "held constant" in remark]
    reader = Reader(inputs, forward, shapes_of(root), constant, exact)
    for line in lines:
        reader.check(line)
    return len(lines)


@pytest.mark.parametrize("seed", range(60))
def test_every_equation_of_a_random_graph_is_true(seed):
    assert count_true(*random_graph(seed)) > 8


# These stand only inside the rules of other ops, and the reader has no word for them.
INNER = {"windows", "overlap_add", "assemble"}


@pytest.mark.parametrize(
    "sample", [s for s in SAMPLES if s.id not in INNER], ids=lambda sample: sample.id
)
def test_every_equation_of_each_op_is_true(sample):
    root = weighted_sum_of(sample)
    assert count_true(root, inputs_of(root), values_of(root)) > 3


@pytest.mark.parametrize(
    "false",
    ["y = 1 − 1 = −4.54e−5", "∂y/∂x = x = 3", "∂y/∂x|left = 6", "∂s/∂s = [1, 1]", "∂y/∂x = [6, 6]"],
)
def test_the_reader_knows_a_false_equation(false):
    reader = Reader({"x": 3.0, "z": np.ones(2)}, {"y": "x · x", "s": "softmax(z)"}, {})
    reader.check("∂y/∂x|left = x = 3")
    with pytest.raises(AssertionError):
        reader.check(false)


def test_a_difference_has_the_digits_that_it_needs():
    y = ag.sigmoid(Value(10.0))
    assert "out = y − 1 = 0.9999546 − 1 = −4.54e−5" in printed(y - 1)["Forward"]


def test_numbers_that_cannot_give_the_result_are_left_out():
    x = Value(20.0)
    assert "∂out/∂x = 1 − out² = 1.699e−17" in printed(x.tanh())["Local derivatives"]


def test_one_edge_is_told_from_the_whole_derivative():
    x = Value(2.0)
    assert "∂out/∂x|direct = 1" in printed(x + x.exp())["Local derivatives"]
    assert r"\right|_{\text{direct}}" in ag.explain(x + x.exp()).latex


def test_an_array_is_differentiated_through_one_number():
    x = Tensor([1.0, 2.0, 3.0])
    y = ag.softmax(x)
    assert "L = Σ(y) = 1" in printed(y)["Forward"]
    assert "∂L/∂y = [1, 1, 1]" in printed(y)["Chain rule"]
    y.backward([0.0, 0.0, 2.0])
    assert "L = Σ(y.grad · y) = 1.33" in printed(y)["Forward"]


def test_variance_and_indexing_read_as_in_a_textbook():
    x = Tensor([1.0, 2.0, 6.0])
    assert "= 2 / 3 · (x − mean(x)) =" in ag.explain(x.var()).text
    assert "/ sqrt(var(x) + 1e−5)" in ag.explain(ag.layer_norm(x)[0]).text
    assert "= (1 at [1], 0 elsewhere) = [0, 1, 0]" in ag.explain(x[1]).text


def test_the_shift_of_a_composed_softmax_is_named():
    z, a, b = Tensor([2.0, 1.0, -1.0]), Value(2.0), Value(1.0)
    forward = printed(composed.cross_entropy(z, 0))["Forward"]
    assert list(forward)[:2] == ["max = max(z) = [2]", "v1 = z − max = [0, −1, −3]"]
    forward = printed(composed.cross_entropy([a, b], 0))["Forward"]
    assert forward["max = max(a, b) = max(2, 1) = 2"] == "held constant)"
    assert "v2 = b − max = 1 − 2 = −1" in forward


def test_a_name_stands_for_one_value():
    z = Value(0.5)
    loss = sum(ag.binary_cross_entropy_with_logits(z, t) for t in (1, 0))
    formulas = [sides_of(line)[1] for line in printed(loss)["Local derivatives"]]
    assert {"σ(z) − t", "σ(z) − t2"} <= set(formulas)
