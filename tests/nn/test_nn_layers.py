"""What the layers, losses and optimisers do with awkward input. PyTorch has a file of its own."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import autograd as ag
import nn

ROWS = np.array([[1, 200, 3], [4, 5, 60]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "make",
    [
        lambda dtype: nn.Linear(3, 2, dtype=dtype),
        lambda dtype: nn.LayerNorm(3, dtype=dtype),
        lambda dtype: nn.BatchNorm1d(3, dtype=dtype),
    ],
)
def test_a_layer_takes_any_container_and_keeps_its_dtype(run, make, dtype):
    layer = make(dtype)
    expected = layer(ROWS.astype(dtype)).data
    assert expected.dtype == dtype
    forms = [ROWS * 1.0, ROWS.astype(np.uint8), ROWS.tolist(), pd.DataFrame(ROWS), ag.Tensor(ROWS)]
    for x in forms:
        assert_allclose(run(layer)(x).data, expected, atol=1e-4, rtol=1e-6, strict=True)


@pytest.mark.parametrize("optimizer", [nn.optim.SGD, nn.optim.AdamW])
def test_float32_training_stays_float32(run, optimizer):
    single = {"dtype": np.float32}
    model = nn.Sequential(
        nn.Embedding(201, 2, 1, **single), nn.Flatten(), nn.Dropout(), nn.BatchNorm1d(6, **single)
    )
    descent, loss = optimizer(model.parameters()), nn.NLLLoss(weight=np.ones(6))

    @run
    def step(x, y):
        value = loss(model(x), y)
        value.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        descent.step()
        return value

    assert step(ROWS, np.array([0, 1])).dtype == np.float32
    assert all(p.data.dtype == p.grad.dtype == np.float32 for p in model.parameters())


def test_initial_weights_have_pytorchs_distributions():
    weight = nn.Linear(400, 100).weight.data
    assert 0.0499 < abs(weight).max() <= 0.05
    assert weight.std() == pytest.approx(0.05 / 3**0.5, rel=0.02)
    assert nn.Embedding(400, 100).weight.data.std() == pytest.approx(1, rel=0.02)


def test_dropout(run):
    dropout, x = run(nn.Dropout(0.25)), np.full((100, 100), 3.0)
    first, second = dropout(x), dropout(x)
    assert set(first.flat) == {0.0, 4.0}
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.015)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(0.25**2, abs=0.01)
    nn.manual_seed(0)
    assert_array_equal(dropout(x), first)
    assert not run(nn.Dropout(1))(x).any()


def test_embedding_takes_any_whole_numbers(run):
    table = nn.Embedding(3, 2)
    for index in (1, [2, 0], [[2.0]], np.uint8([1]), [True, False, True], ag.Tensor([2, 2])):
        rows = np.asarray(index).astype(int)
        assert_array_equal(run(table)(index).data, table.weight.data[rows], strict=True)


@pytest.mark.parametrize("bad", [-1, 3, 0.5, np.nan])
def test_embedding_refuses_other_numbers(run, bad):
    table = run(nn.Embedding(3, 2))
    table(np.array([0, 1], type(bad)))
    with pytest.raises(ValueError, match=f"Embedding: index {bad} at position 1"):
        table(np.array([0, bad]))


@pytest.mark.parametrize(
    ("make", "shape", "message"),
    [
        (lambda: nn.Linear(3, 2), (5, 4), r"Linear.*3\), got \(5, 4\)"),
        (lambda: nn.LayerNorm(3), (5, 1), r"LayerNorm.*\(3,\), got \(5, 1\)"),
        (lambda: nn.BatchNorm1d(3), (5, 1), r"BatchNorm1d.*got \(5, 1\)"),
        (lambda: nn.BatchNorm1d(3), (1, 3), "more than one row"),
        (nn.Flatten, (5,), r"Flatten: shape \(5,\)"),
        (nn.Softmax, (2, 2, 2), "dim="),
    ],
)
def test_a_wrong_shape_is_named_and_changes_nothing(run, make, shape, message):
    layer = make()
    before = layer.state_dict()
    with pytest.raises(ValueError, match=message):
        run(layer)(np.ones(shape))
    assert_equal(layer.state_dict(), before)


@pytest.mark.parametrize("loss", [nn.MSELoss, nn.L1Loss, nn.BCELoss, nn.BCEWithLogitsLoss])
def test_a_column_is_matched_row_by_row(run, loss):
    loss, p, t = run(loss()), np.array([0.1, 0.5, 0.8]), np.array([0, 1, 1])
    assert loss(p[:, None], t) == pytest.approx(loss(p, t), rel=1e-14)
    assert loss(p, t[:, None]) == pytest.approx(loss(p, t), rel=1e-14)
    with pytest.raises(ValueError, match=r"\(3, 2\).*\(3,\)"):
        loss(np.stack([p, p], 1), t)


def test_integer_predictions_do_not_wrap_or_round_the_target(run):
    assert run(nn.L1Loss())(np.uint8([1, 1]), np.array([2.0, 0.5])) == 0.75


@pytest.mark.parametrize(
    ("loss", "target", "expected"),
    [(nn.MSELoss, 1, 0.5625), (nn.L1Loss, 1, 0.75), (nn.BCELoss, 1, np.log(4))],
)
def test_a_loss_of_one_value_is_a_value(loss, target, expected):
    result = loss()(ag.Value(0.25), target)
    assert isinstance(result, ag.Value)
    assert result.data == pytest.approx(expected)


def test_bce_at_the_ends_of_its_range(run):
    loss = nn.BCELoss(reduction="none")
    p, t = np.array([0.0, 1.0, 0.0, 1.0, 1e-20]), np.array([0, 1, 1, 0, 1])
    assert_allclose(run(loss)(p, t), [0, 0, 100, 100, np.log(1e20)])
    assert_allclose(run(ag.grad(lambda p: loss(p, t).sum()))(p), [1, -1, 0, 0, -1e20])
    with pytest.raises(ValueError, match=r"probability 1\.5 at position 0.*BCEWithLogitsLoss"):
        run(loss)(p + 1.5, t)


@pytest.mark.parametrize("loss", [nn.NLLLoss, nn.CrossEntropyLoss])
def test_ignored_rows_and_masked_classes_add_nothing(run, loss):
    log_q = np.array([[0.0, -np.inf], [np.nan, np.inf]])
    value, gradient = run(ag.value_and_grad(lambda z, y: loss()(z, y)))(log_q, np.array([0, -100]))
    assert value == 0
    assert_array_equal(gradient.ravel()[1:], 0)


@pytest.mark.parametrize("loss", [nn.NLLLoss, nn.CrossEntropyLoss, nn.MultiMarginLoss])
@pytest.mark.parametrize("bad", [-1, 2])
def test_a_bad_label_on_a_later_step_leaves_the_weights(run, loss, bad):
    model, criterion = nn.Linear(3, 2), loss()
    optimizer = nn.optim.Adam(model.parameters())

    @run
    def step(y):
        optimizer.zero_grad()
        criterion(model(ROWS), y).backward()
        optimizer.step()

    for _ in range(3):
        step(np.array([0, 1]))
    before = model.state_dict()
    with pytest.raises(ValueError, match=f"label {bad} at position 1"):
        step(np.array([0, bad]))
    assert_equal(model.state_dict(), before)


def test_losses_on_labels_alone_refuse_other_targets():
    with pytest.raises(ValueError, match="argmax"):
        nn.NLLLoss()(np.zeros((2, 2)), np.eye(2))
    with pytest.raises(ValueError, match="label -100"):
        nn.MultiMarginLoss()(np.zeros((2, 2)), [0, -100])


def test_fused_false_trains_through_primitives():
    z = ag.Tensor([[1.0, 0.0]])
    for loss in (nn.CrossEntropyLoss, nn.BCEWithLogitsLoss):
        assert loss()(z, [[1, 0]]).inputs[0] is z
        assert loss(fused=False)(z, [[1, 0]]).op.kind != "fused"


def test_clipping_an_exploding_float32_gradient_keeps_its_direction(run):
    w = ag.Tensor(np.zeros(2, np.float32))
    w.grad = [3e30, 4e30]
    assert run(lambda: nn.utils.clip_grad_norm_(w, 1.0))() == pytest.approx(5e30)
    assert_allclose(w.grad, [0.6, 0.8], rtol=1e-6)
    w.grad = [np.inf, 0]
    with pytest.raises(RuntimeError, match="not finite"):
        nn.utils.clip_grad_norm_(w, 1.0, error_if_nonfinite=True)


def test_a_new_learning_rate_is_followed_without_tracing_again(run, jit):
    w = ag.Tensor([0.0])
    optimizer = nn.optim.SGD([w, w], lr=1)

    @run
    def step():
        optimizer.zero_grad()
        w.sum().backward()
        optimizer.step()

    for _ in range(4):
        step()
    optimizer.lr = 10
    step()
    assert w.item() == -14
    assert not jit or step.report().traces == 1


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda w: nn.Linear(0, 1), ValueError, "in_features must be at least 1"),
        (lambda w: nn.Linear(1, 2.5), TypeError, "out_features must be a whole number"),
        (lambda w: nn.Linear(1, 1, dtype=int), TypeError, "only floats"),
        (lambda w: nn.Embedding(2, 2, 2), ValueError, "padding_idx"),
        (lambda w: nn.Dropout(50), ValueError, "between 0 and 1"),
        (lambda w: nn.MSELoss(reduction="avg"), ValueError, "'avg'"),
        (lambda w: nn.MultiMarginLoss(p=3), ValueError, "1 or 2"),
        (lambda w: nn.optim.SGD(w), TypeError, "list of parameters"),
        (lambda w: nn.optim.SGD(nn.Linear(1, 1)), TypeError, r"model\.parameters"),
        (lambda w: nn.optim.SGD([]), ValueError, "empty"),
        (lambda w: nn.optim.SGD([w.data]), TypeError, "ndarray"),
        (lambda w: nn.optim.SGD([w * 0.1]), ValueError, "not a leaf"),
        (lambda w: nn.Conv2d(3, 4, 3, groups=2), ValueError, "divide into 2 groups"),
        (lambda w: nn.Conv2d(1, 1, (3, 3, 3)), TypeError, "one for each of 2 axes"),
        (lambda w: nn.Conv1d(1, 1, 2.5), TypeError, "kernel_size must be a whole number"),
        (lambda w: nn.Conv1d(1, 1, 3, padding=-1), ValueError, "padding must be at least 0"),
        (lambda w: nn.Conv1d(1, 1, 3, padding="full"), ValueError, "'same', 'valid'"),
        (lambda w: nn.Conv2d(1, 1, 3, 2, "same"), ValueError, "stride of 1"),
        (lambda w: nn.Conv2d(1, 1, 3, padding_mode="edge"), ValueError, "replicate"),
        (lambda w: nn.Conv2d(1, 1, 1, padding_mode="reflect")(w), ValueError, "height, width"),
        (lambda w: nn.MaxPool2d(w), TypeError, "kernel_size must be a whole number"),
        (lambda w: nn.MaxPool2d(2, return_indices=True), ValueError, "return_indices"),
        (lambda w: nn.AvgPool2d(2, 0), ValueError, "stride must be at least 1"),
        (lambda w: nn.BatchNorm2d(2)(w[None]), ValueError, r"\(N, 2, H, W\), got \(1, 2\)"),
        (lambda w: nn.BatchNorm2d(2)(w.reshape(1, 2, 1, 1)), ValueError, "more than one row"),
        (lambda w: nn.RMSNorm(3)(w), ValueError, r"RMSNorm: expected a shape that ends in \(3,"),
        (lambda w: nn.GELU("fast"), ValueError, "'none' or 'tanh'"),
        (lambda w: nn.GELU(w), TypeError, "is a module"),
        (lambda w: nn.SiLU(w), TypeError, "is a module"),
        (lambda w: nn.LeakyReLU(w), TypeError, "is a module"),
        (lambda w: nn.ModuleDict({"a": w}), TypeError, "not a module"),
        (lambda w: nn.ModuleDict({0: nn.ReLU()}), TypeError, "must be a string"),
        (lambda w: nn.ModuleDict({"a.b": nn.ReLU()}), KeyError, "dot"),
        (lambda w: nn.ModuleDict({"train": nn.ReLU()}), KeyError, "would hide"),
        (lambda w: nn.optim.SGD([w], lr=-1), ValueError, "lr must be 0 or more"),
        (lambda w: nn.optim.SGD([w], nesterov=True), ValueError, "needs a momentum"),
        (lambda w: nn.optim.Adam([w], betas=(0.9, 1)), ValueError, "betas"),
        (lambda w: nn.utils.clip_grad_norm_(w, -1), ValueError, "max_norm"),
        (lambda w: nn.utils.clip_grad_value_(w, -1), ValueError, "clip_value"),
    ],
)
def test_bad_settings_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make(ag.Tensor([1.0, 2.0]))


@pytest.mark.parametrize("x", [ROWS, ROWS.tolist(), ag.Tensor(ROWS), ag.Value(1.0)])
def test_a_class_that_is_called_on_data_says_to_make_a_module_first(x):
    for layer in (nn.ReLU, nn.Tanh, nn.Sigmoid, nn.Softmax, nn.LogSoftmax, nn.Flatten, nn.Dropout):
        with pytest.raises(TypeError, match=rf"nn.{layer.__name__}\(\)\(x\)"):
            layer(x)
    for loss in (nn.MSELoss, nn.CrossEntropyLoss, nn.BCELoss, nn.MultiMarginLoss):
        with pytest.raises(TypeError, match=r"\(\)\(prediction, target\)"):
            loss(x, x)


def test_an_optimiser_that_is_given_the_method_for_its_result():
    with pytest.raises(TypeError, match=r"model.parameters\(\)"):
        nn.optim.SGD(nn.Linear(1, 1).parameters)


def test_a_module_dict_is_a_dict_and_a_module(run):
    a, b = nn.Linear(2, 2), nn.Tanh()
    parts = nn.ModuleDict([("z", a), ("act", nn.ReLU())])
    parts.update(nn.ModuleDict({"again": a}))

    @run
    def through(x):
        for name in parts:
            x = parts[name](x)
        return x

    x = np.array([1.0, -2.0])
    through(x)
    parts["act"] = b
    assert_allclose(through(x).data, a(b(a(x))).data)
    assert parts.items() == [("z", a), ("act", b), ("again", a)] and parts.z is a
    assert list(parts.state_dict()) == ["z.weight", "z.bias", "again.weight", "again.bias"]
    assert "act" in parts and "training" not in parts
    with pytest.raises(KeyError, match="training"):
        parts["training"]
    assert parts.pop("act") is b and parts.values() == [a, a]
    parts.clear()
    assert not parts and not parts.parameters()
