import collections
import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import autograd as ag
import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = [nn.Linear(2, 2), nn.BatchNorm1d(2)]
        self.heads = {"a": nn.Linear(2, 1, bias=False)}
        self.scale = ag.Tensor([2.0])
        self.shift = ag.Value(0.5)
        self.constant = ag.Tensor([1.0], requires_grad=False)
        self.register_buffer("calls", 0)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        self.hidden = x
        return self.heads["a"](x) * self.scale + self.shift * self.constant


X = np.arange(8.0).reshape(4, 2) ** 2
PARAMETERS = [
    "scale", "shift", "blocks.0.weight", "blocks.0.bias", "blocks.1.weight", "blocks.1.bias",
    "heads.a.weight",
]  # fmt: skip


def test_parameters_are_found_in_attributes_lists_and_dicts():
    net = Net()
    assert [name for name, _ in net.named_parameters()] == PARAMETERS
    assert [name for name, _ in net.named_buffers()][:2] == ["calls", "blocks.1.running_mean"]
    assert [name for name, _ in net.named_modules()] == ["", "blocks.0", "blocks.1", "heads.a"]


def test_a_kept_result_is_not_a_parameter():
    net = Net()
    keys = list(net.state_dict())
    net(X)
    assert list(net.state_dict()) == keys
    with ag.no_grad():
        net(X)
    assert list(net.state_dict()) == keys


def test_shared_parts_count_once_and_a_child_may_know_its_parent():
    layer = nn.Linear(2, 2)
    model = nn.Sequential(layer, nn.ReLU(), layer)
    layer.parent = [model]
    assert len(model) == 3
    assert len(model.parameters()) == 2
    assert list(model.state_dict()) == ["0.weight", "0.bias", "2.weight", "2.bias"]


def test_frozen_parameters_are_still_saved():
    layer = nn.Linear(2, 2).requires_grad_(False)
    assert not layer(X).requires_grad
    assert list(copy.deepcopy(layer).state_dict()) == ["weight", "bias"]
    with pytest.raises(TypeError, match="Value cannot be frozen"):
        Net().requires_grad_(False)


def test_state_cannot_be_lost_by_assigning_over_it():
    layer = nn.BatchNorm1d(2)
    with pytest.raises(TypeError, match=r"assign to \.weight\.data"):
        layer.weight *= 0.1
    for name in ("bias", "running_mean"):
        with pytest.raises(TypeError, match=name):
            setattr(layer, name, np.ones(2))
    layer.weight = nn.Parameter([2, 3])
    assert_array_equal(layer.state_dict()["weight"], [2.0, 3.0], strict=True)


def test_modes_reach_every_module():
    net = Net()
    assert not any(module.training for module in net.eval().modules())
    assert all(module.training for module in net.train().modules())


def test_apply_visits_children_first():
    visited = []
    model = nn.Sequential(nn.ReLU(), nn.Tanh()).apply(visited.append)
    assert visited == [*model, model]


def test_zero_grad():
    net = Net()
    net(X).sum().backward()
    net.zero_grad(set_to_none=False)
    assert_array_equal(net.scale.grad, [0.0])
    net.zero_grad()
    assert net.scale.grad is None
    assert net.shift.grad == 0.0


def test_a_module_written_for_micrograd_works():
    class Line(nn.Module):
        def __init__(self):
            self.w = ag.Value(2.0)

        def __call__(self, x):
            return self.w * x

        def parameters(self):
            return [self.w]

    line = Line()
    line(3.0).backward()
    assert line.w.grad == 3.0
    line.zero_grad()
    assert line.w.grad == 0.0


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_model_and_optimiser_resumes_on_the_same_path(clone):
    def train(net, optimizer):
        for _ in range(3):
            optimizer.zero_grad()
            (net(X) ** 2).sum().backward()
            optimizer.step()
        return net.state_dict()

    net = Net()
    optimizer = nn.optim.Adam(net.parameters(), lr=0.1)
    train(net, optimizer)
    twin = clone((net, optimizer))
    assert_equal(train(*twin), train(net, optimizer))


