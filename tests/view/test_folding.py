"""Large graphs: what is rolled and folded, and that nothing is lost on the way."""

import random
import re
from itertools import pairwise

import numpy as np
import pytest
from picture_text import card, cards, parts, words
from whole_models import deep_net, micrograd_net, roots_that_fail, transformer

import autograd as ag
import nn
from autograd import Tensor, Value, composed
from autograd.view.colours import TROUBLE
from autograd.view.folding import Choice
from autograd.view.graph import graphs_of


def plain_net(sizes, points):
    """A net written with operators alone, as in a micrograd script."""
    rng = random.Random(0)
    W = [
        [[Value(rng.uniform(-1, 1)) for _ in range(n)] for _ in range(m)]
        for n, m in pairwise(sizes)
    ]
    b = [[Value(0.1) for _ in range(m)] for m in sizes[1:]]
    losses = []
    for _ in range(points):
        x = [Value(rng.gauss(0, 1)) for _ in range(sizes[0])]
        for rows, biases in zip(W, b, strict=True):
            x = [
                sum((w * xi for w, xi in zip(row, x, strict=True)), bias).tanh()
                for row, bias in zip(rows, biases, strict=True)
            ]
        losses.append((x[0] - 1) ** 2)
    return sum(losses), W, b


def test_a_net_of_plain_operators_rolls_into_its_layers():
    loss, W, b = plain_net([2, 16, 16, 1], 20)
    loss.backward()
    picture = ag.draw(loss)
    shown = cards(picture)
    assert len(shown) == 19
    for start in ("mul × 5,120", "sum of 17 terms × 320", "b[1][*] × 16", "loss = sum of 20 terms"):
        assert card(picture, start)
    gradients = [w.grad for row in W[1] for w in row]
    span = f"grad {min(gradients):.3g} {max(gradients):.3g}".replace("-", "−")
    assert card(picture, "W[1][*][*] × 256").endswith(span)
    assert "repeats rolled" in words(picture)
    assert len(b) == 3


def test_a_scalar_module_keeps_its_groups():
    model = nn.scalar.MLP(2, [16, 16, 1])
    picture = ag.draw(sum(model([0.01 * i, 1.0]) for i in range(100)))
    assert parts(picture, "cluster") == [["MLP × 100"], *[["Layer × 100"]] * 3]
    assert card(picture, "layers.1.neurons.*.w.* × 256")


def test_a_function_that_is_called_again_and_again_is_drawn_once():
    x = Tensor([0.5, 1.0])
    for _ in range(30):
        x = composed.sigmoid(x)
    picture = ag.draw(x)
    assert parts(picture, "cluster") == [["sigmoid × 30"]]
    assert len(cards(picture)) < 10


def test_a_deep_sequential_is_not_one_box():
    model = nn.Sequential(*[m for _ in range(80) for m in (nn.Linear(3, 3), nn.Tanh())])
    picture = ag.draw(model(np.ones(3)).sum())
    assert ["Linear × 80"] in parts(picture, "cluster")
    assert card(picture, "*.weight")
    assert "Tanh × 80" in card(picture, "tanh")


def size_of(picture):
    """Its width and height in points, and how far it was scaled down to that."""
    found = re.search(r'width="(\d+)pt" height="(\d+)pt".*?scale\(([\d.]+)', picture.svg, re.S)
    return map(float, found.groups())


@pytest.mark.parametrize(
    "build",
    [
        lambda: transformer(1),
        lambda: transformer(2),
        lambda: transformer(24),
        deep_net,
        lambda: micrograd_net(1),
    ],
)
def test_a_model_is_one_page(build):
    loss, _ = build()
    loss.backward()
    width, height, scale = size_of(ag.draw(loss))
    assert width <= 1401
    assert height <= 1601
    assert scale > 0.8


def test_a_transformer_shows_one_block_with_its_own_names():
    loss, _ = transformer(3)
    loss.backward()
    picture = ag.draw(loss)
    assert ["Block × 3"] in parts(picture, "cluster")
    assert card(picture, "att = softmax(scores)")
    assert card(picture, "q =") != card(picture, "k =")
    assert "−∞" in card(picture, "scores")
    assert picture.source.count(TROUBLE) == 1  # in the legend: a mask is no fault


