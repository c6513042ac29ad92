"""A user's mypy knows what the public operators and functions give, and catches mistakes."""

import re
from pathlib import Path

from mypy import api

# A line that ends in a comment must fail with that code. The others must pass.
PROGRAM = """
from typing import assert_type
import numpy as np
import autograd as ag
from autograd import Tensor, Value

x, t, a = Value(2.0), Tensor([[1.0, 2.0]]), np.ones(2)

assert_type(1 - x * x / 2 + x**3, Value)
assert_type((-x).exp().relu().clip(0, 1) + abs(x), Value)
assert_type(x * t, Tensor)
assert_type(x + a, Tensor)
assert_type((2 * t @ t.mT - [1.0]).sum(axis=0)[0].reshape(1, 1).T.std(ddof=1), Tensor)
assert_type(x.grad, float)
assert_type(ag.exp(x), Value)
assert_type(ag.tanh(t), Tensor)
assert_type(ag.sigmoid(0.5), float)
assert_type(ag.maximum(0, t), Tensor)
assert_type(ag.where(t > 0, t, 0), Tensor)
assert_type(ag.stack([x, x]), Tensor)
assert_type(ag.mean(t, axis=0, keepdims=True), Tensor)
assert_type(ag.cross_entropy(t, [0], label_smoothing=0.1), Tensor)
assert_type(ag.composed.softplus(x, stable=False), Value)
ag.softmax([x, x])[0].backward()
sum([x, x], Value(0)).backward()
t.data -= 0.1 * t.grad
x.data -= 0.1 * x.grad
t.data, t.grad, x.grad = [[3.0, 4.0]], None, None
with ag.no_grad():
    x -= 0.1 * x.grad
    t -= 0.1 * t.grad

(x * x).backwrd()  # attr-defined
ag.log(t).sum().backwrd()  # attr-defined
ag.sigmoid(x).shape  # attr-defined
ag.expp(x)  # attr-defined
ag.exp("text")  # call-overload
ag.exp(x, x)  # call-overload
ag.sum(t, dim=0)  # call-overload
ag.cross_entropy(t, [0], reductoin="sum")  # call-overload
ag.fused.softmax(None)  # call-overload
t.sum(dim=0)  # call-arg
x + "text"  # call-overload
t @ None  # call-overload
Value("2")  # arg-type
"""


def test_a_users_program(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(Path(__file__).parent.parent))
    options = ["--strict", "--follow-imports=silent", "--config-file=", f"--cache-dir={tmp_path}"]
    printed, _, _ = api.run([*options, "-c", PROGRAM])
    found = re.findall(r"^<string>:(\d+): error: .*\[([\w-]+)\]$", printed, re.M)
    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = [(str(n), line.partition("  # ")[2]) for n, line in lines if "  # " in line]
    assert list(dict.fromkeys(found)) == expected, printed
