"""`diagnose` and `sweep`."""

import math
from functools import partial

import numpy as np
import pytest

import autograd as ag
from autograd import Tensor, Value, composed, custom_op, fused


@pytest.mark.parametrize("z", [Value(35.0), Tensor([1.0, 35.0]), Tensor(np.float32(15))])
def test_the_subtraction_loses_the_digits_not_the_log(z):
    difference = 1 - ag.sigmoid(z)
    report = ag.diagnose(-ag.log(difference))
    assert report.node is difference and report.kind == "digits" and not report
    assert report.operands[0] == 1 and 0.99999 < report.operands[1] < 1
    assert "use `ag.log_sigmoid(-z)`" in str(report) and "\n" not in str(report)
    assert report.draw().source != ag.draw(report._root).source
    assert not z.grad


def test_lost_digits_are_found_in_a_large_batch():
    z = np.random.default_rng(0).normal(size=(200, 200)).astype(np.float32)
    assert ag.diagnose(-ag.log(1 - ag.sigmoid(Tensor(z))))
    z[50, 60] = 16
    difference = 1 - ag.sigmoid(Tensor(z))
    report = ag.diagnose(-ag.log(difference))
    assert report.node is difference and "[50, 60]" in str(report)


def test_a_harmless_cancellation_is_not_blamed():
    z = Value(35.0)
    assert ag.diagnose((1 - ag.sigmoid(z)) + z).node is None
    harmful = 1 - ag.sigmoid(z - 1)
    assert ag.diagnose((1 - ag.sigmoid(z)) + ag.log(harmful)).node is harmful


def test_the_first_overflow_is_blamed_and_the_fused_form_named():
    e = ag.exp(Tensor([[1.0, 800.0]]))
    report = ag.diagnose(-ag.log((e / e.sum(1, keepdims=True))[0, 1]))
    assert report.node is e and report.kind == "forward" and report.operands == (800,)
    assert "overflows float64" in str(report) and "ag.cross_entropy" in str(report)


@pytest.mark.parametrize(
    "name, args",
    [
        ("softmax", ([800.0, 0.0],)),
        ("log_softmax", ([800.0, 0.0],)),
        ("logsumexp", ([800.0, 0.0],)),
        ("softplus", ([800.0],)),
        ("log_sigmoid", ([-800.0],)),
        ("cross_entropy", ([800.0, 0.0], 1)),
        ("binary_cross_entropy_with_logits", ([40.0], [1.0])),
    ],
)
def test_each_textbook_form_is_named(name, args):
    report = ag.diagnose(getattr(composed, name)(Tensor(args[0]), *args[1:], stable=False))
    assert not report and f"`ag.{name}(" in str(report), report
    assert ag.diagnose(getattr(fused, name)(Tensor(args[0]), *args[1:]))


def test_the_advice_has_the_right_sign_axis_and_names():
    z = Tensor([800.0, 0.0], label="scores")
    report = str(ag.diagnose(ag.log(ag.softmax(z))[1]))
    assert report.endswith("for `log(softmax(scores))`, use `ag.log_softmax(scores)`.")
    report = str(ag.diagnose(ag.log(ag.softmax(z)[1])))
    assert report.endswith("for `-log(softmax(scores)[1])`, use `ag.cross_entropy(scores, 1)`.")
    e = ag.exp(Tensor([[800.0, 0.0], [0.0, 0.0]]))
    assert "`ag.softmax(z, axis=0)`" in str(ag.diagnose(e / e.sum(0)))
    assert "spells out" not in str(ag.diagnose(e / e.sum(1)))  # each column over a row's sum
    assert "`ag.fuse`" in str(ag.diagnose(ag.log(1 - ag.tanh(Value(30.0)) ** 2)))


def test_no_advice_is_given_for_a_form_that_is_not_at_fault():
    x = Value(-1.0)
    assert "spells out" not in str(ag.diagnose(1 / (1 + (-x.log()).exp())))


def test_forms_written_by_hand_in_scalars_are_named():
    p, t = 1 / (1 + (-Value(40.0)).exp()), 1.0
    loss = -(t * p.log() + (1 - t) * (1 - p).log())
    assert "ag.binary_cross_entropy_with_logits(z, t)" in str(ag.diagnose(loss))
    es = [Value(z).exp() for z in (800.0, 0.0, 1.0)]
    assert "ag.softmax" in str(ag.diagnose(es[0] / sum(es)))
    assert "ag.sigmoid" in str(ag.diagnose(1 / (1 + (-Value(1.0)).exp())))


