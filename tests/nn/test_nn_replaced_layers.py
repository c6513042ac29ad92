"""An optimiser that was made before the model changed is refused; a deliberate choice is not."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import autograd as ag
import nn

X = np.random.default_rng(0).normal(size=(8, 2))


class Net(nn.Module):
    def __init__(self):
        self.body = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
        self.blocks = [nn.Linear(2, 2)]
        self.head = nn.Linear(2, 2)
        self.gain = ag.Value(1.0)

    def forward(self, x):
        return self.head(self.blocks[0](self.body(x))) * self.gain


def fit(model, optimizer, jit, loss=None):
    options = {"epochs": 1, "batch_size": 4, "shuffle": False, "progress": False, "jit": jit}
    nn.fit(model, X, X, loss or nn.MSELoss(), optimizer, **options)


def own_step(model, optimizer):
    def step():
        optimizer.zero_grad()
        (model(X) ** 2).mean().backward()
        optimizer.step()

    return step


def moves(parameter, train):
    before = np.array(parameter.data)
    train()
    return (parameter.data != before).all()


ASSIGNMENTS = {
    "a layer": lambda net: setattr(net, "head", nn.Linear(2, 2)),
    "twice": lambda net: [setattr(net, "head", nn.Linear(2, 2)) for _ in range(2)],
    "after freezing": lambda net: setattr(
        net.head.requires_grad_(False) and net, "head", nn.Linear(2, 2)
    ),
    "in a Sequential": lambda net: net.body.__setitem__(0, nn.Linear(2, 2)),
    "a weight": lambda net: setattr(net.head, "weight", nn.Parameter(np.eye(2))),
    "a list": lambda net: setattr(net, "blocks", [nn.Linear(2, 2)]),
}
CHANGES = ASSIGNMENTS | {
    "in a plain list": lambda net: net.blocks.__setitem__(0, nn.Linear(2, 2)),
    "a Value": lambda net: setattr(net, "gain", ag.Value(2.0)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_fit_refuses_it(jit, change):
    net = Net()
    optimizer = nn.optim.Adam(net.parameters())
    fit(net, optimizer, False)
    CHANGES[change](net)
    before = net.state_dict()
    with pytest.raises(ValueError, match="the model has lost, and would never train '"):
        fit(net, optimizer, jit)
    assert_equal(net.state_dict(), before)
    assert moves(net.head.weight, lambda: fit(net, nn.optim.Adam(net.parameters()), jit))


@pytest.mark.parametrize("kind", [nn.optim.SGD, nn.optim.AdamW])
@pytest.mark.parametrize("change", ASSIGNMENTS)
def test_a_loop_of_ones_own_refuses_it(run, change, kind):
    net = Net()
    step = run(own_step(net, kind(net.parameters())))
    step()
    ASSIGNMENTS[change](net)
    before = [np.array(p.data) for p in net.parameters()]
    with pytest.raises(ValueError, match="the model has lost"):
        step()
    assert_equal([p.data for p in net.parameters()], before)


def test_fine_tuning_beside_another_modules_parameters(jit):
    net, other, shift = Net(), nn.Linear(2, 2), ag.Value(0.0)
    optimizer = nn.optim.SGD([*net.head.parameters(), *other.parameters(), shift])

    def loss(z, y):  # only the second batch uses `shift`
        return ((other(z) - y) ** 2).mean() + (shift if y[0, 0] == X[4, 0] else 0)

    assert moves(shift, lambda: fit(net, optimizer, jit, loss))
    assert not moves(net.body[0].weight, lambda: fit(net, optimizer, jit, loss))
    assert moves(other.weight, lambda: fit(net, nn.optim.SGD(other.parameters()), jit, loss))


def test_one_optimiser_for_two_models(jit):
    first, second = Net(), Net()
    optimizer = nn.optim.SGD(first.parameters() + second.parameters())
    assert moves(first.head.weight, lambda: fit(first, optimizer, jit))


def test_a_leaf_that_forward_makes_and_keeps():
    class Recurrent(nn.Linear):
        def forward(self, x):
            self.state = ag.Tensor(np.zeros(2))
            return super().forward(x + self.state)

    net = Recurrent(2, 2)
    net(X)
    optimizer = nn.optim.SGD(net.parameters())
    assert moves(net.weight, lambda: fit(net, optimizer, False))


def wrap(net, spare):
    net.head = nn.Sequential(net.head, nn.Tanh())


def tie(net, spare):
    net.head.weight = net.body[0].weight


def switch_heads(net, spare):
    net.head = spare


def put_back(net, spare):
    head, net.head = net.head, nn.Linear(2, 2)
    net.head = head.requires_grad_(False)


def change_a_model_that_shares_layers(net, spare):
    net.body[:][0] = nn.Linear(2, 2)


def put_in_a_frozen_layer(net, spare):
    net.head = nn.Linear(2, 2).requires_grad_(False)


@pytest.mark.parametrize(
    "change",
    [wrap, tie, switch_heads, put_back, change_a_model_that_shares_layers, put_in_a_frozen_layer],
)
def test_a_change_that_leaves_nothing_untrained_is_allowed(run, jit, change):
    net, spare = Net(), nn.Linear(2, 2)
    optimizer = nn.optim.SGD(net.parameters() + spare.parameters())
    change(net, spare)
    assert moves(net.body[0].weight, run(own_step(net, optimizer)))
    assert moves(net.body[0].weight, lambda: fit(net, optimizer, jit))


def test_an_optimiser_made_afterwards_may_hold_the_old_layer(run):
    net = Net()
    old, net.head = net.head, nn.Linear(2, 2)
    optimizer = nn.optim.SGD(net.body.parameters() + old.parameters())
    assert moves(net.body[0].weight, run(own_step(net, optimizer)))
