"""What a picture of a small graph says, and the files that it saves."""

import base64
import gc
import re
import runpy
import subprocess
import sys
import weakref
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from picture_text import AWKWARD, arrows, card, cards, parts, words

import autograd as ag
import nn
from autograd import Tensor, Value, composed, fused
from autograd.view import colours, layout

PICTURES = Path(__file__).parents[2] / "docs" / "pictures"


def test_each_node_has_its_name_op_value_and_gradient():
    x, w = Value(3.0), Value(-2.0, label="weight")
    y = (x * w + 1) ** 2
    y.backward()
    assert cards(ag.draw(y)) == [
        "x input value 3 grad 20",
        "weight input value −2 grad −30",
        "v1 = x · weight value −6 grad −10",
        "v2 = v1 + 1 value −5 grad −10",
        "y = v2² value 25 grad 1",
    ]


def test_a_square_has_both_edges():
    x = Value(3.0)
    assert arrows(ag.draw(x * x)) == [("n0", "n1"), ("n0", "n1")]


def test_before_backward_there_are_no_gradients_even_if_leaves_hold_old_ones():
    x = Value(3.0)
    (x * 5).backward()
    picture = ag.draw(x * x)
    assert cards(picture) == ["x input value 3", "out = x · x value 9"]
    assert "call backward()" in words(picture)


def test_the_backward_view_writes_each_contribution_on_its_edge():
    x, y = Value(3.0), Value(-2.0)
    picture = ag.draw(x * x + x * y, show="backward")
    assert sorted(text for (text,) in parts(picture, "edge")) == ["1", "1", "3", "3", "3", "−2"]
    assert card(picture, "x").endswith("grad 4")
    assert picture.source.count("dir=back") == 6


def test_an_edge_whose_entries_are_alike_has_one_number():
    picture = ag.draw(Tensor([1.0, 2.0]).sum(), show="backward")
    assert [text for (text,) in parts(picture, "edge")] == ["1"]


def test_the_forward_view_has_values_alone():
    y = Value(3.0).exp()
    y.backward()
    assert "grad" not in words(ag.draw(y, show="forward"))


@pytest.mark.parametrize("see", [ag.draw, ag.explore, ag.explain])
def test_seeing_changes_nothing_and_keeps_nothing(see):
    def look():
        x, t = Value(2.0), Tensor([1.0, 2.0])
        hidden = t * x
        y = composed.softmax(hidden)[0]
        shown = see(y, show="backward") if see is ag.draw else see(y)
        assert (x.grad, t.grad, hidden.grad, y.grad, x.label) == (0.0, None, None, None, None)
        return shown, weakref.ref(hidden._data)

    look()
    assert gc.isenabled()
    gc.disable()
    try:
        shown, array = look()
        assert array() is None, shown
    finally:
        gc.enable()


def test_values_are_those_of_the_forward_pass_after_a_step():
    w = Value(2.0)
    y = w * 3
    y.backward()
    w.data -= 1
    assert card(ag.draw(y), "w") == "w input value 2 grad 3"


def test_tensors_show_their_entries_or_a_summary():
    small = Tensor([[1.0, 2.0], [3.0, 4.0]], dtype=np.float32)
    large = Tensor(np.r_[np.arange(-1.0, 97), np.nan, np.inf])
    y = (small * small).sum() + large.sum() + Tensor(np.zeros((0, 3)), label="none").sum()
    y.backward()
    picture = ag.draw(y)
    assert card(picture, "small") == "small input · (2, 2) · float32 value 1 2 3 4 grad 2 4 6 8"
    assert card(picture, "large") == (
        "large input · (100,) NaN begins here at [98] value −1 96 1 × NaN, 1 × ∞ grad 1"
    )
    assert card(picture, "none") == "none input · (0, 3) value empty grad empty"


def test_kinds_of_node_differ_in_word_and_in_outline():
    layer, x, shift = nn.Linear(2, 2), Tensor([1.0, 2.0]), np.array([5.0, 6.0])
    picture = ag.draw(ag.sigmoid(layer(x) + shift))
    assert card(picture, "x").startswith("x input")
    assert card(picture, "weight").startswith("weight parameter")
    assert card(picture, "shift").startswith("shift constant")
    assert "fused" in cards(picture)[-1]
    looks = re.findall(r"</table>> (.*)\]", picture.source)
    assert len({re.sub(r"id=\w+", "", look).strip() for look in looks}) == 5  # with plain ops


def test_names_come_from_lists_dicts_and_models():
    class Unit:  # as micrograd's are
        def __init__(self):
            self.w = [Value(1.0), Value(2.0)]

        def parameters(self):
            return self.w

    unit, xs, extra = Unit(), [[Value(3.0)], [Value(4.0)]], {"b": Value(5.0)}
    for p in unit.parameters():
        p.grad = 0.0
    picture = ag.draw(unit.w[0] * xs[0][0] + unit.w[1] * xs[1][0] + extra["b"])
    assert card(picture, "unit.w[1]") == "unit.w[1] parameter value 2"
    assert card(picture, "xs[1][0]") == "xs[1][0] input value 4"
    assert card(picture, "extra['b']") == "extra['b'] input value 5"


