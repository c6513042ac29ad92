import gc
import os
import statistics
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import models
import numpy as np
import on_values
import scalar_models
import workloads
from measure import Case, first_run_seconds, peak_bytes, seconds_per_run

import autograd as ag
import nn

operators = partial(on_values.operators, ag.Value)
mlp = partial(on_values.mlp, nn.scalar.MLP)
node_bytes = partial(on_values.node_bytes, ag.Value)


def operators_bytes(*program):
    return peak_bytes(operators(*program).run)


def operators_uncollected(*program):
    gc.disable()
    try:
        return seconds_per_run(operators(*program))
    finally:
        gc.enable()


def operators_jit(*program):
    """The very function that `operators` times, on the same `Value`s, compiled."""
    case = operators(*program)
    return case._replace(run=ag.jit(case.run))


def scalar_jit(name, *size):
    loss, start, rows = workloads.scalar_program(name, *size)
    compiled = ag.jit(ag.value_and_grad(lambda w, rows: loss(list(w), rows, ag.relu)))
    return Case(lambda: compiled(start, rows), lambda result: [result[0], result[1][0]])


def _scalar_trainer(name):
    _start_compiler()
    loss, samples, parameters = scalar_models.build(name, ag.Value, ag)
    optimizer = nn.optim.Adam(parameters, scalar_models.RATE)

    @ag.jit
    def step(*sample):
        optimizer.zero_grad()
        value = loss(*sample)
        value.backward()
        optimizer.step()
        return value

    return step, samples


scalar_steps = partial(scalar_models.steps, _scalar_trainer)
scalar_training = partial(scalar_models.training_seconds, _scalar_trainer)


def compile_gpt(positions):
    step, samples = _scalar_trainer("GPT")
    (word,) = next(sample for sample in samples if len(sample[0]) == positions + 1)
    return first_run_seconds(Case(lambda: step(word)))


def _model(sizes, batch, activation, dtype):
    layers, x, y = workloads.classifier_data(sizes, batch, dtype)
    modules = []
    for weight, bias in layers:
        linear = nn.Linear(*weight.shape[::-1], dtype=dtype)
        linear.weight.data, linear.bias.data = weight, bias
        modules += [linear, getattr(nn, activation)()]
    model = nn.Sequential(*modules[:-1])
    return model, nn.optim.SGD(model.parameters(), workloads.RATE), x, y


def _whole_model(*description, build=models.build):
    functions = SimpleNamespace(
        constant=np.asarray,
        layer=lambda kind, *sizes, **options: kind(*sizes, **options, dtype="float32"),
        softmax=ag.softmax,
        sigmoid=ag.sigmoid,
        tanh=ag.tanh,
    )
    model, x, y = build(nn, functions, *description)
    return model, nn.optim.Adam(model.parameters()), x, y


def step(*description, wrap=lambda function: function, build=_model):
    model, optimizer, x, y = build(*description)

    @wrap
    def run(x, y):
        optimizer.zero_grad()
        loss = ag.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return Case(lambda: run(x, y), lambda loss: [loss.item(), run(x, y).item()])


step_jit = partial(step, wrap=ag.jit)
model_step = partial(step, build=_whole_model)
model_step_jit = partial(model_step, wrap=ag.jit)
model_conv = partial(step, build=partial(_whole_model, build=models.convolutional))
model_conv_jit = partial(model_conv, wrap=ag.jit)


def step_bytes(*model):
    return peak_bytes(step(*model).run)


def matmuls(sizes, batch, activation, dtype):
    """Only the matrix products of a step, in NumPy, into arrays made beforehand."""
    layers, _, _ = workloads.classifier_data(sizes, batch, dtype)
    products = []
    for depth, (weight, _) in enumerate(layers):
        x, g = (np.ones((batch, n), dtype) for n in weight.shape[::-1])
        products += [(x, weight.T), (g.T, x), (g, weight)][: 3 if depth else 2]
    products = [(a, b, a @ b) for a, b in products]
    return Case(lambda: [np.matmul(*product) for product in products], lambda _: [])


def _fit(sizes, rows, batch, epochs=100):
    model, optimizer, x, y = _model(sizes, rows, "ReLU", "float32")
    options = {"epochs": epochs, "batch_size": batch, "jit": True, "progress": False}
    _start_compiler()
    return nn.fit(model, x, y, nn.CrossEntropyLoss(), optimizer, **options).seconds


def epoch(*job):
    return statistics.median(_fit(*job))


def epoch_with_compiling(*job):
    return statistics.mean(_fit(*job))


def _loss(module, kind):
    return module.binary_cross_entropy_with_logits if kind == "binary" else module.cross_entropy