def test_a_state_dict_is_a_copy_both_ways():
    layer = nn.Linear(2, 2)
    state = layer.state_dict()
    layer.weight.data += 1
    assert_array_equal(layer.weight.data, state["weight"] + 1)
    layer.load_state_dict(state)
    state["weight"][:] = np.nan
    assert np.isfinite(layer.weight.data).all()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda s: s.pop("shift"), ValueError, "'shift' is missing"),
        (lambda s: s.update(extra=1), ValueError, "'extra' is not in the model"),
        (lambda s: s.update({"heads.a.weight": np.ones((2, 1))}), ValueError, r"\(2, 1\).*\(1, 2"),
        (lambda s: s.update({"heads.a.weight": 1.0}), ValueError, r"has shape \(\)"),
        (lambda s: s.update(calls=0.5), ValueError, "'calls' holds float64"),
        (lambda s: s.update({"heads.a.weight": "w"}), TypeError, "heads.a.weight.*strings"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, error, message):
    net, state = Net(), Net().state_dict()
    before = net.state_dict()
    change(state)
    with pytest.raises(error, match=message):
        net.load_state_dict(state)
    assert_equal(net.state_dict(), before)


def test_loading_part_of_a_state():
    layer = nn.Linear(1, 1, dtype=np.float32)
    assert layer.load_state_dict({"bias": [3], "x": 1}, strict=False) == (["weight"], ["x"])
    assert_array_equal(layer.bias.data, np.float32([3]), strict=True)


def test_sequential_is_like_a_list():
    a, b, c = nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1)
    model = nn.Sequential(a, b).append(c)
    assert (model[0], model[-1], list(model)) == (a, c, [a, b, c])
    assert_array_equal(model[1:](model[:1](X)).data, model(X).data)
    assert list(model[1:].append(a)) == [b, c, a]
    model[1] = tanh = nn.Tanh()
    assert list(model) == [a, tanh, c]
    assert list(nn.Sequential({"out": c}).state_dict()) == ["out.weight", "out.bias"]
    assert list(nn.ModuleList([a, b, c])[2:].state_dict()) == ["0.weight", "0.bias"]
    for mistake in (nn.ReLU, ag.relu):
        with pytest.raises(TypeError, match="not a module"):
            nn.Sequential(mistake)
    with pytest.raises(TypeError, match="unpack the list"):
        nn.Sequential([a])


def test_a_compiled_model_follows_its_mode_and_its_weights(run):
    model = nn.Sequential(nn.Linear(2, 50), nn.Dropout())
    predict = run(lambda x: model(x).detach())
    assert (predict(X).data == 0).any()
    model.eval()
    model.load_state_dict({"0.weight": np.zeros((50, 2)), "0.bias": np.ones(50)})
    assert_array_equal(predict(X).data, np.ones((4, 50)))
    model.train()
    assert set(predict(X).data.flat) == {0.0, 2.0}


def python(code, folder):
    """Run `code` where another package named autograd comes first on the path."""
    (folder / "autograd.py").write_text("")
    setup = f"import sys; sys.path.append({str(Path(nn.__file__).parent.parent)!r}); "
    command = [sys.executable, "-c", setup + code]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_importing_nn_is_light_and_finds_its_own_engine(tmp_path):
    heavy = "{'tqdm', 'safetensors', 'ml_dtypes', 'matplotlib', 'llvmlite', 'mpmath', 'sklearn'}"
    code = f"import nn; nn.Linear(1, 1)([1.0]); print({heavy} & set(sys.modules))"
    assert python(code, tmp_path).stdout == "set()\n"


def test_importing_nn_after_another_autograd_says_what_to_write(tmp_path):
    assert "from glassgrad import autograd, nn" in python("import autograd, nn", tmp_path).stderr


def test_a_good_load_does_not_read_as_a_failure():
    model = nn.Linear(1, 1)
    assert repr(model.load_state_dict(model.state_dict())) == "<All keys matched>"
    assert "missing_keys=['weight', 'bias']" in repr(model.load_state_dict({}, strict=False))


Pair = collections.namedtuple("Pair", ["result", "layer"])
CLONES = [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]


class Keeper(nn.Module):
    def __init__(self):
        self.layer, self.gain = nn.Linear(2, 1), ag.Value(2.0)

    def forward(self, x):
        self.last = y = self.layer(x)
        self.nested = collections.defaultdict(list, a=[1, Pair(y + 1, self.layer)])
        self.scalar = self.gain * 3
        return (y * self.scalar).sum()


