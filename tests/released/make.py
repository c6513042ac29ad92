"""Writes the files beside it. Run it in a checkout of the release whose formats they are to hold.

Each pickle holds a model, its optimiser and a batch after three steps. `next.safetensors` has the
weights that the release itself reached with one more step.
"""

import pickle
from pathlib import Path

import numpy as np

import autograd as ag
import nn

HERE = Path(__file__).parent


def tensor_model():
    return nn.Sequential(
        nn.Embedding(5, 2),
        nn.Flatten(),
        nn.Linear(4, 3),
        nn.BatchNorm1d(3),
        nn.Tanh(),
        nn.LayerNorm(3),
        nn.Linear(3, 2),
    )


def step(model, optimizer, loss, x, y):
    optimizer.zero_grad()
    loss(model(x), y).backward()
    optimizer.step()


def jobs():
    nn.manual_seed(0)
    tokens, labels = np.array([[0, 1], [4, 2], [3, 3], [2, 0]]), np.array([0, 1, 1, 0])
    model = tensor_model()
    optimizer = nn.optim.AdamW(model.parameters(), 0.05, amsgrad=True)
    yield "adamw", (model, optimizer, nn.CrossEntropyLoss([1.0, 2.0]), tokens, labels)
    model = nn.Sequential(nn.Linear(2, 3, dtype="f4"), nn.ReLU(), nn.Linear(3, 1, dtype="f4"))
    model[0].bias.requires_grad = False
    optimizer = nn.optim.SGD(model.parameters(), 0.05, momentum=0.9, dampening=0.1)
    yield "sgd", (model, optimizer, nn.BCEWithLogitsLoss(), tokens, labels)
    model = nn.scalar.MLP(2, [3, 1])
    yield "scalar", (model, nn.optim.Adam(model.parameters(), 0.05), nn.MSELoss(), tokens, labels)


def nodes():
    value, tensor = ag.Value(2.0, label="v"), ag.Tensor(np.float32([1, 2]), label="t")
    (value * tensor).sum().backward()
    holder = nn.Module()
    holder.functions = [ag.relu, ag.abs, ag.sigmoid, ag.softmax, ag.mean, ag.weighted_sum]
    holder.functions += [ag.composed.cross_entropy, ag.clip, ag.stack, ag.grad, ag.no_grad]
    holder.stream, holder.compiled = ag.Random(0), ag.jit(ag.tanh)
    return value, tensor, value.detach(), ag.Tensor([1, 2]), value * 3, holder


if __name__ == "__main__":
    after = {}
    for name, job in jobs():
        for _ in range(3):
            step(*job)
        (HERE / f"{name}.pickle").write_bytes(pickle.dumps(job))
        if name == "adamw":
            nn.save(job[0].state_dict(), HERE / "weights.safetensors")
        step(*job)
        after |= {f"{name}.{key}": array for key, array in job[0].state_dict().items()}
    nn.save(after, HERE / "next.safetensors")
    (HERE / "nodes.pickle").write_bytes(pickle.dumps(nodes()))
