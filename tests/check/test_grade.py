"""`grade` on a backward pass that is derived step by step."""

import numpy as np
import pytest

import autograd as ag
from autograd import Tensor, Value


def worked(slip=None, dtype=np.float64, n=8):
    """Embedding, linear, batch norm, tanh and softmax loss: the loss, the nodes, our gradients."""
    rng = np.random.default_rng(0)
    ids, y = rng.integers(5, size=n), rng.integers(n, size=n)
    table, w, b = (Tensor(rng.normal(size=shape), dtype=dtype) for shape in [(5, 3), (3, n), (n,)])
    x = table[ids]
    h = x @ w + b
    mu = h.mean(0)
    var = h.var(0, ddof=1)
    xhat = (h - mu) / ag.sqrt(var + 1e-5)
    z = ag.tanh(xhat)
    loss = ag.cross_entropy(z, y)
    nodes = {"z": z, "xhat": xhat, "h": h, "x": x, "b": b, "w": w, "table": table}
    for name, node in {**nodes, "mu": mu, "var": var}.items():
        node.label = name

    dz = (ag.softmax(z.data) - np.eye(n, dtype=dtype)[y]) / (1 if slip == "no 1/N" else n)
    dxhat = (1 - z.data**2) * (1 if slip == "no chain rule" else dz)
    count = {"N for N - 1": n, "no var": np.inf}.get(slip, n - 1)
    dh = dxhat - dxhat.mean(0) - xhat.data * (dxhat * xhat.data).sum(0) / count
    dh /= np.sqrt(var.data + 1e-5)
    dx = dh @ w.data.T * (-1 if slip == "sign" else 1)
    dw = dh.T @ x.data if slip == "transposed" else x.data.T @ dh
    db = dh if slip == "no sum" else dh.sum(1 if slip == "axis" else 0)
    dtable = np.zeros((5, 3), dtype)
    if slip == "=":
        dtable[ids] = dx
    else:
        np.add.at(dtable, ids, dx)
    return loss, nodes, dict(zip(nodes.values(), (dz, dxhat, dh, dx, db, dw, dtable), strict=True))


@pytest.mark.parametrize("n", [8, 512])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_is_not_an_error(dtype, n):
    loss, nodes, mine = worked(None, dtype, n)
    report = ag.grade(loss, mine)
    assert report.ok and report.node is None and set(report.marks.values()) == {"right"}, report
    assert all(node.grad is None for node in nodes.values())


@pytest.mark.parametrize("dtype, n", [(np.float64, 8), (np.float32, 8), (np.float32, 64)])
@pytest.mark.parametrize(
    "slip, name, fault, heirs, words",
    [
        ("no 1/N", "z", "factor", "xhat h x w table", "a missing 1/N"),
        ("no chain rule", "xhat", "upstream", "h x w table", ""),
        ("no var", "h", "path", "x w table", "the path through `var` is missing"),
        ("N for N - 1", "h", "count", "x w table", "by N in place of N − 1"),
        ("sign", "x", "sign", "table", ""),
        ("transposed", "w", "transposed", "", ""),
        ("no sum", "b", "shape", "", "a sum is missing"),
        ("axis", "b", "axis", "", "summed over axis 1"),
        ("=", "table", "overwritten", "", ""),
    ],
)
def test_the_first_slip_is_told_from_its_heirs(slip, name, fault, heirs, words, dtype, n):
    loss, nodes, mine = worked(slip, dtype, n)
    report = ag.grade(loss, mine)
    assert not report.ok and report.node is nodes[name] and report.fault == fault, report
    assert list(report.faults.values()) == [fault] and words in report.verdict, report
    found = {node.label for node, mark in report.marks.items() if mark == "inherited"}
    assert found - {"b"} == set(heirs.split())  # b's gradient is rounding alone, whatever is wrong


def test_a_second_slip_is_not_excused_by_the_first():
    loss, nodes, mine = worked("no 1/N")
    mine[nodes["w"]] *= -1
    faults = ag.grade(loss, mine).faults
    assert [(node.label, kind) for node, kind in faults.items()] == [("z", "factor"), ("w", "sign")]


def test_scalars_worked_out_on_paper():
    w = Value(0.5)
    z = w * 2 + w * w
    s = ag.sigmoid(z)
    loss = (1 - s) ** 2 / 2
    assert ag.grade(loss, {s: -0.223, z: -0.0386, w: -0.116, loss: 1})
    assert ag.grade(loss, {s: -0.2, z: -0.0386}).node is s
    assert ag.grade(loss, {s: -0.223, z: -0.0396}).node is z
    report = ag.grade(loss, {z: -0.0386, w: -0.0772})
    assert report.node is w and report.fault is not None


def test_the_rule_is_given_on_request_alone():
    loss, nodes, mine = worked("transposed")
    report = ag.grade(loss, mine)
    rule = report.rule().text
    assert "∂" not in str(report) and "/∂w" in rule and "/∂table" not in rule
    assert "/∂table" in report.rule(nodes["table"]).text


def test_the_picture_colours_the_marks_and_shows_no_gradient():
    loss, nodes, mine = worked("no var")
    loss.backward()
    nodes["h"].label = "<b>h</b>"
    report = ag.grade(loss, mine)
    svg = report.draw().svg
    assert (svg.count("✗ wrong"), svg.count("by inheritance"), svg.count("✓ right")) == (1, 3, 3)
    assert "grad" not in svg and "<b>h" not in svg and "<b>h" not in report._repr_html_()


def test_bad_input():
    loss, nodes, mine = worked()
    with pytest.raises(ValueError, match="same forward pass"):
        ag.grade(worked()[0], mine)
    with pytest.raises(ValueError, match="one tracked number"):
        ag.grade(nodes["z"], mine)
    with pytest.raises(TypeError, match="a dict from nodes"):
        ag.grade(loss, {})
    with pytest.raises(TypeError, match="gradient 0"):
        ag.grade(loss, {nodes["z"]: None})
