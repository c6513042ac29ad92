"""A convolutional net and a GPT, each written once for both libraries, and trained side by side."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from sklearn.datasets import load_digits

import autograd as ag
import nn

torch = pytest.importorskip("torch")
files = pytest.importorskip("safetensors.torch")


def trainer(lib, model, optimizer):
    def step(x, y):
        optimizer.zero_grad()
        loss = lib.CrossEntropyLoss()(model(x).reshape(-1, 10), y.reshape(-1))
        loss.backward()
        lib.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    return step


def train(step, optimizer, batches, rates, wrap=np.asarray):
    losses = []
    for batch, rate in zip(batches, rates, strict=True):
        for group in optimizer.param_groups:
            group["lr"] = rate
        losses.append(step(*map(wrap, batch)).item())
    return losses


def twin_of(ours, make, path):
    """PyTorch's model with our weights, which travel by file."""
    theirs = make(torch.nn).double()
    nn.save(ours.state_dict(), path)
    theirs.load_state_dict(files.load_file(path))
    return theirs


def convolutional(lib):
    return lib.Sequential(
        lib.Conv2d(1, 16, 3, padding=1, bias=False),
        lib.BatchNorm2d(16),
        lib.LeakyReLU(),
        lib.MaxPool2d(2),
        lib.Conv2d(16, 32, 3, padding="same"),
        lib.SiLU(),
        lib.AvgPool2d(2),
        lib.Flatten(),
        lib.Linear(128, 10),
    )


@cache
def digits():
    """Five epochs of batches, and a fifth of the images held out."""
    x, y = load_digits(return_X_y=True)
    x, rng = x.reshape(-1, 1, 8, 8) / 16, np.random.default_rng(0)
    seen, held_out = np.split(rng.permutation(len(x)), [1440])
    batches = np.concatenate([rng.permutation(seen) for _ in range(5)]).reshape(-1, 32)
    return [(x[rows], y[rows]) for rows in batches], x[held_out], y[held_out]


def test_a_convolutional_net_reads_the_digits(run, jit, tmp_path):
    batches, x, y = digits()
    rates = np.linspace(0.02, 0, len(batches)).tolist()
    ours = convolutional(nn)
    theirs = twin_of(ours, convolutional, tmp_path / "start")

    optimizer = nn.optim.Adam(ours.parameters())
    step = run(trainer(nn, ours, optimizer))
    losses = train(step, optimizer, batches, rates)
    assert not jit or (step.report().traces, step.report().plain_calls) == (1, 0)
    logits = run(ours.eval())(x).data
    assert (logits.argmax(1) == y).mean() >= 0.98

    optimizer = torch.optim.Adam(theirs.parameters())
    expected = train(trainer(torch.nn, theirs, optimizer), optimizer, batches, rates, torch.tensor)
    assert_allclose(losses, expected, rtol=1e-8)
    files.save_file(theirs.state_dict(), tmp_path / "end")
    back = convolutional(nn).eval()
    back.load_state_dict(nn.load(tmp_path / "end"))
    assert_allclose(back(x).data, logits, atol=1e-8)


WIDTH, HEADS, LENGTH = 16, 2, 8


def gpt(lib, dropout=0.0):
    def attend(q, k, v):
        if lib is nn:
            return ag.attention(q, k, v, causal=True)
        return lib.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    class Block(lib.Module):
        def __init__(self):
            super().__init__()
            self.norm = lib.LayerNorm(WIDTH)
            self.qkv, self.join = lib.Linear(WIDTH, 3 * WIDTH, False), lib.Linear(WIDTH, WIDTH)
            self.mlp = lib.Sequential(
                lib.RMSNorm(WIDTH),
                lib.Linear(WIDTH, 4 * WIDTH),
                lib.GELU("tanh"),
                lib.Linear(4 * WIDTH, WIDTH),
                lib.Dropout(dropout) if dropout else lib.Identity(),
            )

        def forward(self, x):
            qkv = self.qkv(self.norm(x)).reshape(len(x), LENGTH, 3, HEADS, -1)
            heads = attend(*[qkv[:, :, i].swapaxes(1, 2) for i in range(3)])
            x = x + self.join(heads.swapaxes(1, 2).reshape(x.shape))
            return x + self.mlp(x)

    class GPT(lib.Module):
        def __init__(self):
            super().__init__()
            self.parts = lib.ModuleDict(
                {
                    "tokens": lib.Embedding(10, WIDTH),
                    "places": lib.Embedding(LENGTH, WIDTH),
                    "blocks": lib.Sequential(Block(), Block()),
                    "norm": lib.LayerNorm(WIDTH),
                }
            )
            self.head = lib.Linear(WIDTH, 10, bias=False)
            self.parts.tokens.weight = self.head.weight

        def forward(self, tokens):
            x = self.parts.tokens(tokens) + 0.1 * self.parts["places"].weight
            return self.head(self.parts.norm(self.parts.blocks(x)))

    return GPT()


def decaying_matrices(optim, model):
    groups = [
        {"params": [p for p in model.parameters() if p.ndim >= 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.ndim < 2], "weight_decay": 0.0},
    ]
    return optim.AdamW(groups, betas=(0.9, 0.95))


def repeats(count):
    """Two digits, over and over: from the third on, a token can be told only by looking back."""
    text = np.tile(np.random.default_rng(0).integers(10, size=(count, 16, 2)), 5)
    return list(zip(text[..., :LENGTH], text[..., 1 : LENGTH + 1], strict=True))


@pytest.mark.parametrize("dropout", [0.0, 0.1])
def test_a_gpt_is_saved_half_way_and_resumed(run, jit, tmp_path, dropout):
    batches, rates = repeats(120), np.linspace(0.02, 0.002, 120).tolist()

    def start():
        optimizer = decaying_matrices(nn.optim, model := gpt(nn, dropout))
        return model, optimizer, run(trainer(nn, model, optimizer))

    model, optimizer, step = start()
    theirs = twin_of(model, lambda lib: gpt(lib, dropout), tmp_path / "start")
    losses = train(step, optimizer, batches[:60], rates[:60])
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    nn.save(state | {"random": nn.get_rng_state(), "step": 60}, tmp_path / "half")
    losses += train(step, optimizer, batches[60:], rates[60:])
    assert losses[0] > 2 and losses[-1] < 0.6  # guessing the second token costs 0.29
    assert not jit or (step.report().traces, step.report().plain_calls) == (1, 0)

    (resumed, optimizer, step), saved = start(), nn.load(tmp_path / "half")
    resumed.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    nn.set_rng_state(saved["random"])
    assert train(step, optimizer, batches[saved["step"] :], rates[saved["step"] :]) == losses[60:]
    assert_equal(resumed.state_dict(), model.state_dict())

    if not dropout:  # whose masks are not PyTorch's
        optimizer = decaying_matrices(torch.optim, theirs)
        step = trainer(torch.nn, theirs, optimizer)
        assert_allclose(losses, train(step, optimizer, batches, rates, torch.tensor), rtol=1e-8)
        for key, array in theirs.state_dict().items():
            assert_allclose(model.state_dict()[key], array, atol=1e-8, err_msg=key)