def test_a_fault_of_the_backward_pass():
    root = ag.sqrt(Tensor([4.0, 0.0]))
    report = ag.diagnose(root.sum())
    assert report.node is root and report.kind == "backward" and report.operands == (0,)


def test_a_rule_that_loses_the_digits():
    mine = custom_op(ag.sigmoid, lambda g, s, z: g * s * (1 - s))(Value(40.0))
    report = ag.diagnose(2 * mine)
    assert report.node is mine and report.kind == "digits"


def test_a_nan_that_was_handed_in():
    w = Tensor([1.0, math.nan], label="w")
    report = ag.diagnose(ag.exp(w).sum())
    assert report.node is w and "`w` at entry [1]" in str(report)
    product = Tensor([1.0, 2.0]) @ np.array([1.0, math.nan])
    assert ag.diagnose(ag.exp(product)).node is product


def test_masks_are_not_faults():
    x = Tensor([-1.0, 0.0, 4.0])
    assert ag.diagnose(ag.where(x > 0, ag.sqrt(x), 0).sum())
    assert ag.diagnose(ag.cross_entropy(Tensor([[1.0, -math.inf, 0.0]]), [0]))
    bad = ag.log(x * x)
    assert ag.diagnose(ag.where(x > 0, ag.sqrt(x), 0) + bad).node is bad


def test_the_graph_is_judged_as_it_was_recorded():
    z = Value(35.0)
    difference = 1 - ag.sigmoid(z)
    z.data = 0.0
    assert ag.diagnose(difference).node is difference


def test_a_long_chain():
    y = Value(1.0)
    for _ in range(10_000):
        y = y + 1.0
    assert ag.diagnose(y).node is None
    assert ag.diagnose(bad := ag.log(-y)).node is bad


def test_diagnose_needs_a_node():
    with pytest.raises(TypeError, match="Value or a Tensor"):
        ag.diagnose(1.0)


@pytest.mark.parametrize("dtype, edge", [(np.float32, 88.7), (np.float64, 709.8)])
def test_sweep_finds_where_softmax_overflows(dtype, edge):
    forms = {
        "textbook": lambda z: composed.softmax([z, 0.0], stable=False),
        "fused": lambda z: fused.softmax([z, 0.0]),
    }
    report = ag.sweep(forms, np.linspace(0, 1000, 11), dtype)
    assert round(report["textbook"].not_finite[0], 1) == edge
    assert report["fused"].not_finite == report["fused"].loses_half == [] and not report.ok


@pytest.mark.parametrize("dtype, edge", [(np.float32, 16.6), (np.float64, 36.7)])
def test_sweep_finds_where_the_binary_loss_breaks(dtype, edge):
    forms = {
        "textbook": partial(composed.binary_cross_entropy_with_logits, t=1, stable=False),
        "$fused": partial(fused.binary_cross_entropy_with_logits, t=1),
    }
    report = ag.sweep(forms, range(0, 60, 4), dtype)
    curve = report["textbook"]
    assert round(curve.not_finite[0], 1) == edge
    assert 0.4 * edge < curve.loses_half[0] < 0.65 * edge
    assert report["$fused"].gradient_error.max() < 8 * np.finfo(dtype).eps
    assert f"{edge}" in str(report)


def test_sweep_finds_a_break_towards_zero(tmp_path):
    report = ag.sweep([lambda x: ag.exp(x) - 1, ag.expm1], np.logspace(-15, 0, 16))
    assert 1e-10 < report["form 1"].loses_half[0] < 1e-7 and not report["expm1"].loses_half
    report.save(tmp_path / "errors.png")
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")


def test_sweep_refuses_a_form_that_widens_float32():
    with pytest.raises(ValueError, match="turns float32 into float64"):
        ag.sweep(lambda z: z * np.ones(2), [1, 2], np.float32)


def test_sweep_says_where_the_loss_of_digits_begins():
    report = ag.sweep(
        {"naive": lambda x: ag.exp(x) - 1, "expm1": ag.expm1}, np.logspace(-12, 0, 49)
    )
    # exp(x) is rounded by up to eps / 2, which is 10 eps of the result at x = 0.05.
    (start,) = report["naive"].starts_losing
    assert 0.005 < start <= 0.05 and report["expm1"].starts_losing == []
    assert f"naive starts to lose digits at {start:.3g}" in report.verdict
    assert report.verdict.endswith("expm1 keeps its digits.")
