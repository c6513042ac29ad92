import copy
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import autograd as ag
import nn

X = np.random.default_rng(0).normal(size=(50, 3))
Y = X.argmax(1)


def classifier():
    return nn.Sequential(
        nn.Linear(3, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 3)
    )


def fit(model, x=X, y=Y, loss=None, optimizer=None, **options):
    options = {"epochs": 3, "batch_size": 25, "progress": False} | options
    return nn.fit(model, x, y, loss or nn.CrossEntropyLoss(), optimizer, **options)


def test_it_is_the_usual_loop(jit):
    model = classifier()
    twin = copy.deepcopy(model)
    optimizer = nn.optim.SGD(twin.parameters(), lr=0.1)
    expected = []
    for _ in range(3):
        expected.append(0)
        for rows in (slice(0, 30), slice(30, 50)):
            optimizer.zero_grad()
            loss = ag.cross_entropy(twin(X[rows]), Y[rows])
            loss.backward()
            nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
            optimizer.step()
            expected[-1] += loss.item() * len(X[rows]) / 50
        optimizer.lr /= 2

    def halve(history):
        optimizer.lr /= 2

    nn.manual_seed(0)
    optimizer = nn.optim.SGD(model.parameters(), lr=0.1)
    options = {"shuffle": False, "batch_size": 30, "max_grad_norm": 0.5, "after_epoch": halve}
    history = fit(model, optimizer=optimizer, validation=(X[:9], Y[:9]), jit=jit, **options)
    assert_allclose(history.loss, expected, rtol=1e-12)
    for key, array in twin.state_dict().items():
        assert_allclose(model.state_dict()[key], array, atol=1e-12)
    assert not model.training
    logits = twin.eval()(X[:9]).data
    assert history.val_loss[-1] == pytest.approx(ag.cross_entropy(logits, Y[:9]), rel=1e-12)
    assert history.val_accuracy[-1] == (logits.argmax(1) == Y[:9]).mean()


def test_one_seed_fixes_the_whole_run_in_any_container(jit):
    def losses(seed, x, y, jit):
        nn.manual_seed(seed)
        return fit(classifier(), x, y, validation=0.5, jit=jit).val_loss

    expected = losses(1, X, Y, False)
    index = range(50, 0, -1)
    table = pd.DataFrame(X, index, ["a", "b", "c"]), pd.Series(Y, index, dtype="Int64")
    for x, y in [(X.tolist(), Y.tolist()), table, (ag.Tensor(X), Y[:, None] * 1.0)]:
        assert_allclose(losses(1, x, y, jit), expected, rtol=1e-7)
    assert losses(2, X, Y, False) != expected


def test_each_epoch_sees_each_training_row_once_in_a_new_order():
    model, seen = nn.Linear(3, 1), {True: [], False: []}

    def loss(prediction, y):
        seen[model.training].append(y.tolist())
        return prediction.mean()

    fit(model, y=np.arange(50), loss=loss, epochs=2, batch_size=40, validation=0.2)
    (first, second), held_out = seen[True], seen[False][-1]
    assert first != second
    assert sorted(first + held_out) == sorted(second + held_out) == list(range(50))


def test_batch_norm_is_never_left_with_one_row():
    model = classifier()
    fit(model, batch_size=7, epochs=1)
    assert model[1].num_batches_tracked.item() == 7


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_losses_are_per_row_however_the_rows_are_batched(reduction):
    x = np.random.default_rng(0).normal(size=(2500, 1))
    model, loss = nn.Linear(1, 1), nn.MSELoss(reduction=reduction)
    still = nn.optim.SGD(model.parameters(), lr=0)
    history = fit(model, x, x, loss, still, epochs=1, batch_size=999, validation=(x, x))
    assert_allclose(history.loss + history.val_loss, ((model(x).data - x) ** 2).mean())
    assert history.val_accuracy == []