def test_names_reach_through_a_helper():
    def draw_dot(*roots):
        return ag.draw(*roots)

    x = Value(1.0)
    assert cards(draw_dot(x.exp())) == ["x input value 1", "out = exp(x) value 2.718"]


def test_parameters_take_their_module_paths():
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))
    named = {text.split()[0] for text in cards(ag.draw(model([1.0, 2.0]))) if "parameter" in text}
    assert named == set(model.state_dict())
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    both = ag.draw(second(first([1.0, 2.0])))
    assert card(both, "first.weight") != card(both, "second.weight")


def test_groups_fold_and_open():
    z = Tensor([1.0, 2.0, 3.0])
    loss = composed.cross_entropy(z, 1)
    loss.backward()
    assert parts(ag.draw(loss), "cluster") == [["cross_entropy"], ["log_softmax"]]
    assert parts(ag.draw(loss, depth=1), "cluster") == [["cross_entropy"]]
    assert ag.draw(loss, fold="log_softmax").source == ag.draw(loss, depth=1).source
    assert ag.draw(loss, depth=0, unfold=composed.log_softmax).source == ag.draw(loss).source
    folded = ag.draw(loss, depth=0)
    assert len(cards(folded)) == 2
    assert card(folded, "loss").endswith(f"value {loss.item():.4g} grad 1")
    assert "cross_entropy folded" in words(folded)


def test_a_folded_module_leaves_its_data_in_view():
    layer, batch = nn.Linear(2, 1), np.array([[1.0, 2.0], [3.0, 4.0]])
    data, folded = cards(ag.draw(layer(batch), depth=0))
    assert data == "batch constant · (2, 2) value 1 2 3 4"
    assert folded.startswith("out = Linear 3 nodes")


def test_a_group_does_not_swallow_a_node_that_is_used_outside_it():
    x = Value(1.0)
    shared = x.exp()
    inside = ag.group("block", (x * shared).sin(), x)
    assert card(ag.draw(inside + shared, depth=0), "shared").startswith("shared = exp(x)")


def test_wrt_keeps_the_paths_to_one_input():
    a, b = Value(1.0), Value(2.0)
    side = b.exp()
    y = a * side + b
    picture = ag.draw(y, wrt=a)
    assert cards(picture) == [
        "a input value 1",
        "v1 = a · side value 7.389",
        "y = v1 + b value 9.389",
    ]


def test_two_graphs_stand_side_by_side():
    z = [Value(1.0), Value(2.0), Value(3.0)]
    losses = fused.cross_entropy(z, 0), composed.cross_entropy(z, 0)
    picture = ag.draw(*losses, titles=("fused", "composed"), mark=losses[1])
    left, right = (
        float(re.search(rf'x="([\d.]+)"[^>]*bold[^>]*>{title}<', picture.svg)[1])
        for title in ("fused", "composed")
    )
    assert left < right
    assert sum(text.startswith("z[0] ") for text in cards(picture)) == 2
    assert words(picture).count("look here") == 1


def luminance(colour):
    channels = np.array(list(bytes.fromhex(colour[1:]))) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def test_colour_shows_sign_and_size_and_its_text_can_be_read():
    scale = colours.Scale([1e-4, 1.0])
    for sign in (1, -1):
        fills = [scale.colours(sign * size)[0] for size in (1e-4, 1e-2, 1.0)]
        assert luminance(fills[0]) > luminance(fills[1]) > luminance(fills[2])
        red, _, blue = bytes.fromhex(fills[2][1:])
        assert (red - blue) * sign > 100  # the axis that red-green colour blindness keeps
    gradients = [*scale.ticks(), np.nan]
    assert len({scale.colours(g) for g in gradients}) == len(gradients)
    for g in [*gradients, np.inf, 5e-324, 1e308]:
        dark, light = sorted(map(luminance, scale.colours(g)))
        assert (light + 0.05) / (dark + 0.05) > 4.5  # WCAG AA


def test_labels_titles_and_groups_stay_text(tmp_path):
    total = ag.stack([Value(1.0, label=label) for label in AWKWARD]).sum()
    for label in AWKWARD[:6]:
        total = ag.group(label, total.sin().cos(), total)
    picture = ag.draw(total, titles=AWKWARD[0])
    assert sorted(lines[0] for lines in parts(picture, "node") if "input" in lines) == sorted(
        AWKWARD
    )
    assert sorted(t for (t,) in parts(picture, "cluster")) == sorted([AWKWARD[0], *AWKWARD[:6]])


