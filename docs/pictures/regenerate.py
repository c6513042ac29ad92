"""Redraws the pictures in this folder: python docs/pictures/regenerate.py

The explorer's screenshot needs playwright, and chromium on PATH.
"""

import shutil
from pathlib import Path

import numpy as np

import autograd as ag
import nn
from autograd import Tensor, Value, composed, fused


def neuron():
    x, w, b = Value(2.0), Value(-0.5), Value(1.5)
    wx = w * x
    z = wx + b
    y = ag.sigmoid(z)
    error = y - 1
    loss = error**2
    loss.backward()
    return ag.draw(loss)


def backward():
    x, y = Value(3.0), Value(-2.0)
    f = x * x + x * y
    return ag.draw(f, show="backward")


def fused_vs_composed():
    losses = []
    for module in (fused, composed):
        logits = [Value(z, label=f"z{i}") for i, z in enumerate([2.0, 1.0, -1.0])]
        losses.append(module.cross_entropy(logits, 0))
        losses[-1].label = "loss"
        losses[-1].backward()
    return ag.draw(*losses, titles=("fused", "composed"))


def tensor_mlp():
    rng = np.random.default_rng(0)
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    for parameter in model.parameters():
        parameter.data = rng.normal(0, 0.15, parameter.shape)
    images, labels = rng.random((32, 64)), rng.integers(0, 10, 32)
    logits = model(images)
    loss = ag.cross_entropy(logits, labels)
    loss.backward()
    return ag.draw(loss)


def scalar_net():
    rng = np.random.default_rng(0)
    model = nn.scalar.MLP(2, [16, 16, 1])
    for parameter in model.parameters():
        parameter.data = rng.uniform(-0.5, 0.5)
    points = rng.normal(size=(100, 2)).tolist()
    losses = [(1 - np.sign(a * b) * model([a, b])).relu() for a, b in points]
    loss = sum(losses) / len(losses)
    loss.backward()
    return ag.draw(loss)


def pendulum():
    start, gravity = Value(1.0), Value(9.8)
    angle, speed = start, 0.0
    for _ in range(500):
        speed = speed - gravity * angle.sin() * 0.01
        angle = angle + speed * 0.01
    angle.backward()
    return ag.draw(angle)


def nan():
    p, t = Tensor([0.7, 0.3, 0.0]), Tensor([1.0, 0.0, 0.0], requires_grad=False)
    log_p = ag.log(p)
    terms = t * log_p
    loss = -terms.sum()
    loss.backward()
    return ag.draw(loss)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(16, 16) for _ in range(3))

    def forward(self, x):
        q, k, v = self.query(x), self.key(x), self.value(x)
        scores = q @ k.T / 4
        att = ag.softmax(scores)
        return x + att @ v


def blocks():
    rng = np.random.default_rng(0)
    model = nn.Sequential(*[Block() for _ in range(12)])
    for parameter in model.parameters():
        parameter.data = rng.uniform(-0.25, 0.25, parameter.shape)
    with ag.keep_names():
        loss = model(rng.normal(size=(8, 16))).var()
    loss.backward()
    return ag.draw(loss)


def layers(path):
    rng = np.random.default_rng(0)
    pairs = [module for _ in range(20) for module in (nn.Linear(16, 16), nn.Sigmoid())]
    model = nn.Sequential(*pairs, nn.Linear(16, 1))
    for parameter in model.parameters():
        parameter.data = rng.normal(0, 0.6, parameter.shape)
    ag.plot_layers((model(rng.normal(size=(64, 16))) ** 2).mean()).save(path)


def explorer(path):
    from playwright.sync_api import sync_playwright

    x, w = Value(3.0), Value(-0.5)
    z = w * x
    y = ag.sigmoid(z)
    penalty = w**2
    loss = y + penalty
    html = ag.explore(loss).html
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        flags += ["--disable-gpu", "--disable-quic", "--no-first-run"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 860, "height": 480})
        page.set_content(html)
        page.keyboard.press("End")
        page.keyboard.press("ArrowLeft")
        page.screenshot(path=path)


PICTURES = [neuron, backward, fused_vs_composed, tensor_mlp, blocks, scalar_net, pendulum, nan]

if __name__ == "__main__":
    folder = Path(__file__).parent
    for picture in PICTURES:
        picture().save(folder / f"{picture.__name__.replace('_', '-')}.svg")
    layers(folder / "layers.png")
    explorer(folder / "explorer.png")