@pytest.mark.parametrize(
    ("loss", "x", "y"),
    [
        (nn.BCEWithLogitsLoss(), [[0.2], [-1], [3], [4]], [1, 0, 1, 0]),
        (nn.BCELoss(), [[0.2], [0.1], [0.9], [0.8]], [0, 0, 1, 0]),
        (ag.cross_entropy, [[1, 0]] * 4, [[0.9, 0.1]] * 3 + [[0, 1]]),
        (nn.CrossEntropyLoss(ignore_index=1), [[1, 0]] * 4, [[0.9, 0.1]] * 3 + [[0, 1]]),
        (nn.NLLLoss(), [[1, 0]] * 5, [0, 0, 0, 1, -100]),
    ],
)
def test_accuracy(loss, x, y):
    model = nn.Linear(len(x[0]), len(x[0]), bias=False)
    model.weight.data = np.eye(len(x[0]))
    assert fit(model, x, y, loss, validation=(x, y)).val_accuracy == [0.75] * 3


def test_softmax_over_one_logit_is_refused():
    with pytest.raises(ValueError, match="BCEWithLogitsLoss"):
        fit(nn.Linear(3, 1), y=Y[:, None] > 0)


def test_half_precision_data(jit):
    model, x = nn.Linear(3, 3), X.astype(np.float16)
    expected = fit(copy.deepcopy(model), x.astype(float), shuffle=False).loss
    assert_allclose(fit(model, x, shuffle=False, jit=jit).loss, expected, rtol=1e-12)


def test_after_epoch_can_stop_it():
    assert len(fit(classifier(), after_epoch=lambda history: len(history.loss) == 2).loss) == 2


@pytest.mark.parametrize(
    ("spoil", "message", "op"),
    [(ag.log, "the loss is nan", "log"), (lambda a: ag.sqrt(a + 1), "a gradient is not", "sqrt")],
)
def test_a_nan_stops_it_before_the_weights_are_spoilt(jit, spoil, message, op):
    model, states = classifier(), []
    model.a = ag.Tensor(1.0)

    def after_epoch(history):
        model.a.data = -1.0 if len(history.loss) == 2 else 1.0
        states.append(model.state_dict())

    def loss(logits, y):
        return ag.cross_entropy(logits, y) + spoil(model.a)

    with pytest.raises(nn.NotFiniteError, match=f"{message}.* in epoch 3") as caught:
        fit(model, loss=loss, after_epoch=after_epoch, jit=jit)
    assert_equal(model.state_dict(), states[-1])
    assert str(caught.value.diagnosis.node.op) == op
    assert str(caught.value.diagnosis) in str(caught.value)
    assert len(caught.value.history.loss) == 2


def test_divergence_leaves_finite_weights(jit):
    model = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 3))
    optimizer = nn.optim.SGD(model.parameters(), lr=50)
    with pytest.raises(nn.NotFiniteError):
        fit(model, y=X, loss=nn.MSELoss(), optimizer=optimizer, epochs=50, jit=jit)
    assert all(np.isfinite(array).all() for array in model.state_dict().values())


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