def test_a_nan_in_a_loop_is_marked_on_the_op_that_makes_it():
    (marked,) = [text for text in cards(ag.draw(roots_that_fail())) if "begins" in text]
    assert marked.startswith("sqrt × 99 NaN begins here, round 45")


def test_a_chain_of_a_million_ops_is_a_loop():
    y = Value(0.5)
    for _ in range(500_000):
        y = (y * 1.1).sin()
    picture = ag.draw(y)
    assert [text.split(" value")[0] for text in cards(picture)] == [
        "input",
        "mul × 500,000 … · 1.1",
        "sin × 499,999",
        "y = sin",
    ]
    assert "1,000,001 nodes, 999,997 hidden" in words(picture)


def test_a_marked_node_is_never_hidden():
    model = nn.scalar.MLP(2, [8, 1])
    outputs = [model([0.1 * i, 1.0]) for i in range(50)]
    inner = outputs[7].inputs[-1]
    inner.label = "this"
    for options in ({}, {"depth": 0}):
        (text,) = [t for t in cards(ag.draw(sum(outputs), mark=inner, **options)) if "look" in t]
        assert text.startswith("▼ look here this")


def test_one_nan_among_thousands_shows():
    xs = [Value(-1.0 if i == 777 else 1.0 + i) for i in range(2000)]
    assert "1 × NaN" in card(ag.draw(sum(x.log() for x in xs)), "log × 2,000")


def test_too_many_nodes_to_lay_out_are_refused():
    loss = sum(Value(1.0) for _ in range(2000))
    with pytest.raises(ValueError, match=r"too many to lay out.*budget="):
        ag.draw(loss, budget=10**6)


def test_a_tangle_within_the_node_budget_is_folded_too():
    rng = random.Random(0)
    nodes = [Value(1.0) for _ in range(5)]
    for _ in range(143):
        nodes.append(ag.weighted_sum([nodes[-1]], [rng.choice(nodes)], rng.choice(nodes)))
    assert "148 nodes" in words(ag.draw(nodes[-1]))


def random_graph(seed):
    rng = random.Random(seed)
    nodes = [Value(rng.random()) for _ in range(rng.choice([1, 5, 200]))]
    for _ in range(rng.choice([20, 300, 2000])):
        a, b = rng.choice(nodes[-rng.choice([2, 50]) :]), rng.choice(nodes)
        new = rng.choice(
            [
                lambda a, b: a + b,
                lambda a, b: (a * b).tanh(),
                lambda a, b: composed.sigmoid(a) - b,
                lambda a, b: composed.softmax([a, b])[0],
                lambda a, b: ag.group("open-ended", (a - 1).cos()),
                lambda a, b: (ag.stack([a, b]) * np.ones(2)).sum().sin() * b,
            ]
        )(a, b)
        nodes.append(new if isinstance(new, Value) else a.sin() + b)
    return sum(nodes[-30:])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("depth", [None, 0])
def test_every_node_and_edge_is_accounted_for(seed, depth):
    root = random_graph(seed)
    (graph,) = graphs_of([root], [])
    scene = Choice([graph], None, (), (), None).scene(graph, depth)
    assert len(scene.cards) <= 150
    assert sorted(i for c in scene.cards for i in c.members) == list(range(len(graph)))
    drawn = {edge[:2] for edge in scene.edges if edge.source != edge.target}
    real = {
        (scene.card_of[graph.find(x)], scene.card_of[i])
        for i, node in enumerate(graph.items)
        for x in getattr(node, "inputs", ())
    }
    constants = {c for c, card in enumerate(scene.cards) if not graph.tracked(card.members[0])}
    assert {(a, b) for a, b in real if a != b} <= drawn
    assert all(a in constants for a, _ in drawn - real)
    assert ag.draw(root, depth=depth, show="backward").source.count("->") == len(scene.edges)