def loss(kind, shape, dtype, module=ag.fused):
    z, y = workloads.loss_data(kind, shape, dtype)
    z, function = ag.Tensor(z), _loss(module, kind)

    def run():
        z.grad = None
        value = function(z, y)
        value.backward()
        return value.item(), z.grad

    return Case(run, lambda result: [result[0], abs(result[1][0]).sum()])


loss_composed = partial(loss, module=ag.composed)


def loss_bytes(*case):
    return peak_bytes(loss(*case).run)


def loss_composed_bytes(*case):
    return peak_bytes(loss_composed(*case).run)


def loss_jit(kind, shape, dtype):
    z, y = workloads.loss_data(kind, shape, dtype)
    compiled = ag.jit(ag.value_and_grad(_loss(ag.fused, kind)))
    return Case(lambda: compiled(z, y), lambda result: [result[0], abs(result[1][0]).sum()])


def activation(name, shape, dtype, module=ag.fused):
    z, g = workloads.activation_data(shape, dtype)
    z, function = ag.Tensor(z), getattr(module, name)

    def run():
        z.grad = None
        function(z).backward(g)
        return z.grad

    return Case(run, lambda g: [abs(g[0]).sum()])


activation_composed = partial(activation, module=ag.composed)


def gradient(size):
    return Case(partial(ag.grad(workloads.rosenbrock), np.linspace(-1, 1, size)))


def per_sample(*description, wrap=lambda f: ag.vmap(f, (None, 0, 0))):
    model, _, x, y = _model(*description)
    compiled = ag.jit(wrap(ag.grad(lambda model, x, y: ag.cross_entropy(model(x), y))))
    return Case(
        lambda: compiled(model, x, y),
        lambda g: [g["0.bias"].reshape(-1, len(g["0.bias"].T)).mean(0)[0]],
    )


batch_gradient = partial(per_sample, wrap=lambda f: f)


def jacobian():
    solve = partial(workloads.predators_and_prey, stack=ag.stack, y=workloads.POPULATIONS)
    return Case(partial(ag.jacobian(solve), workloads.RATES_OF_CHANGE), lambda j: j[-1])


def _textbook_loss(z, y):
    q = ag.exp(z) / ag.exp(z).sum(1, keepdims=True)
    return -ag.log(q[np.arange(len(y)), y]).mean()


def textbook(kind, shape, dtype, wrap=lambda f: f):
    z, y = workloads.loss_data(kind, shape, dtype)
    return Case(partial(ag.value_and_grad(wrap(_textbook_loss)), z, y), lambda result: result[:1])


textbook_fused = partial(textbook, wrap=ag.fuse)
textbook_derived = partial(
    textbook, wrap=lambda f: ag.derive(f, *workloads.loss_data("classes", (4, 3), "float32")).op
)


def derive(name):
    """The first call in a process of its own, which includes loading SymPy."""
    script = f"""if True:
        import time, numpy as np, autograd as ag
        x, w, y = np.random.rand(4, 3), np.random.rand(3, 2), np.array([0, 1, 1, 0])
        start = time.perf_counter()
        if {name == "layer norm"}:
            ag.derive(lambda x: (x - x.mean(1)[:, None]) / ag.sqrt(x.var(1)[:, None] + 1e-5), x)
        else:
            ag.derive(lambda w, x, y: ag.composed.cross_entropy(x @ w, y, stable=False), w, x, y)
        print(time.perf_counter() - start)
    """
    cached = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return float(subprocess.check_output([sys.executable, "-c", script], env=cached))


def _start_compiler():
    ag.jit(ag.sin)(1.0)


def compile_step(*model):
    _start_compiler()
    return first_run_seconds(step_jit(*model))


def compile_vector_steps(count):
    def simulate(x, k):
        for _ in range(count):
            x = x + 0.01 * ag.sin(x * k)
        return x.sum()

    _start_compiler()
    return first_run_seconds(Case(partial(ag.jit(ag.grad(simulate)), np.ones(3), np.ones(3))))


def compile_scalars(*program):
    _start_compiler()
    return first_run_seconds(operators_jit(*program))


def import_beyond_numpy():
    script = "import numpy; from time import time; t = time(); import autograd; print(time() - t)"
    cached = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # as an installed package is
    runs = [subprocess.check_output([sys.executable, "-c", script], env=cached) for _ in range(7)]
    return statistics.median(map(float, runs))


def compare(shape):
    z, y = workloads.loss_data("classes", shape, "float64")
    run = partial(ag.compare, ag.fused.cross_entropy, ag.composed.cross_entropy, z, y)
    return Case(run, lambda _: [])


def draw(*program):
    total = operators(*program).run()
    return Case(lambda: ag.draw(total).svg, lambda _: [])
