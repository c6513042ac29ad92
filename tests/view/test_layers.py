"""Distributions: on a card, and layer by layer."""

import numpy as np
import pytest
from scipy.special import expit
from whole_models import deep_net, micrograd_net

import autograd as ag
import nn
from autograd import Tensor, Value, composed
from autograd.view.distribution import BINS, coarse, histogram


def test_a_histogram_is_numpys():
    x = np.random.default_rng(0).normal(size=500)
    assert histogram(np.r_[x, np.nan, -np.inf]) == np.histogram(x, BINS)[0].tolist()
    assert sum(histogram(np.array([-1.7e308, 1.7e308]))) == 2
    assert histogram(np.ones(20)) == histogram(np.empty(0)) == []
    assert ag.draw(Tensor(x)).source.count('<td width="3"') == BINS


def test_a_coarse_map_keeps_spikes_and_nans():
    x = np.zeros((100, 7))
    x[99, 6], x[0, 0] = -5, np.nan
    cells, height, width = coarse(x, 4)
    assert (cells.shape, height, width, cells[3, 3]) == ((4, 4), 25, 2, -5)
    assert np.isnan(cells).sum() == 1


def test_a_vanishing_gradient_can_be_seen(tmp_path):
    loss, model = deep_net()
    layers = ag.plot_layers(loss)
    assert [layer.name for layer in layers] == ["sigmoid"] * 20
    assert layers[0].size < 1e-9 * layers[-1].size
    assert all(p.grad is None for p in model.parameters())
    x = np.random.default_rng(1).normal(size=(64, 16))
    first = expit(x @ model[0].weight.data.T + model[0].bias.data)
    np.testing.assert_allclose(layers[0].values, first.ravel())
    assert layers[0].saturated == np.mean((first < 0.015) | (first > 0.985)) > 0
    (mean,) = [line for line in layers.plot().axes[1].lines if line.get_label() == "mean"]
    np.testing.assert_allclose(10 ** mean.get_ydata(), [layer.size for layer in layers])
    assert layers.save(tmp_path / "layers.png").read_bytes().startswith(b"\x89PNG")
    assert len(repr(layers).splitlines()) == 21


def test_a_unit_is_dead_if_no_sample_makes_it_fire():
    z = Tensor([[1.0, -1.0, -1.0, 2.0], [-1.0, 1.0, -2.0, 3.0]])
    (layer,) = ag.plot_layers((3 * ag.relu(z)).sum())
    assert (layer.dead, layer.saturated, layer.size) == (0.25, None, 3)

    net = nn.scalar.MLP(1, [4, 1])
    for neuron, (w, b) in zip(
        net.layers[0].neurons, [(1, 0), (-1, 0), (1, -9), (0, 1)], strict=True
    ):
        neuron.w[0].data, neuron.b.data = w, b
    (layer,) = ag.plot_layers(net([Value(1.0)]) + net([Value(-1.0)]))
    assert layer.dead == 0.25


def test_layers_are_found_without_modules():
    assert [layer.values.size for layer in ag.plot_layers(micrograd_net(2)[0])] == [8, 8, 2]
    layers = ag.plot_layers(composed.sigmoid(ag.tanh(Tensor([9.0, np.nan]))).sum())
    assert [layer.name for layer in layers] == ["tanh", "sigmoid"]
    assert layers._repr_png_()
    with pytest.raises(ValueError, match="no layer"):
        ag.plot_layers(Value(1.0) * 2)


def test_a_history_plot_shows_no_list_in_a_notebook(tmp_path):
    from IPython.core.formatters import DisplayFormatter
    from matplotlib import pyplot

    panels = nn.History([0.5, 0.25]).plot()
    assert DisplayFormatter().format(panels) == ({}, {})
    panels.savefig(tmp_path / "history.png")
    pyplot.close(panels[0].figure)
    assert (tmp_path / "history.png").read_bytes().startswith(b"\x89PNG")