TABLE = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"y": changed(Y, 49, 3)}, ValueError, "label 3 at position 49"),
        ({"x": changed(X, (7, 1), np.nan)}, ValueError, r"x: the nan at position \(7, 1\)"),
        ({"y": Y[:-1]}, ValueError, "50 rows and y has 49"),
        ({"x": X[:0], "y": Y[:0]}, ValueError, "a row for each sample"),
        ({"y": pd.Series(["cat"] * 50)}, TypeError, "y: expected real numbers, got 'cat'"),
        ({"validation": (X, Y + 1)}, ValueError, "of the validation data"),
        ({"validation": X}, TypeError, "a pair"),
        ({"validation": 20}, ValueError, "fraction"),
        ({"x": TABLE, "validation": (TABLE[["b", "a", "c"]], Y)}, ValueError, "columns"),
        ({"loss": nn.CrossEntropyLoss}, TypeError, "loss must be"),
        ({"loss": nn.CrossEntropyLoss(reduction="none")}, ValueError, "one number"),
        ({"optimizer": nn.optim.SGD([ag.Value(1)])}, ValueError, "another model"),
        ({"optimizer": nn.optim.SGD}, TypeError, "expected an optimiser"),
        ({"history": [0.5]}, TypeError, "history must be"),
        ({"history": nn.History([1.0]), "validation": 0.2}, ValueError, "val_loss for 0 of its 1"),
        ({"history": nn.History([1.0], [1.0])}, ValueError, "does not measure"),
        ({"validation": (X, np.full(50, -100))}, ValueError, "no row of the validation data"),
        ({"y": changed(Y * 1.0, 4, np.inf)}, ValueError, "y: the inf at position 4 is"),
        ({"batch_size": 0}, ValueError, "batch_size"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(jit, options, error, message):
    model = classifier()
    before = model.state_dict()
    with pytest.raises(error, match=message):
        fit(model, jit=jit, **options)
    assert_equal(model.state_dict(), before)
    assert model.training


@pytest.mark.parametrize("notebook", [False, True])
def test_the_progress_bar(capsys, monkeypatch, notebook):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    if not notebook:
        monkeypatch.delitem(sys.modules, "ipykernel")
    fit(classifier())
    assert capsys.readouterr() == ("", "")
    history = fit(classifier(), validation=(X, Y), progress=True)
    out, err = capsys.readouterr()
    assert not (err if notebook else out)
    last = (out + err).split("\r")[-1]
    assert "epoch 3/3: 100%" in last
    assert f"val_loss={history.val_loss[-1]:.4g}" in last


def test_the_history_plots_itself():
    from matplotlib import pyplot

    history = fit(classifier(), validation=0.2)
    panels = history.plot()
    curves = [list(line.get_ydata()) for axes in panels for line in axes.lines]
    pyplot.close(panels[0].figure)
    assert curves == [history.loss, history.val_loss, history.val_accuracy]
    assert history._repr_png_().startswith(b"\x89PNG")
    assert repr(nn.History([0.5], interrupted=True)) == "History(epochs=1, loss=0.5, interrupted)"


def test_a_loss_that_has_left_the_graph():
    with pytest.raises(ValueError, match="have no gradient"):
        fit(classifier(), loss=lambda z, y: np.mean(z.data**2))


def test_finite_gradients_whose_sum_overflows_are_used(jit):
    model = nn.Linear(3, 1, bias=False, dtype=np.float32)
    model.weight.data = 0.0
    x = np.full((1, 3), 3e38, np.float32)
    fit(model, x, [0], lambda z, y: z.mean(), epochs=1, jit=jit)
    assert_allclose(model.weight.data, -1e-3, rtol=1e-6)


def held_out_rows(rows, fraction, jit=False):
    """Those whose entry in a table of weights is left untrained."""
    table = nn.Embedding(rows, 1)
    before = table.weight.data.copy()
    x = np.arange(rows)
    fit(table, x, x + 10, nn.MSELoss(), validation=fraction, epochs=1, jit=jit)
    return set(np.flatnonzero(table.weight.data == before).tolist())


def test_the_same_rows_are_held_out_whatever_the_seed(jit):
    first = held_out_rows(1000, 0.2, jit)
    assert held_out_rows(1000, 0.2, jit) == first
    nn.manual_seed(1)
    assert held_out_rows(1000, 0.2, jit) == first
    assert held_out_rows(1000, 0.1) < first
    assert len(held_out_rows(1100, 0.2) & first) > 190


def test_the_held_out_rows_never_change_between_versions():
    # If they did, saved weights would be scored on rows that they were trained on.
    assert held_out_rows(20, 0.25) == {0, 4, 7, 11, 12}


def test_the_held_out_rows_are_a_fair_sample():
    rows = np.array([*held_out_rows(1000, 0.2)])
    # 20 ± 4 are expected of each class, whether the labels are sorted, cyclic or drawn.
    drawn = [(10 * np.random.RandomState(seed).rand(1000)[rows]).astype(int) for seed in (0, 42)]
    for labels in (rows // 100, rows % 10, *drawn):
        assert abs(np.bincount(labels, minlength=10) - 20).max() <= 12


def test_a_continued_history_is_that_of_one_long_run(jit):
    def run(*lengths):
        nn.manual_seed(0)
        model, history = classifier(), nn.History()
        options = {"optimizer": nn.optim.Adam(model.parameters()), "validation": 0.2, "jit": jit}
        for epochs in lengths:
            assert fit(model, epochs=epochs, history=history, **options) is history
        return history.loss, history.val_loss, history.val_accuracy, len(history.seconds)

    assert run(2, 3) == run(5)


def test_an_interrupt_in_the_loss_goes_on_up_and_leaves_the_last_whole_step():
    model, states = classifier(), []

    def loss(logits, y):
        if len(states) == 2:
            raise KeyboardInterrupt
        return ag.cross_entropy(logits, y)

    with pytest.raises(KeyboardInterrupt, match="interrupted after 2 of 3 epochs"):
        fit(model, loss=loss, after_epoch=lambda _: states.append(model.state_dict()))
    history = nn.last_history()
    assert (history.interrupted, len(history.loss), model.training) == (True, 2, False)
    assert_equal(model.state_dict(), states[-1])
    fit(model, history=history)
    assert (history.interrupted, len(history.loss)) == (False, 5)


@pytest.fixture
def ctrl_c():
    """Python's usual handler, which a process started in the background lacks."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, before)


class InTwoHalves(nn.optim.Optimizer):
    """Takes 1 from each of two parameters, and does something in between."""

    def __init__(self, model, between):
        super().__init__(model.parameters(), lr=1)
        self.between = between
        for p in self.params:
            p.data = 0.0

    def step(self):
        self.params[0].data -= 1
        self.between()
        self.params[1].data -= 1


def test_an_interrupt_waits_for_the_end_of_the_step(jit, ctrl_c):
    def half_way():
        pass

    def press(frame, event, _):  # from outside, since `jit` refuses a step that sends a signal
        if frame.f_code is half_way.__code__:
            sys.setprofile(None)
            ctrl_c()

    model = nn.Linear(3, 3)
    sys.setprofile(press)
    with pytest.raises(KeyboardInterrupt):
        fit(model, optimizer=InTwoHalves(model, half_way), jit=jit)
    assert all((p.data == -1).all() for p in model.parameters())
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_interrupt_does_not_wait(ctrl_c):
    model = nn.Linear(3, 3)
    with pytest.raises(KeyboardInterrupt):
        fit(model, optimizer=InTwoHalves(model, lambda: (ctrl_c(), ctrl_c())))
    assert not model.bias.data.any()


def test_an_interrupt_in_the_last_step_is_not_lost(ctrl_c):
    model = nn.Linear(3, 3)
    with pytest.raises(KeyboardInterrupt):
        fit(model, optimizer=InTwoHalves(model, ctrl_c), epochs=1, batch_size=50, validation=0.2)
    assert len(nn.last_history().loss) == len(nn.last_history().val_loss) == 1


def test_a_programs_own_handler_decides_what_an_interrupt_does(ctrl_c):
    model, calls = nn.Linear(3, 3), []
    signal.signal(signal.SIGINT, lambda number, frame: calls.append(number))
    assert len(fit(model, optimizer=InTwoHalves(model, ctrl_c)).loss) == 3
    assert calls == [signal.SIGINT] * 6


def test_it_runs_in_another_thread():
    with ThreadPoolExecutor() as pool:
        assert len(pool.submit(fit, classifier()).result().loss) == 3
