"""From the same weights, in float64, 100 steps of training go where PyTorch's go.

Each case is a function of the library (`nn` or `torch.nn`), so both get the same arguments.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
import nn

torch = pytest.importorskip("torch")
STEPS, N = 100, 12
CLOSE = {"rtol": 1e-9, "atol": 1e-11}
CLASS_WEIGHTS = [0.5, 2.0, 1.25]


@pytest.fixture(autouse=True)
def float64_torch():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def array(lib, numbers):
    return np.array(numbers) if lib is nn else torch.tensor(numbers)


def normal(*shape):
    return lambda rng: rng.normal(size=(N, *shape))


def uniform(*shape):
    return lambda rng: rng.random((N, *shape))


def integers(high, *shape):
    return lambda rng: rng.integers(high, size=(N, *shape))


def mlp(lib, *last):
    return lib.Sequential(lib.Linear(4, 6), lib.Tanh(), lib.Linear(6, 3), *last)


def with_momentum(optim, parameters):
    return optim.SGD(parameters, lr=0.05, momentum=0.5)


def follow(run, model, loss, draw_x, draw_y, optimizer=with_momentum, clip=None):
    ours, theirs = model(nn), model(torch.nn)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    start = ours.state_dict()

    def training_step(lib, optim, net):
        criterion, descent = loss(lib), optimizer(optim, net.parameters())

        def step(x, y):
            descent.zero_grad()
            value = criterion(net(x), y)
            value.backward()
            if clip:
                clip(lib.utils, net.parameters())
            descent.step()
            return value

        return step

    our_step = run(training_step(nn, nn.optim, ours))
    their_step = training_step(torch.nn, torch.optim, theirs)
    rng = np.random.default_rng(0)
    data = [(draw_x(rng), draw_y(rng)) for _ in range(STEPS)]
    assert_allclose(
        [our_step(x, y).item() for x, y in data],
        [their_step(torch.tensor(x), torch.tensor(y)).item() for x, y in data],
        **CLOSE,
    )
    end = ours.state_dict()
    assert any(abs(end[key] - start[key]).max() > 1e-3 for key in end), "it did not train"
    for key, expected in theirs.state_dict().items():
        assert end[key].dtype == expected.numpy().dtype
        assert_allclose(end[key], expected, **CLOSE, err_msg=key)
    x = draw_x(rng)
    expected = theirs.eval()(torch.tensor(x)).detach()
    assert_allclose(run(ours.eval())(x).data, expected, **CLOSE)


LAYERS = {
    "ReLU": lambda lib: lib.ReLU(),
    "Tanh": lambda lib: lib.Tanh(),
    "Sigmoid": lambda lib: lib.Sigmoid(),
    "LeakyReLU": lambda lib: lib.LeakyReLU(0.2),
    "SiLU": lambda lib: lib.SiLU(),
    "GELU": lambda lib: lib.GELU(),
    "GELU by tanh": lambda lib: lib.GELU("tanh"),
    "Identity": lambda lib: lib.Identity(6, eps=0.1),
    "RMSNorm": lambda lib: lib.RMSNorm(6),
    "RMSNorm, fixed": lambda lib: lib.RMSNorm([6], 0.1, False),
    "Softmax": lambda lib: lib.Softmax(dim=1),
    "Softmax over the batch": lambda lib: lib.Softmax(dim=0),
    "LogSoftmax": lambda lib: lib.LogSoftmax(dim=-1),
    "Linear, no bias": lambda lib: lib.Linear(6, 6, bias=False),
    "LayerNorm": lambda lib: lib.LayerNorm(6),
    "LayerNorm, no bias": lambda lib: lib.LayerNorm(6, 0.1, bias=False),
    "LayerNorm, fixed": lambda lib: lib.LayerNorm([6], elementwise_affine=False),
    "BatchNorm1d": lambda lib: lib.BatchNorm1d(6),
    "BatchNorm1d, cumulative": lambda lib: lib.BatchNorm1d(6, 0.1, None, affine=False),
    "BatchNorm1d, untracked": lambda lib: lib.BatchNorm1d(6, track_running_stats=False),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(run, name):
    def model(lib):
        return lib.Sequential(lib.Linear(4, 6), LAYERS[name](lib), lib.Linear(6, 3))

    follow(run, model, lambda lib: lib.MSELoss(), normal(4), normal(3))


SEQUENCE_LAYERS = {
    "Embedding": lambda lib: [lib.Embedding(7, 5)],
    "padding": lambda lib: [lib.Embedding(7, 5, padding_idx=-2)],
    "Linear": lambda lib: [lib.Embedding(7, 4), lib.Linear(4, 5)],
    "LayerNorm": lambda lib: [lib.Embedding(7, 5), lib.LayerNorm((2, 5))],
    "BatchNorm1d": lambda lib: [lib.Embedding(7, 5), lib.BatchNorm1d(2, momentum=0.3)],
}


@pytest.mark.parametrize("name", SEQUENCE_LAYERS)
def test_layer_on_sequences(run, name):
    def model(lib):
        return lib.Sequential(*SEQUENCE_LAYERS[name](lib), lib.Flatten(), lib.Linear(10, 3))

    follow(run, model, lambda lib: lib.CrossEntropyLoss(), integers(7, 2), integers(3))


# Each takes signals (2, 7) or images (2, 5, 4).
WINDOW_LAYERS = {
    "Conv1d": lambda lib: [lib.Conv1d(2, 4, 3, 2, 1, bias=False), lib.BatchNorm1d(4)],
    "Conv1d, circular": lambda lib: [lib.Conv1d(2, 2, 4, padding="same", padding_mode="circular")],
    "Conv2d": lambda lib: [lib.Conv2d(2, 4, (3, 2), (2, 1), (1, 0), (1, 2), 2)],
    "reflect": lambda lib: [lib.Conv2d(2, 2, 3, padding=(2, 1), padding_mode="reflect")],
    "replicate": lambda lib: [lib.Conv2d(2, 2, 3, 2, 1, padding_mode="replicate")],
    "MaxPool2d": lambda lib: [lib.Conv2d(2, 3, 1), lib.MaxPool2d(2, ceil_mode=True)],
    "MaxPool2d, dilated": lambda lib: [lib.Conv2d(2, 3, 1), lib.MaxPool2d(2, 1, 1, (2, 1))],
    "AvgPool2d": lambda lib: [lib.Conv2d(2, 3, 1), lib.AvgPool2d(3, 2, 1, True, False)],
    "AvgPool2d, summing": lambda lib: [lib.Conv2d(2, 3, 1), lib.AvgPool2d(2, divisor_override=1)],
    "BatchNorm2d": lambda lib: [lib.Conv2d(2, 3, 3, padding="same"), lib.BatchNorm2d(3)],
    "BatchNorm2d, fixed": lambda lib: [lib.BatchNorm2d(2, 0.1, None, False), lib.RMSNorm((5, 4))],
}


@pytest.mark.parametrize("name", WINDOW_LAYERS)
def test_layer_on_signals_and_images(run, name):
    shape = (2, 7) if name.startswith("Conv1d") else (2, 5, 4)
    width = nn.Sequential(*WINDOW_LAYERS[name](nn))(np.ones((1, *shape))).size

    def model(lib):
        return lib.Sequential(*WINDOW_LAYERS[name](lib), lib.Flatten(), lib.Linear(width, 3))

    follow(run, model, lambda lib: lib.CrossEntropyLoss(), normal(*shape), integers(3))


def test_filters_start_in_pytorchs_range():
    ours, theirs = (lib.Conv2d(6, 600, (3, 2), groups=2).state_dict() for lib in (nn, torch.nn))
    for key, array in theirs.items():
        quantiles = [np.quantile(x, [0, 0.25, 0.75, 1]) for x in (ours[key], array.numpy())]
        assert_allclose(*quantiles, atol=0.025)


def test_dropout_given_the_same_masks(run):
    stream = ag.Random(0)  # where `manual_seed(0)` has put ours

    class SameMasks(torch.nn.Module):
        def forward(self, x):
            return x * torch.tensor(stream.uniform(x.shape) >= 0.3) / 0.7 if self.training else x

    def model(lib):
        dropout = nn.Dropout(0.3) if lib is nn else SameMasks()
        return lib.Sequential(lib.Linear(4, 6), dropout, lib.Linear(6, 3))

    follow(run, model, lambda lib: lib.MSELoss(), normal(4), normal(3))


def test_tied_and_frozen_weights(run):
    def model(lib):
        net = lib.Sequential(lib.Embedding(7, 5), lib.Linear(5, 5), lib.Tanh(), lib.Linear(5, 7))
        net[3].weight = net[0].weight
        net[1].requires_grad_(False)
        return net

    def optimizer(optim, parameters):
        return optim.AdamW(parameters, lr=0.01)

    follow(run, model, lambda lib: lib.CrossEntropyLoss(), integers(7), integers(7), optimizer)


# name: the layer before the loss, its options, its targets
LOSSES = [
    ("MSELoss", None, {}, normal(3)),
    ("L1Loss", None, {}, normal(3)),
    ("BCELoss", "Sigmoid", {}, uniform(3)),
    ("BCELoss", "Sigmoid", {"weight": CLASS_WEIGHTS}, lambda rng: integers(2, 3)(rng) * 1.0),
    ("BCEWithLogitsLoss", None, {}, uniform(3)),
    ("BCEWithLogitsLoss", None, {"weight": [2.0], "pos_weight": CLASS_WEIGHTS}, uniform(3)),
    ("NLLLoss", "LogSoftmax", {}, integers(3)),
    ("NLLLoss", "LogSoftmax", {"weight": CLASS_WEIGHTS, "ignore_index": 1}, integers(3)),
    ("CrossEntropyLoss", None, {}, integers(3)),
    ("CrossEntropyLoss", None, {"weight": CLASS_WEIGHTS}, lambda rng: rng.dirichlet([1] * 3, N)),
    (
        "CrossEntropyLoss",
        None,
        {"weight": CLASS_WEIGHTS, "ignore_index": 2, "label_smoothing": 0.1},
        integers(3),
    ),
    ("MultiMarginLoss", None, {}, integers(3)),
    ("MultiMarginLoss", None, {"p": 2, "margin": 0.5, "weight": CLASS_WEIGHTS}, integers(3)),
]
FORMS = [(*case, {}) for case in LOSSES] + [
    (*case, {"fused": False})
    for case in LOSSES
    if case[0] in ("BCEWithLogitsLoss", "CrossEntropyLoss")
]


def make_loss(lib, name, options):
    options = {k: array(lib, v) if isinstance(v, list) else v for k, v in options.items()}
    return getattr(lib, name)(**options)


def last_layers(lib, name):
    return {None: [], "Sigmoid": [lib.Sigmoid()], "LogSoftmax": [lib.LogSoftmax(dim=1)]}[name]


@pytest.mark.parametrize(("name", "last", "options", "draw_y", "form"), FORMS)
def test_loss(run, name, last, options, draw_y, form):
    def loss(lib):
        return make_loss(lib, name, options | (form if lib is nn else {}))

    assert list(loss(nn).state_dict()) == list(loss(torch.nn).state_dict())
    follow(run, lambda lib: mlp(lib, *last_layers(lib, last)), loss, normal(4), draw_y)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize(("name", "last", "options", "draw_y", "form"), FORMS)
def test_reductions_on_tensors_and_on_values(name, last, options, draw_y, form, reduction):
    rng = np.random.default_rng(1)
    z, y = rng.random((N, 3)), draw_y(rng)
    options = options | {"reduction": reduction}
    their_z = torch.tensor(z, requires_grad=True)
    expected = make_loss(torch.nn, name, options)(their_z, torch.tensor(y))
    expected.sum().backward()

    tensor, values = ag.Tensor(z), [[ag.Value(v) for v in row] for row in z]
    for scores in (tensor, values):
        got = ag.as_operand(make_loss(nn, name, options | form)(scores, y), "loss")
        assert_allclose(got.data, expected.detach(), rtol=1e-12, strict=True)
        ag.sum(got).backward()
    assert_allclose(tensor.grad, their_z.grad, **CLOSE)
    assert_allclose([[v.grad for v in row] for row in values], their_z.grad, **CLOSE)


@pytest.mark.parametrize("name", ["CrossEntropyLoss", "NLLLoss"])
def test_classes_lie_on_axis_1(run, name):
    def model(lib):
        return lib.Sequential(lib.Linear(4, 3), lib.LogSoftmax(dim=1))

    def loss(lib):
        return make_loss(lib, name, {"weight": CLASS_WEIGHTS})

    follow(run, model, loss, normal(3, 4), integers(3, 3))


OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "weight_decay": 0.01}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True, "weight_decay": 0.01}),
    ("SGD", {"maximize": True, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"lr": 0.01, "betas": (0.8, 0.9), "eps": 1e-4, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.01, "betas": (0.5, 0.6), "amsgrad": True, "maximize": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.01, "weight_decay": 0.3}),
]


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_optimizer(run, name, options):
    def optimizer(optim, parameters):
        return getattr(optim, name)(parameters, **options)

    follow(run, mlp, lambda lib: lib.CrossEntropyLoss(), normal(4), integers(3), optimizer)


@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0}),
        ("Adam", {"lr": 0.003, "betas": (0.5, 0.6), "amsgrad": True, "eps": 1e-3}),
        ("AdamW", {"lr": 1e-4, "weight_decay": 0.0, "maximize": True}),
    ],
)
def test_parameter_groups(run, name, own):
    def optimizer(optim, parameters):
        a, b, c, d = parameters
        groups = [{"params": iter([a, c]), "name": "weights"}, {"params": b, **own}]
        made = getattr(optim, name)(groups, lr=0.02, weight_decay=0.1)
        made.add_param_group({"params": [d], "lr": 0.05})
        return made

    follow(run, mlp, lambda lib: lib.CrossEntropyLoss(), normal(4), integers(3), optimizer)


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_optimizer_on_values_with_clipping_and_a_schedule(run, name, options):
    def path(optim, utils, a, b, wrap):
        optimizer = getattr(optim, name)([a, b], **options)

        @wrap
        def step():
            optimizer.zero_grad()
            ((1 - a) ** 2 + 2 * (b - a * a) ** 2).backward()
            utils.clip_grad_norm_([a, b], 3.0)
            optimizer.step()

        for _ in range(STEPS):
            step()
            if optim is nn.optim:
                optimizer.lr *= 0.99
            else:
                optimizer.param_groups[0]["lr"] *= 0.99
            yield a.item(), b.item()

    leaves = [torch.tensor(v, requires_grad=True) for v in (-1.0, 0.5)]
    expected = list(path(torch.optim, torch.nn.utils, *leaves, lambda f: f))
    got = list(path(nn.optim, nn.utils, ag.Value(-1.0), ag.Value(0.5), run))
    assert_allclose(got, expected, **CLOSE)


@pytest.mark.parametrize(
    "clip",
    [
        lambda utils, parameters: utils.clip_grad_norm_(parameters, 0.4),
        lambda utils, parameters: utils.clip_grad_norm_(parameters, 1.0, 1),
        lambda utils, parameters: utils.clip_grad_norm_(parameters, 0.2, 3),
        lambda utils, parameters: utils.clip_grad_norm_(parameters, 0.1, "inf"),
        lambda utils, parameters: utils.clip_grad_value_(parameters, 0.05),
    ],
)
def test_clipping(run, clip):
    follow(run, mlp, lambda lib: lib.CrossEntropyLoss(), normal(4), integers(3), clip=clip)


def test_repr_is_pytorchs():
    def model(lib):
        inner = lib.Sequential(lib.Linear(4, 2, bias=False), lib.Softmax(dim=1))
        return lib.Sequential(lib.Embedding(5, 2, 0), lib.Flatten(), lib.ReLU(), inner)

    assert repr(model(nn)) == repr(model(torch.nn))
    for name in ("LeakyReLU", "SiLU", "GELU by tanh", "Identity", "RMSNorm"):
        assert repr(LAYERS[name](nn)) == repr(LAYERS[name](torch.nn))
    for name in ("Conv2d", "reflect", "Conv1d, circular", "MaxPool2d", "AvgPool2d"):
        assert repr(WINDOW_LAYERS[name](nn)) == repr(WINDOW_LAYERS[name](torch.nn))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_weights_go_to_pytorch_and_back_through_a_file(tmp_path, dtype):
    from safetensors.torch import load_file, save_file

    def model(lib, dtype):
        return lib.Sequential(
            lib.Embedding(7, 3, dtype=dtype),
            lib.Flatten(),
            lib.BatchNorm1d(6, dtype=dtype),
            lib.Linear(6, 4, dtype=dtype),
            lib.LayerNorm(4, dtype=dtype),
            lib.RMSNorm(4, dtype=dtype),
        )

    rng = np.random.default_rng(0)
    x, y = integers(7, 2)(rng), integers(4)(rng)
    ours, theirs, back = model(nn, dtype), model(torch.nn, getattr(torch, dtype)), model(nn, dtype)
    nn.fit(ours, x, y, nn.CrossEntropyLoss(), progress=False)
    nn.save(ours.state_dict(), tmp_path / "there.safetensors")
    theirs.load_state_dict(load_file(tmp_path / "there.safetensors"))
    expected = theirs.eval()(torch.tensor(x)).detach()
    assert_allclose(ours(x).data, expected, atol=100 * np.finfo(dtype).eps)

    save_file(theirs.state_dict(), tmp_path / "back.safetensors")
    back.load_state_dict(nn.load(tmp_path / "back.safetensors"))
    for key, expected in ours.state_dict().items():
        np.testing.assert_array_equal(back.state_dict()[key], expected, strict=True)


def test_files_that_only_pytorch_reads_are_named(tmp_path):
    from safetensors.torch import save_file

    torch.save({"w": torch.ones(2)}, tmp_path / "pickle.pt")
    with pytest.raises(ValueError, match=r"not torch\.save"):
        nn.load(tmp_path / "pickle.pt")
    save_file({"w": torch.ones(2).to(torch.float8_e4m3fn)}, tmp_path / "quarter")
    with pytest.raises(ValueError, match=r"float8.*Save it as float32"):
        nn.load(tmp_path / "quarter")


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_a_tied_model_saved_by_pytorch_loads_exactly(run, tmp_path, dtype):
    from safetensors.torch import save_model

    def model(lib):
        shared = lib.BatchNorm1d(3)
        net = lib.Sequential(lib.Embedding(7, 3), shared, lib.Tanh(), shared, lib.Linear(3, 7))
        net[4].weight = net[0].weight
        return net.eval()

    ours, theirs, x = model(nn), model(torch.nn).to(getattr(torch, dtype)), np.arange(7)
    predict = run(ours)
    predict(x)
    save_model(theirs, tmp_path / "tied")
    state = nn.load(tmp_path / "tied")
    assert "4.weight" not in state
    assert ours.load_state_dict(state) == ([], [])
    for key, expected in theirs.double().state_dict().items():
        np.testing.assert_array_equal(ours.state_dict()[key], expected)
    assert_allclose(predict(x).data, theirs(torch.tensor(x)).detach(), **CLOSE)
