import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import autograd as ag
import nn

XS = [[2.0, 3.0], [3.0, -1.0], [0.5, 1.0], [1.0, -2.0]]
YS = [1.0, -1.0, -1.0, 1.0]


def test_a_micrograd_script_gives_micrograds_numbers(run):
    micrograd = pytest.importorskip("micrograd.nn")

    def script(library, wrap):
        random.seed(1337)
        model = library.MLP(2, [4, 4, 1])

        @wrap
        def step():
            loss = sum((model(x) - y) ** 2 for x, y in zip(XS, YS, strict=True))
            model.zero_grad()
            loss.backward()
            for p in model.parameters():
                p.data -= 0.01 * p.grad
            return loss

        return repr(model), [step().data for _ in range(30)] + [p.data for p in model.parameters()]

    ours, theirs = script(nn.scalar, run), script(micrograd, lambda f: f)
    assert ours[0] == theirs[0]
    assert_allclose(ours[1], theirs[1], rtol=1e-10, atol=1e-14)


def test_a_neuron_is_one_node_and_its_activation():
    neuron = nn.scalar.Neuron(2)
    (z,) = neuron([1.0, 2.0]).inputs
    assert set(z.inputs) == set(neuron.parameters())
    assert z.data == neuron.w[0].data + 2 * neuron.w[1].data


def test_any_form_of_a_sample_or_a_batch_gives_the_same(run):
    model = nn.scalar.MLP(2, (3, 1, 1))
    model.layers[1].neurons[0].b.data = 5.0
    expected = model([2.0, 3.0]).data
    for x in ((2, 3), np.float32([2, 3]), pd.Series([2, 3]), [ag.Value(2), 3], ag.Tensor([2, 3])):
        assert run(model)(x).item() == pytest.approx(expected, rel=1e-14)
    for batch in (XS, np.array(XS), pd.DataFrame(XS, columns=["a", "b"])):
        assert_allclose([v.data for v in run(model)(batch)], [model(x).data for x in XS])
    assert model(map(ag.Value, [2, 3])).data == expected


def test_a_sample_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="2 weights for 3 inputs"):
        nn.scalar.MLP(2, [1])([1.0, 2.0, 3.0])


def test_state_goes_through_a_file(tmp_path):
    model, other = nn.scalar.MLP(2, [3, 1]), nn.scalar.MLP(2, [3, 1])
    assert [id(p) for _, p in model.named_parameters()] == [id(p) for p in model.parameters()]
    nn.save(model.state_dict(), tmp_path / "mlp")
    other.load_state_dict(nn.load(tmp_path / "mlp"))
    assert [p.data for p in other.parameters()] == [p.data for p in model.parameters()]


@pytest.mark.parametrize(("outputs", "loss"), [(1, nn.BCEWithLogitsLoss), (2, nn.CrossEntropyLoss)])
def test_fit_trains_it(jit, outputs, loss):
    model, labels = nn.scalar.MLP(2, [8, outputs]), [1, 0, 0, 1]
    optimizer = nn.optim.Adam(model.parameters(), lr=0.1)
    options = {"epochs": 50, "validation": (XS, labels), "jit": jit, "progress": False}
    assert nn.fit(model, XS, labels, loss(), optimizer, **options).val_accuracy[-1] == 1


def test_mistaken_settings_are_refused():
    with pytest.raises(ValueError, match="nonlin is True"):
        nn.scalar.Layer(2, 2, nonlin="tanh")
    with pytest.raises(TypeError, match="list of layer sizes"):
        nn.scalar.MLP(3, 4)
