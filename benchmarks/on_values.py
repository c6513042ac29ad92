"""The cases that read the same on micrograd's `Value` and on ours."""

import workloads
from measure import Case, peak_bytes


def operators(Value, name, *size):
    if name == "expression":
        return Case(lambda: workloads.expression(Value))
    loss, start, rows = workloads.scalar_program(name, *size)
    weights, rows = [Value(w) for w in start.tolist()], rows.tolist()

    def run():
        for w in weights:
            w.grad = 0.0
        total = loss(weights, rows, Value.relu)
        total.backward()
        return total

    return Case(run, lambda total: [total.data, weights[0].grad])


def mlp(MLP, sizes, batch):
    model = MLP(sizes[0], sizes[1:])
    start, rows = (x.tolist() for x in workloads.net_data(sizes, batch))
    for parameter, w in zip(model.parameters(), start, strict=True):
        parameter.data = w

    def run():
        model.zero_grad()
        total = sum((model(x) - target) ** 2 for *x, target in rows)
        total.backward()
        return total

    return Case(run, lambda total: [total.data, model.parameters()[0].grad])


def node_bytes(Value):
    def chain(n=2000):
        x = y = Value(1.0001)
        for _ in range(n // 2):
            y = y * x + x
        y.backward()

    return peak_bytes(chain) / 2000
