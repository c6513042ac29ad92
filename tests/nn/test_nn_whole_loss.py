"""`fit` reports the loss over the whole data set, however its rows fall into batches."""

import copy
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.special import log_softmax

import autograd as ag
import nn

N, W = 3000, np.array([0.05, 1.0, 20.0])
rng = np.random.default_rng(0)
SORTED = np.repeat([0, 1, 2], [2000, 900, 100])
IGNORED = np.where(np.arange(N) < 1100, -100, SORTED)
SOFT = 0.7 * np.eye(3)[SORTED] + 0.1
X = rng.normal(size=(N, 3)) + 2 * np.eye(3)[SORTED // 2]
SEQUENCES = rng.normal(size=(N, 3, 4))
PADDED = np.where(np.arange(4) < np.arange(N)[:, None] // 700, SORTED[:, None], -100)


def cross_entropy(z, y, weight=(1, 1, 1), ignore_index=-100, label_smoothing=0, reduction="mean"):
    """PyTorch's definition, in NumPy; a sum is given per row."""
    log_q, weight = np.moveaxis(log_softmax(z, axis=1), 1, -1), np.array(weight)
    if y.shape == z.shape:
        return -(weight * y * log_q).sum() / len(y)
    log_q, labels = log_q[y != ignore_index], y[y != ignore_index]
    targets = (1 - label_smoothing) * np.eye(3)[labels] + label_smoothing / 3
    divisor = len(y) if reduction == "sum" else weight[labels].sum()
    return -(weight * targets * log_q).sum() / divisor


class Scale(nn.Module):
    def __init__(self):
        self.gain = nn.Parameter(1.0)

    def forward(self, x):
        self.last = self.gain * x
        return self.last


def standing_still(loss, x, y, jit=False, model=None, **options):
    """The training and the validation loss of a model that predicts its input."""
    model = model or Scale()
    options = {"epochs": 1, "batch_size": 500, "shuffle": False, "progress": False} | options
    still = nn.optim.SGD(model.parameters(), lr=0)
    history = nn.fit(model, x, y, loss, still, validation=(x, y), jit=jit, **options)
    return history.loss + history.val_loss


CASES = {
    "weights": (X, SORTED, {"weight": W}),
    "ignored": (X, IGNORED, {}),
    "an ignored class": (X, SORTED, {"ignore_index": 0, "weight": W}),
    "a weight of 0": (X, SORTED, {"weight": [0.0, 1.0, 3.0]}),
    "smoothing": (X, IGNORED, {"weight": W, "label_smoothing": 0.2}),
    "soft targets": (X, SOFT, {"weight": W}),
    "sum": (X, IGNORED, {"weight": W, "reduction": "sum"}),
    "padded sequences": (SEQUENCES, PADDED, {"weight": W}),
}


class Subclass(nn.CrossEntropyLoss):
    pass


FORMS = {
    "module": nn.CrossEntropyLoss,
    "subclass": Subclass,
    "function": lambda **options: lambda z, y: ag.cross_entropy(z, y, axis=1, **options),
    "partial": lambda **options: partial(ag.composed.cross_entropy, axis=1, **options),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", CASES)
def test_cross_entropy(jit, case, form):
    x, y, options = CASES[case]
    got = standing_still(FORMS[form](**options), x, y, jit)
    assert_allclose(got, cross_entropy(x, y, **options), rtol=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_our_own_losses_need_no_room_for_predictions(monkeypatch, case):
    monkeypatch.setattr(nn.averaging, "MOST_KEPT", 0)
    x, y, options = CASES[case]
    got = standing_still(nn.CrossEntropyLoss(**options), x, y, shuffle=True, batch_size=77)
    assert_allclose(got, cross_entropy(x, y, **options), rtol=1e-12)


def test_other_losses_and_layouts_of_labels(jit, monkeypatch):
    monkeypatch.setattr(nn.averaging, "MOST_KEPT", 0)
    got = standing_still(ag.cross_entropy, X, IGNORED[:, None] * 1.0, jit)
    assert_allclose(got, cross_entropy(X, IGNORED), rtol=1e-12)
    got = standing_still(nn.NLLLoss(W), log_softmax(X, axis=1), IGNORED, jit)
    assert_allclose(got, cross_entropy(X, IGNORED, W), rtol=1e-12)
    hinge = nn.MultiMarginLoss(weight=W)  # whose mean is over rows, whatever their weights
    assert_allclose(standing_still(hinge, X, SORTED, jit), hinge(X, SORTED).item(), rtol=1e-12)


def test_smoothing_with_a_weight_of_zero(jit):
    options = {"weight": [0.0, 1.0, 3.0], "label_smoothing": 0.2}
    got = standing_still(nn.CrossEntropyLoss(**options), X, SORTED, jit, shuffle=True)
    assert_allclose(got, cross_entropy(X, SORTED, **options), rtol=1e-12)


def test_a_users_own_masked_mean(jit):
    def loss(z, y):
        return ag.where(y >= 0, (z[:, 0] - y) ** 2, 0.0).sum() / (y >= 0).sum()

    expected = ((X[:, 0] - IGNORED)[1100:] ** 2).mean()
    assert_allclose(standing_still(loss, X, IGNORED, jit), expected, rtol=1e-12)


def test_a_scalar_network(jit):
    model, x, y = nn.scalar.MLP(3, [3]), X[::100], SORTED[::100]
    expected = cross_entropy(ag.as_operand(model(x), "test").data, y, W)
    got = standing_still(partial(ag.cross_entropy, weight=W), x, y, jit, model, batch_size=10)
    assert_allclose(got, expected, rtol=1e-12)


@pytest.mark.parametrize("by_row", [False, True])
def test_a_loss_that_reads_what_the_model_kept_is_averaged_batch_by_batch(jit, by_row):
    model = Scale()

    def loss(z, y):
        return (z * model.last).mean() if by_row else z.mean() + (model.last**2).mean()

    expected = (X**2).mean() + (0 if by_row else X.mean())
    assert_allclose(standing_still(loss, X, SORTED, jit, model), expected, rtol=1e-12)


def test_a_penalty_counts_as_it_was_at_each_step(jit):
    model = Scale()
    halving = nn.optim.SGD(model.parameters(), lr=0.25)
    options = {"epochs": 1, "batch_size": 1000, "progress": False, "jit": jit}
    history = nn.fit(model, X, X, lambda z, y: model.gain**2, halving, **options)
    assert history.loss == pytest.approx([(1 + 1 / 4 + 1 / 16) / 3])


def test_a_model_with_two_outputs(jit):
    class Two(Scale):
        def forward(self, x):
            return self.gain * x, {"other": self.gain + x}

    def loss(outputs, y):
        return ag.cross_entropy(outputs[0], y)

    y = np.where(np.arange(N) < 2048, -100, SORTED)
    got = standing_still(loss, X, y, jit, Two(), batch_size=512)
    assert_allclose(got, cross_entropy(X, y), rtol=1e-12)


@pytest.mark.parametrize("form", ["module", "function"])
def test_a_batch_of_ignored_rows_is_as_if_it_were_not_there(jit, form):
    def train(model, rows):
        optimizer = nn.optim.AdamW(model.parameters(), lr=0.1)
        options = {"epochs": 2, "batch_size": 100, "shuffle": False, "progress": False, "jit": jit}
        history = nn.fit(model, X[rows], IGNORED[rows], FORMS[form](), optimizer, **options)
        return history.loss, model.state_dict()

    model = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 3))
    assert_equal(train(copy.deepcopy(model), slice(900, 1400)), train(model, slice(1100, 1400)))


@pytest.mark.parametrize("form", ["module", "function"])
def test_data_in_which_no_row_counts_is_refused(jit, form):
    with pytest.raises(ValueError, match="no row of the training data counts"):
        nn.fit(Scale(), X[:50], IGNORED[:50], FORMS[form](), progress=False, jit=jit)


def test_a_nan_prediction_is_not_taken_for_an_ignored_row(jit):
    model = Scale()
    model.gain.data = np.nan
    with pytest.raises(nn.NotFiniteError):  # though, as for ignored rows, the gradient is 0
        nn.fit(model, X, X, lambda z, y: (0 * z).mean(), progress=False, jit=jit)
