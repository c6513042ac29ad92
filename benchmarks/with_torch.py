from types import SimpleNamespace

import models
import numpy as np
import torch
import workloads
from measure import Case
from torch import nn
from torch.nn import functional


def _model(sizes, batch, activation, dtype):
    layers, x, y = workloads.classifier_data(sizes, batch, dtype)
    modules = []
    for weight, bias in layers:
        linear = nn.Linear(*weight.shape[::-1])
        linear.weight.data, linear.bias.data = torch.tensor(weight), torch.tensor(bias)
        modules += [linear, getattr(nn, activation)()]
    model = nn.Sequential(*modules[:-1])
    optimizer = torch.optim.SGD(model.parameters(), workloads.RATE)
    return _step(model, optimizer), torch.tensor(x), torch.tensor(y)


def _step(model, optimizer):
    def step(x, y):
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def step(*model):
    run, x, y = _model(*model)
    return Case(lambda: run(x, y), lambda loss: [loss.item(), run(x, y).item()])


def model_step(*description, build=models.build):
    functions = SimpleNamespace(
        constant=torch.tensor,
        layer=lambda kind, *sizes, **options: kind(*sizes, **options),
        softmax=torch.softmax,
        sigmoid=torch.sigmoid,
        tanh=torch.tanh,
    )
    model, x, y = build(nn, functions, *description)
    run = _step(model, torch.optim.Adam(model.parameters()))
    return Case(lambda: run(x, y), lambda loss: [loss.item(), run(x, y).item()])


def model_conv(*description):
    return model_step(*description, build=models.convolutional)


def activation(name, shape, dtype):
    z, g = map(torch.tensor, workloads.activation_data(shape, dtype))
    z.requires_grad = True
    function, axis = getattr(functional, name), [-1] * name.endswith("max")
    return Case(
        lambda: torch.autograd.grad(function(z, *axis), z, g)[0], lambda g: [abs(g[0]).sum()]
    )


def epoch(sizes, rows, batch):
    """A loop over shuffled slices of tensors, which is quicker than a DataLoader."""
    run, x, y = _model(sizes, rows, "ReLU", "float32")

    def once():
        return sum(run(x[chosen], y[chosen]).item() for chosen in torch.randperm(rows).split(batch))

    return Case(once, lambda _: [])


def loss(kind, shape, dtype):
    z, y = map(torch.tensor, workloads.loss_data(kind, shape, dtype))
    z.requires_grad = True
    binary = functional.binary_cross_entropy_with_logits
    function = binary if kind == "binary" else functional.cross_entropy

    def run():
        value = function(z, y)
        return value, torch.autograd.grad(value, z)[0]

    return Case(run, lambda result: [result[0].item(), result[1][0].abs().sum()])


def gradient(size):
    start = np.linspace(-1, 1, size)

    def run():
        x = torch.from_numpy(start).requires_grad_()
        return torch.autograd.grad(workloads.rosenbrock(x), x)[0].numpy()

    return Case(run)


def jacobian():
    p, y = torch.tensor(workloads.RATES_OF_CHANGE), torch.tensor(workloads.POPULATIONS)
    rows = torch.func.jacrev(lambda p: workloads.predators_and_prey(p, torch.stack, y))
    return Case(lambda: rows(p), lambda j: j[-1])