class KeeperWithItsOwnState(Keeper):
    def __getstate__(self):
        return dict(vars(self))


@pytest.mark.parametrize("clone", CLONES)
@pytest.mark.parametrize("kind", [Keeper, KeeperWithItsOwnState])
def test_a_kept_result_does_not_become_a_parameter_of_a_copy(run, clone, kind):
    model = nn.Sequential(kind())
    run(lambda x: model(x).backward())(X)
    for original in (model, model[0]):
        twin = clone(original)
        assert len(twin.parameters()) == 3
        assert_equal(twin.state_dict(), original.state_dict())
        assert twin(X).item() == clone(original)(X).item()


@pytest.mark.parametrize("clone", CLONES)
def test_a_copy_keeps_the_numbers_of_a_kept_result(clone):
    model = Keeper()
    model(X).backward()
    twin = clone(model)
    assert_array_equal(twin.last.data, model.last.data)
    assert_array_equal(twin.last.grad, 6)
    assert (twin.scalar.data, twin.nested["absent"]) == (6, [])
    assert twin.nested["a"][1].layer is twin.layer
    assert model.last.op is not None and model.nested["a"][1].result.op is not None


@pytest.mark.parametrize("clone", [lambda x: x, *CLONES])
def test_a_plain_tensor_can_be_frozen_and_thawed(clone):
    model = nn.Sequential(nn.Linear(2, 2))
    model[0].scale = ag.Tensor([2.0])
    model[0].constant = ag.Tensor([1.0], requires_grad=False)
    model = clone(model.requires_grad_(False))
    assert not model[0].scale.requires_grad
    assert list(model.state_dict()) == ["0.weight", "0.bias", "0.scale"]
    model.requires_grad_(True)
    assert model[0].scale.requires_grad and not model[0].constant.requires_grad


@pytest.mark.parametrize("strict", [True, False])
def test_a_tied_weight_takes_one_array(strict):
    model = nn.Sequential(nn.Embedding(2, 1), nn.Linear(1, 2))
    model[1].weight = model[0].weight
    before, bias = model.state_dict(), {"1.bias": [0, 0]}
    with pytest.raises(ValueError, match=r"'0\.weight' and '1\.weight' differ"):
        model.load_state_dict(bias | {"0.weight": [[1], [2]], "1.weight": [[1], [3]]}, strict)
    assert_equal(model.state_dict(), before)
    for i, names in enumerate([["0.weight"], ["1.weight"], ["0.weight", "1.weight"]]):
        weights = {name: [[i], [np.nan]] for name in names}
        assert model.load_state_dict(bias | weights, strict) == ([], [])
        assert_array_equal(model[1].weight.data, [[i], [np.nan]])
    assert model.load_state_dict(bias, strict=False).missing_keys == ["0.weight", "1.weight"]


def test_a_shared_buffer_takes_one_array():
    norm = nn.BatchNorm1d(1)
    model = nn.Sequential(norm, norm)
    with pytest.raises(ValueError, match="running_mean' differ"):
        model.load_state_dict(model.state_dict() | {"1.running_mean": [5.0]})


@pytest.mark.parametrize("change", [{"bias": [1e39]}, {"calls": 2**40}])
def test_a_number_too_large_for_the_models_type_is_refused(change):
    layer = nn.Linear(1, 1, dtype=np.float32)
    layer.register_buffer("calls", np.int32(0))
    before = layer.state_dict()
    with pytest.raises(ValueError, match="too large for the model's"):
        layer.load_state_dict(before | {"weight": [[7.0]]} | change)
    assert_equal(layer.state_dict(), before)


@pytest.mark.parametrize("leaf", [ag.Value, nn.Parameter])
def test_evaluating_a_model_that_adds_to_its_bias_leaves_the_bias_alone(run, leaf):
    class Shift(nn.Module):
        def __init__(self):
            super().__init__()
            self.bias, self.calls = leaf(1.0), ag.Tensor(0)

        def forward(self, x):
            with ag.no_grad():
                self.calls += 1
            total = self.bias
            total += x
            return total

    model = Shift()
    predict = run(ag.no_grad()(lambda x: model(x)))
    assert [predict(2.0).item() for _ in range(3)] == [3, 3, 3]
    assert (model.bias.item(), model.calls.item()) == (1, 3)
