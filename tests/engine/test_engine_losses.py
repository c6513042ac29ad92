"""The losses on extreme, masked, oddly held and bad input."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from op_samples import cross_entropy_reference
from scipy.special import expit, softmax

import autograd as ag
from autograd import composed, fused

inf, nan = math.inf, math.nan
Z = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75], [-2.0, 1.0, 0.5], [0.0, 3.0, 1.0]])
Y = np.array([0, 1, 1, 0])


@pytest.fixture(params=[fused, composed], ids=["fused", "composed"])
def form(request):
    return request.param


@pytest.fixture(params=["Tensor", "Value"])
def both(request, run):
    """`both(f, z, *args, **options)`: the sum of f and its gradient, on one type of node."""

    def value_and_gradient(f, z, *args, **options):
        z = np.array(z, float)
        total = ag.value_and_grad(lambda z, *args: ag.sum(f(z, *args, **options)))
        value, gradient = run(total)(z if request.param == "Tensor" else z.tolist(), *args)
        return value, np.array(gradient)

    return value_and_gradient


def test_huge_equal_float32_logits(run, form):
    z = np.float32([1e8, 1e8])
    assert run(form.cross_entropy)(z, 0) == pytest.approx(math.log(2), rel=2e-7)
    assert_array_equal(run(ag.grad(form.logsumexp))(z), np.float32([0.5, 0.5]), strict=True)


@pytest.mark.parametrize(
    ("z", "t", "loss", "gradient"),
    [(inf, 1, 0, 0), (inf, 0, inf, 1), (-inf, 0, 0, 0), (-inf, 1, inf, -1)],
)
def test_an_infinite_binary_logit_gives_the_limit(both, form, z, t, loss, gradient):
    assert both(form.binary_cross_entropy_with_logits, z, t) == (loss, gradient)


@pytest.mark.parametrize("target", [0, np.array([0.75, 0, 0.25])], ids=["label", "soft"])
def test_a_masked_class_adds_nothing(both, form, target):
    loss, gradient = both(form.cross_entropy, [1, -inf, 2], target)
    t = np.array([0.75, 0.25] if np.ndim(target) else [1, 0])
    assert loss == pytest.approx(-t @ np.log(softmax([1, 2])), rel=1e-14)
    assert_allclose(gradient, np.insert(softmax([1, 2]) - t, 1, 0), rtol=1e-14)


@pytest.mark.parametrize("junk", [[nan, 0, 1], [inf, -inf, 0], [-inf] * 3, [1e308, -1e308, 0]])
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_an_ignored_row_may_hold_anything(both, run, form, junk, smoothing):
    def loss(z, y, weight):
        return form.cross_entropy(z, y, weight=weight, label_smoothing=smoothing)

    z, y, weight = np.array([junk, Z[0]]), np.array([-100, 2]), np.array([1.0, 2.0, 0.5])
    value, gradient = both(loss, z, y, weight)
    alone, (of_z, of_weight) = ag.value_and_grad(loss, (0, 2))(z[1:], y[1:], weight)
    assert value == pytest.approx(alone, rel=1e-14)
    assert_allclose(gradient, [np.zeros(3), of_z[0]], rtol=1e-13, atol=0)
    assert_allclose(run(ag.grad(loss, 2))(z, y, weight), of_weight, rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize(
    "rowwise",
    [
        lambda form, z: form.softmax(z)[:, 0],
        lambda form, z: form.log_softmax(z)[:, 0],
        lambda form, z: form.logsumexp(z),
        lambda form, z: form.cross_entropy(z, [0, 1], reduction="none"),
        lambda form, z: form.cross_entropy(z, np.eye(3)[:2], reduction="none"),
        lambda form, z: form.binary_cross_entropy_with_logits(z[:, 0], [0, 1], reduction="none"),
    ],
)
@pytest.mark.parametrize("junk", [nan, -inf])
def test_a_row_that_is_not_selected_adds_nothing(run, form, rowwise, junk):
    gradient = run(ag.grad(lambda z: ag.where([False, True], rowwise(form, z), 0).sum()))
    assert_allclose(gradient(np.array([[junk] * 3, Z[1]])), gradient(Z[:2]), rtol=1e-14, atol=0)


def test_logsumexp_with_every_class_masked(both, run, form):
    value, gradient = both(form.logsumexp, [-inf, -inf])
    assert value == -inf
    assert_array_equal(gradient, [0, 0])
    assert np.isnan(run(form.softmax)(np.array([-inf, -inf]))).all()


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_all_the_options_together(both, form, reduction):
    options = {"weight": np.array([2, 0.5, 1]), "ignore_index": 1, "label_smoothing": 0.3}
    y = np.array([2, 1, 0, 2])
    expected = cross_entropy_reference(Z, y, reduction=reduction, **options).sum()
    got, _ = both(form.cross_entropy, Z, y, reduction=reduction, **options)
    assert got == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(("reduction", "expected"), [("mean", nan), ("sum", 0), ("none", [])])
def test_an_empty_batch(run, form, reduction, expected):
    for loss, z in (
        (form.cross_entropy, np.zeros((0, 3))),
        (form.binary_cross_entropy_with_logits, np.zeros(0)),
    ):

        def losses(z, loss=loss):
            return loss(z, [], reduction=reduction)

        assert_array_equal(run(losses)(z), np.array(expected, float), strict=True)
        assert run(ag.grad(lambda z: ag.sum(losses(z))))(z).shape == z.shape


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_the_mean_of_ignored_rows_is_nan_with_gradient_zero(both, form, smoothing):
    value, gradient = both(form.cross_entropy, Z, np.full(4, -100), label_smoothing=smoothing)
    assert math.isnan(value)
    assert not gradient.any()


def test_soft_targets_need_not_sum_to_one_and_have_a_gradient(both, run, form):
    t, q = np.abs(Z[::-1]), softmax(Z, 1)
    _, gradient = both(form.cross_entropy, Z, t, reduction="sum")
    assert_allclose(gradient, q * t.sum(1, keepdims=True) - t, rtol=1e-13)
    assert_allclose(run(ag.grad(form.cross_entropy, 1))(Z, t), -np.log(q) / 4, rtol=1e-14)


def test_a_class_weight_of_zero_has_a_gradient(run, form):
    gradient = run(ag.grad(lambda w: form.cross_entropy(Z, Y, weight=w, reduction="sum")))
    losses = -np.log(softmax(Z, 1)[np.arange(4), Y])
    assert_allclose(gradient(np.array([0.0, 1, 1])), np.bincount(Y, losses, 3), rtol=1e-14)


HELD = {
    "list": Y.tolist(),
    "tuple": tuple(Y.tolist()),
    **{kind: Y.astype(kind) for kind in ("int8", "uint8", "int32", "uint64", "bool", "float32")},
    "series": pd.Series(Y, index=[9, 3, 5, 1]),
    "categories": pd.Series(Y, dtype="category"),
    "nullable": pd.Series(Y, dtype="Int64"),
    "frame": pd.DataFrame({"label": Y}),
    "column": Y[:, None],
    "strided": np.repeat(Y, 2)[::2],
    "tensor": ag.Tensor(Y),
}


@pytest.mark.parametrize("held", HELD)
def test_labels_however_they_are_held(both, form, held):
    value, gradient = both(form.cross_entropy, Z, HELD[held])
    assert value == pytest.approx(cross_entropy_reference(Z, Y), rel=1e-14)
    assert_allclose(gradient, (softmax(Z, 1) - np.eye(3)[Y]) / 4, rtol=1e-14)
    _, gradient = both(form.binary_cross_entropy_with_logits, Z[:, 0], HELD[held])
    assert_allclose(gradient, (expit(Z[:, 0]) - Y) / 4, rtol=1e-14)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ([0, 1, -1, 0], {}, "label -1 at position 2 is out of range for 3 classes"),
        ([0, 3, 1, 0], {}, "label 3 at position 1 is out of range"),
        ([0, 1, 1, 0.5], {}, "label 0.5 at position 3"),
        ([nan, 1, 1, 0], {}, "label nan at position 0"),
        (np.abs(Z) * np.where(Z == 0.25, -1, 1), {}, r"target -0.25 at position \(1, 1\)"),
        (Y, {"label_smoothing": 1.5}, "label_smoothing 1.5 is outside"),
        (Y, {"label_smoothing": -0.1}, "label_smoothing -0.1 is outside"),
        (Y, {"reduction": "avg"}, "reduction must be .* got 'avg'"),
        (Y, {"weight": [1, 2]}, r"weight has shape \(2,\) for 3 classes"),
        ([0, 1, 1], {}, r"shape \(4, 3\) .* got shape \(3,\)"),
    ],
)
def test_bad_categorical_input_is_named(both, form, target, options, message):
    with pytest.raises(ValueError, match=f"cross_entropy: .*{message}"):
        both(form.cross_entropy, Z, np.array(target), **options)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ([1, -1, 1, 1], r"target -1\S* at position 1 is outside \[0, 1\]"),
        ([1, 0, 1.5, 1], "target 1.5 at position 2"),
        ([1, 0, 1, nan], "target nan at position 3"),
        ([1, 0, 1], r"shape \(4,\), the target \(3,\)"),
        ([[1, 0, 1, 0]], r"shape \(4,\), the target \(1, 4\)"),
    ],
)
def test_bad_binary_input_is_named(both, form, target, message):
    with pytest.raises(ValueError, match=f"binary_cross_entropy_with_logits: .*{message}"):
        both(form.binary_cross_entropy_with_logits, Z[:, 0], np.array(target))


def test_a_column_of_predictions_is_matched_row_by_row(both, form):
    weight = np.array([1.0, 2.0, 3.0, 4.0])
    _, gradient = both(form.binary_cross_entropy_with_logits, Z[:, :1], Y, weight=weight)
    assert_allclose(gradient, (weight * (expit(Z[:, 0]) - Y) / 4)[:, None], rtol=1e-14, strict=True)


def test_three_dimensions_need_an_axis(both, form):
    with pytest.raises(ValueError, match=r"which axis of shape \(2, 2, 3\).*axis=1.*axis=-1"):
        both(form.cross_entropy, Z.reshape(2, 2, 3), Y.reshape(2, 2))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int64"])
def test_integer_logits_are_computed_in_float64(run, form, dtype):
    def everything(z):
        losses = [form.cross_entropy(z, 0), form.binary_cross_entropy_with_logits(z, [1, 0, 0])]
        names = ["log_sigmoid", "log_softmax", "logsumexp", "sigmoid", "softmax", "softplus"]
        return losses + [getattr(form, name)(z) for name in names]

    z = np.array([3, 120, 0], dtype)
    for got, expected in zip(run(everything)(z), everything(z.astype(float)), strict=True):
        assert_allclose(got, expected, rtol=1e-14, strict=True)


def test_float64_options_do_not_promote_float32_logits(run, form):
    def losses(z):
        return [
            form.cross_entropy(z, Y, label_smoothing=np.float64(0.1), weight=np.ones(3)),
            form.cross_entropy(z, np.eye(3)[Y]),
            form.binary_cross_entropy_with_logits(z[:, 0], Y * 1.0, pos_weight=np.float64(2)),
        ]

    assert {loss.dtype for loss in run(losses)(Z.astype("f4"))} == {np.dtype("f4")}


@pytest.mark.parametrize("z", [Z[0], Z[0].tolist(), np.array([1.0, -inf, 2.0])])
def test_the_hessian_of_cross_entropy(run, form, z):
    q = softmax(z)
    hessian = run(ag.hessian(form.cross_entropy))(z, 2)
    assert_allclose(hessian, np.diag(q) - np.outer(q, q), rtol=1e-13)


def test_a_fused_function_is_one_node_and_a_composed_one_is_scalar_primitives():
    z = [ag.Value(x) for x in Z[0]]
    assert fused.cross_entropy(z, 1).inputs == tuple(z)
    for node in ag.node.topological_order([composed.cross_entropy(z, 1)]):
        assert isinstance(node, ag.Value)
        assert node.op is None or node.op.kind != "fused"


def test_logits_may_mix_values_tensors_and_numbers(form):
    a, b = ag.Value(0.5), ag.Tensor(-1.0)
    form.cross_entropy([a, b, 2], 0).backward()
    assert_allclose([a.grad, b.grad], softmax(Z[0])[:2] - [1, 0], rtol=1e-14)
