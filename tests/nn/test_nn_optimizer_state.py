"""Parameter groups, and an optimiser's state through a file."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_equal

import autograd as ag
import nn
from nn.optim import SGD, Adam, AdamW

X, Y = np.random.default_rng(0).normal(size=(2, 16, 2))


def stepper(optimizer, loss):
    def step():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def test_a_groups_rate_is_seen_without_compiling_again(run, jit):
    a, b = ag.Tensor([0.0]), ag.Value(0.0)
    optimizer = SGD([{"params": [a]}, {"params": []}, {"params": [b], "lr": 10}], lr=1)
    step = run(stepper(optimizer, lambda: a.sum() + b))
    step()
    for group in optimizer.param_groups:
        group["lr"] *= 2
    step()
    optimizer.param_groups[2]["lr"] = 100
    step()
    optimizer.lr = 1000
    step()
    assert (a.item(), b.item(), optimizer.lr) == (-1005, -1130, 1000)
    assert not jit or (step.report().traces, step.report().plain_calls) == (1, 0)


def test_a_schedule_inside_the_step_and_a_group_added_later(run):
    a, b = ag.Tensor([0.0]), ag.Tensor([0.0])
    optimizer = SGD([a], lr=1)

    @run
    def step(lr):
        optimizer.param_groups[0]["lr"] = lr
        stepper(optimizer, lambda: (a + b).sum())()

    step(2.0)
    step(3.0)
    optimizer.add_param_group({"params": b})
    step(4.0)
    assert (a.item(), b.item()) == (-9, -1)
    assert [group["lr"] for group in optimizer.param_groups] == [4, 1]


def test_scaling_the_rate_cannot_level_groups_that_differ():
    optimizer = Adam([{"params": ag.Value(0)}, {"params": ag.Value(0), "lr": 1, "name": "head"}])
    with pytest.raises(ValueError, match="groups differ in lr"):
        optimizer.lr *= 0.5
    assert optimizer.betas == (0.9, 0.999)
    assert repr(optimizer).splitlines()[2].startswith("  group 1: lr=1.0, betas=(0.9, 0.999)")
    assert optimizer.param_groups[1]["name"] == "head"


@pytest.mark.parametrize(
    ("group", "error", "message"),
    [
        (lambda old, w: {"params": [w, old]}, ValueError, "item 1 of group 1 is in an earlier"),
        (lambda old, w: {"params": [w], "weight_decy": 0}, ValueError, "no setting 'weight_decy'"),
        (lambda old, w: {"params": [w], "betas": (0, 0)}, ValueError, "no setting 'betas'"),
        (lambda old, w: {"params": [w], "lr": -1}, ValueError, "lr must be 0 or more"),
        (lambda old, w: {"params": [w], "nesterov": True}, ValueError, "needs a momentum"),
        (lambda old, w: {"params": nn.Linear(1, 1)}, TypeError, r"model\.parameters"),
        (lambda old, w: {"parameters": [w]}, TypeError, "under 'params'"),
        (lambda old, w: w, TypeError, "must be a dict"),
    ],
)
def test_a_bad_group_is_refused_and_changes_nothing(group, error, message):
    old, w = ag.Value(0), ag.Value(0)
    optimizer = SGD([old])
    with pytest.raises(error, match=message):
        optimizer.add_param_group(group(old, w))
    assert optimizer.params == [old] and len(optimizer.param_groups) == 1
    with pytest.raises(error, match=message):
        SGD([{"params": [old]}, group(old, w)])


def test_what_the_state_was_made_for_cannot_be_changed():
    (group,) = Adam([ag.Value(0)]).param_groups
    for key, value in {"params": [], "amsgrad": True}.items():
        with pytest.raises(ValueError, match=f"{key} cannot be changed"):
            group[key] = value


def test_a_set_of_parameters_has_one_order():
    values = [ag.Value(0) for _ in range(50)]
    assert SGD(set(values)).params == values


MODELS = {
    "float32": lambda: nn.Sequential(
        nn.Linear(2, 8, dtype="f4"), nn.BatchNorm1d(8, dtype="f4"), nn.Dropout(), nn.Linear(8, 2)
    ),
    "Values": lambda: nn.scalar.MLP(2, [2, 2]),
}
OPTIMIZERS = {
    "SGD": lambda groups: SGD(groups, 0.01, momentum=0.9, dampening=0.5),
    "Adam": lambda groups: Adam(groups, 0.01, (0.5, 0.6), amsgrad=True),
}


@pytest.mark.parametrize("kind", OPTIMIZERS)
@pytest.mark.parametrize("network", MODELS)
def test_fit_resumes_bit_for_bit_from_a_file(jit, tmp_path, network, kind):
    def start():
        parameters = (model := MODELS[network]()).parameters()
        groups = [{"params": parameters[:3], "weight_decay": 0.1}, {"params": parameters[3:]}]
        return model, OPTIMIZERS[kind](groups)

    def train(model, optimizer):
        options = {"epochs": 2, "batch_size": 4, "jit": jit, "progress": False}
        nn.fit(model, X, Y, nn.MSELoss(), optimizer, **options)
        optimizer.param_groups[0]["lr"] /= 3
        return {
            "model": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "random": nn.get_rng_state(),
        }

    first = start()
    nn.save(train(*first), tmp_path / "half")
    expected = train(*first)

    (model, optimizer), saved = start(), nn.load(tmp_path / "half")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    nn.set_rng_state(saved["random"])
    assert_equal(train(model, optimizer), expected)
    assert_equal(saved, nn.load(tmp_path / "half"))  # training did not write to what was loaded


def test_a_step_that_is_compiled_already_sees_a_loaded_state(run, jit):
    w = ag.Tensor([1.0, 2.0])
    optimizer = AdamW([w], 0.1)
    step = run(stepper(optimizer, lambda: (w**3).sum()))
    step()
    weights, state, twin = w.data.copy(), optimizer.state_dict(), copy.deepcopy(optimizer)
    step()
    expected, optimizer.lr, w.data = w.data.copy(), 5, weights
    optimizer.load_state_dict(state)
    assert_equal(twin.state_dict(), state)
    step()
    assert_equal(w.data, expected)
    assert not jit or step.report().traces == 1


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda a, b: AdamW([a, b]).state_dict(), "'Adam.0.lr' is missing"),
        (lambda a, b: Adam([b, a]).state_dict(), r"shape \(3,\), the optimiser's has \(2,\)"),
        (lambda a, b: Adam([a, b], amsgrad=True).state_dict(), "largest' is not in the optimiser"),
        (lambda a, b: Adam([{"params": a}, {"params": b}]).state_dict(), "'Adam.0.1.mean' is miss"),
        (lambda a, b: Adam([a, b]).state_dict() | {"Adam.0.eps": -1.0}, "eps must be 0 or more"),
        (lambda a, b: {"optimizer": Adam([a, b]).state_dict()}, "does not fit this Adam"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(state, message):
    a, b = ag.Tensor(np.ones(2)), ag.Tensor(np.ones(3))
    optimizer = Adam([a, b], lr=0.5)
    stepper(optimizer, lambda: a.sum() * b.sum())()
    before = optimizer.state_dict()
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(state(a, b))
    assert_equal(optimizer.state_dict(), before)


def test_a_subclass_is_not_saved_without_its_own_state():
    class Counting(SGD):
        steps = 0

    class Saved(Counting):
        def state_dict(self):
            return {"base": super().state_dict(), "steps": self.steps}

    counting, saved = Counting([ag.Value(0)]), Saved([ag.Value(0)])
    counting.steps = saved.steps = 1
    with pytest.raises(NotImplementedError, match="would leave out steps"):
        counting.state_dict()
    assert saved.state_dict()["base"]["SGD.0.lr"] == 1e-3


def test_a_random_state_that_is_not_ours_changes_nothing():
    before = nn.get_rng_state()
    for other in (0, before[:6], before.astype(float), np.full(7, 9, np.uint64)):
        with pytest.raises(ValueError, match="get_rng_state"):
            nn.set_rng_state(other)
    assert_equal(nn.get_rng_state(), before)