@pytest.mark.parametrize("label", ["", " ", "two\nlines\0", 7, "x" * 5000, "\udc80", "]"])
def test_any_label_can_be_drawn(label):
    (text, _) = cards(ag.draw(Value(1.0, label=label).exp()))
    assert text.endswith("input value 1")
    assert len(text) < 80


def test_it_saves_four_formats_and_shows_in_a_notebook(tmp_path):
    picture = ag.draw(Value(1.0, label="σ").exp())
    starts = {"svg": b"<svg", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}
    for ending, start in starts.items():
        assert picture.save(str(tmp_path / f"g.{ending}")).read_bytes().startswith(start)
    data, _ = picture._repr_mimebundle_(include=None, exclude=None)
    assert data["image/svg+xml"] == picture.svg
    assert base64.b64decode(data["image/png"]).startswith(starts["PNG"])
    with pytest.raises(ValueError, match=r"must end in \.svg"):
        picture.save(tmp_path / "g.txt")
    assert not (tmp_path / "g.txt").exists()


def test_a_wide_picture_leaves_its_size_to_the_notebook_cell():
    picture = ag.draw(Value(1.0).exp().sin().cos().tanh().exp().sin())
    svg = picture._repr_mimebundle_()[0]["image/svg+xml"]
    fitted, sized = (ElementTree.fromstring(text).attrib for text in (svg, picture.svg))
    assert "width" not in fitted
    assert float(fitted["viewBox"].split()[2]) >= float(sized["width"].removesuffix("pt"))


def test_the_same_graph_gives_the_same_dot_in_another_process():
    script = f"""if True:
        import runpy, sys
        for picture in runpy.run_path({str(PICTURES / "regenerate.py")!r})["PICTURES"]:
            sys.stdout.buffer.write(picture().source.encode())
    """
    theirs = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    pictures = runpy.run_path(str(PICTURES / "regenerate.py"))["PICTURES"]
    assert theirs.decode() == "".join(picture().source for picture in pictures)
    assert len(pictures) == len(list(PICTURES.glob("*.svg")))


def test_a_layout_that_runs_away_is_stopped(monkeypatch):
    monkeypatch.setattr(layout, "TIME_LIMIT", 0.001)
    with pytest.raises(TimeoutError, match=r"depth=0.*wrt=x"):
        _ = ag.draw(Value(1.0).exp()).svg


def test_untracked_nodes_and_lone_leaves_can_be_drawn():
    x = Value(2.0)
    with ag.no_grad():
        y = x * x
    assert "not tracked" in words(ag.draw(y))
    assert cards(ag.draw(x)) == ["x input value 2"]
    assert card(ag.draw(x * y), "y") == "y constant value 4"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"titles": ("a", "b")}, "2 titles for 1"),
        ({"show": "sideways"}, "show must be"),
        ({"direction": "up"}, "'LR'"),
        ({"depth": -1}, "depth"),
        ({"budget": 0}, "budget"),
        ({"fold": "softmax"}, "Its groups: sigmoid"),
        ({"mark": Value(1.0)}, "not in the graph"),
        ({"wrt": Value(1.0)}, "no gradient reaches"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ag.draw(composed.sigmoid(Value(1.0)), **options)


@pytest.mark.parametrize("see", [ag.draw, ag.explore, ag.explain])
def test_only_nodes_can_be_seen(see):
    with pytest.raises(TypeError, match="got float"):
        see(2.0)
    with pytest.raises(TypeError, match=r"ag\.stack"):
        see([Value(1.0), Value(2.0)])


def test_an_unnamed_result_is_out_unless_that_name_is_taken():
    x = Value(3.0)
    assert [c.split()[0] for c in cards(ag.draw(x * x + 1))] == ["x", "v1", "out"]
    out = x * x
    assert [c.split()[0] for c in cards(ag.draw(out + 1))] == ["x", "out", "v1"]


def test_wrt_takes_a_module():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
    loss = model(Tensor([1.0, 2.0])).sum()
    model[1].bias.requires_grad = False
    assert ag.draw(loss, wrt=model[1]).source == ag.draw(loss, wrt=model[1].weight).source
    assert ag.draw(loss, wrt=model).source != ag.draw(loss, wrt=model[1]).source
    with pytest.raises(ValueError, match="no tracked parameters"):
        ag.draw(loss, wrt=nn.ReLU())


@pytest.mark.parametrize("show", ["draw", "explore", "explain", "diagnose"])
def test_what_has_no_graph_is_refused_with_the_way_out(show):
    with pytest.raises(TypeError, match="Call it on an input"):
        getattr(ag, show)(nn.Linear(2, 2))
    getattr(ag, show)(ag.custom_op(lambda x: x, lambda g, out, x: g, name="jit")(Value(1.0)))
    pytest.importorskip("llvmlite")
    with pytest.raises(ValueError, match="Compute it without jit"):
        getattr(ag, show)(ag.jit(lambda x: x * x)(Value(3.0)))
