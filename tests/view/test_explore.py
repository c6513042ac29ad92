"""The explorer, driven in headless Chromium."""

import re

import numpy as np
import pytest
from equations import (
    RANGE,
    Reader,
    inputs_of,
    random_graph,
    shapes_of,
    sides_of,
    values_of,
    weighted_sum_of,
)
from op_samples import SAMPLES
from picture_text import AWKWARD
from whole_models import micrograd_net, roots_that_fail, scalar_net, transformer

import autograd as ag
import nn
from autograd import Tensor, Value, composed, fused
from autograd.view.distribution import coarse


def neuron():
    x, w, b = Value(2.0, "x"), Value(-0.75, "w"), Value(1.25, "b")
    wx = w * x
    z = wx + b
    y = ag.sigmoid(z)
    penalty = w * w
    loss = y + penalty
    nodes = {"x": x, "w": w, "b": b, "wx": wx, "z": z, "y": y, "penalty": penalty, "loss": loss}
    for name, node in nodes.items():
        node.label = name
    return nodes


def node(page, name):
    return page.locator(".world .node").filter(has=page.locator(f".name:text-is('{name}')"))


def names(page, selector=".node"):
    return page.locator(f".world {selector} .name").all_inner_texts()


def detail(page, name):
    return page.inner_text(f".details dt:text-is('{name}') + dd")


def find(page, text):
    page.fill(".search", text)
    page.keyboard.press("Enter")


def stories(page):
    """What each step says, and which cards are coloured as faulty in it."""
    return page.evaluate(
        """() => Array.from({length: +document.querySelector(".slider").max + 1}, (_, k) => {
            const all = (css) => [...document.querySelectorAll(css)].map(e => e.textContent);
            document.querySelector(`[data-do=${k ? "next" : "first"}]`).click();
            return {
                title: all(".title")[0], phase: all(".phase")[0], sum: all(".sum")[0],
                signs: all(".sign"), notes: all(".notes span"), formulas: all(".box .formula"),
                values: all(".box .value"), faulty: all(".world .faulty .name"),
            };
        })"""
    )


def gradients_shown(page):
    """The gradient that can be seen on each card, by the card's name."""
    pairs = page.locator(".world .node").evaluate_all(
        """cards => cards.map(card => [
            card.querySelector(".name").textContent,
            [...card.querySelectorAll("[data-row=grad] .cell")]
                .filter(t => getComputedStyle(t).visibility === "visible").map(t => t.textContent),
        ])"""
    )
    return {name: float(seen[0].replace("−", "-")) for name, seen in pairs if seen}


def test_stepping_to_the_end_shows_every_gradient(show):
    nodes = neuron()
    page = show(ag.explore(nodes["loss"]))
    nodes["loss"].backward()
    assert gradients_shown(page) == {}

    phases, products, sums = [], [], []
    for _ in range(int(page.get_attribute(".slider", "max"))):
        page.keyboard.press("ArrowRight")
        phases.append(page.inner_text(".phase"))
        values = page.locator(".box .value").all_inner_texts()
        if len(values) == 3:
            products.append([float(value.replace("−", "-")) for value in values])
            chip = page.inner_text(".chip.active").replace("−", "-")
            assert float(chip) == pytest.approx(products[-1][2], rel=5e-3)
        if page.inner_text(".title").endswith("back to w"):
            sums.append((page.inner_text(".sum"), "w" in gradients_shown(page)))
    assert phases == ["forward"] * 5 + ["backward"] * 10
    assert len(products) == 9  # one for each edge
    for upstream, local, contribution in products:
        assert upstream * local == pytest.approx(contribution, rel=2e-3)
    assert sums == [
        ("so far −0.75; 2 more to come", False),
        ("so far −0.75 + (−0.75) = −1.5; 1 more to come", False),
        ("∂loss/∂w = −0.75 + (−0.75) + 0.4923 = −1.008", True),
    ]

    assert gradients_shown(page) == pytest.approx({k: v.grad for k, v in nodes.items()}, rel=1e-3)
    for name, value in nodes.items():
        page.click("[data-do=fit]")
        node(page, name).click()
        assert float(detail(page, "gradient")) == pytest.approx(value.grad, rel=1e-15)


def test_buttons_slider_and_play(show):
    page = show(ag.explore(neuron()["loss"]))
    page.clock.install()
    for action, step in [("next", 1), ("last", 15), ("next", 15), ("back", 14), ("first", 0)]:
        page.click(f"[data-do={action}]")
        assert page.inner_text(".count") == f"{step} / 15"
    page.fill(".slider", "6")
    assert gradients_shown(page) == {"loss": 1}
    page.keyboard.press("ArrowLeft")
    assert page.inner_text(".count") == "5 / 15"
    page.click("[data-do=play]")
    page.clock.run_for(60_000)
    assert (page.inner_text(".count"), page.inner_text("[data-do=play]")) == ("15 / 15", "Play")


def test_pan_zoom_and_search(show):
    page = show(ag.explore(neuron()["loss"]))
    stage, start = page.locator(".stage").bounding_box(), page.locator(".world").bounding_box()
    assert start["x"] >= stage["x"] - 1
    assert start["width"] <= stage["width"] + 1
    page.mouse.move(500, 80)
    page.mouse.down()
    page.mouse.move(560, 110)
    page.mouse.up()
    assert page.locator(".world").bounding_box()["x"] == pytest.approx(start["x"] + 60, abs=1)
    page.click("[data-do=zoomIn]")
    assert page.locator(".world").bounding_box()["width"] == pytest.approx(
        1.25 * start["width"], abs=1
    )
    page.click("[data-do=fit]")
    assert page.locator(".world").bounding_box() == start

    page.fill(".search", "PENALTY")
    page.keyboard.press("Enter")
    assert page.locator(".node.match").count() == 1
    assert page.inner_text(".details b") == "penalty"


@pytest.mark.parametrize("framed", [True, False])
def test_two_explorers_share_a_page(show, framed):
    first, second = ag.explore(neuron()["loss"]), ag.explore(Value(3.0, "a") * Value(5.0, "c"))
    page = show("".join(e._repr_html_() if framed else e.html for e in (first, second)))
    one, two = (
        page.locator("iframe").nth(i).content_frame if framed else page.locator(".glassgrad").nth(i)
        for i in range(2)
    )
    two.locator("[data-do=next]").click()
    page.keyboard.press("End")
    assert gradients_shown(two) == {"a": 5, "c": 3, "out": 1}
    assert one.locator(".count").inner_text() == "0 / 15"
    one.locator("[data-do=last]").click()
    assert len(gradients_shown(one)) == 8


def test_labels_stay_text(show):
    total = ag.stack([Value(1.0, label=label) for label in AWKWARD]).sum()
    total.label = "</title><script>fail()</script>"
    page = show(ag.explore(total))
    assert page.title().endswith(total.label)
    for label in AWKWARD:
        page.fill(".search", label)
        page.keyboard.press("Enter")
        assert page.inner_text(".details b") == label
        assert names(page, ".chosen") == [label]


def test_groups_fold_on_the_page(show):
    z = Value(0.5)
    y = composed.sigmoid(z)
    page = show(ag.explore(y))
    assert len(names(page)) > 4
    page.click(".shut")
    page.click("[data-do=last]")
    assert gradients_shown(page) == pytest.approx(
        {"z": y.data * (1 - y.data), "sigmoid": 1}, rel=1e-3
    )


def test_tensors_loops_and_rolled_nets_step_to_the_end(show):
    model, net = (
        nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3)),
        nn.scalar.MLP(2, [8, 1]),
    )
    y = Value(0.5)
    for _ in range(200):
        y = y.sin() * y + 0.1
    roots = [
        ag.cross_entropy(model(np.ones((5, 4))), [0, 1, 2, 0, 1]),
        model(np.ones(4)),
        sum(net([0.1 * i, 1.0]) for i in range(30)),
        y,
        Value(1.0),
    ]
    page = show("".join(ag.explore(root)._repr_html_() for root in roots))
    for i in range(len(roots)):
        frame = page.locator("iframe").nth(i).content_frame
        page.locator("iframe").nth(i).scroll_into_view_if_needed()
        frame.locator(".world .node").first.wait_for()
        frame.locator("[data-do=last]").click()
        assert frame.locator(".node.graded").count() > 0
        assert frame.locator(".node:not(.graded) [data-row=grad]").count() == 0


def test_the_page_names_no_address(tmp_path):
    explorer = ag.explore(neuron()["loss"])
    assert set(re.findall(r"https?://[\w.]+", explorer.html)) == {"http://www.w3.org"}  # SVG's name
    with pytest.raises(ValueError, match=r"\.html"):
        explorer.save(tmp_path / "page.png")


def equations_of(story):
    """Each equation in a step: within a box, across the boxes, in the sum and in the notes."""
    formulas, values = story["formulas"], story["values"]
    if story["signs"] == ["="]:
        yield " = ".join(filter(None, (formulas[1], formulas[0], *values)))
    else:
        yield from (f"{f} = {v}" for f, v in zip(formulas, values, strict=True) if f and v)
    if story["signs"] == ["×", "="] and not any(re.fullmatch(RANGE, v) for v in values):
        yield "({}) · ({}) = {}".format(*values)
    lines = [story["sum"].removeprefix("so far ").partition(";")[0], *story["notes"]]
    yield from (line.removesuffix(", held constant") for line in lines if " = " in line)


def count_true(page, root, inputs, exact=None):
    """Checks each equation of each step, and says how many there are."""
    forward, constant, lines = {}, [], []
    for story in stories(page):
        lines += [line for line in equations_of(story) if "is an array" not in line]
        for note in (note for note in story["notes"] if " = " in note):
            name, formula = sides_of(note.rpartition("those of ")[2])[:2]
            forward[name] = formula
            constant += [name] * note.endswith("held constant")
        if story["signs"] == ["="]:
            forward[story["formulas"][1]] = story["formulas"][0]
    reader = Reader(inputs, forward, shapes_of(root), constant, exact)
    for line in lines:
        reader.check(line)
    return len(lines)


def test_every_equation_of_random_graphs_is_true(show):
    checked = 0
    for seed in range(24):
        root, inputs = random_graph(seed)
        root.label = "out"
        checked += count_true(show(ag.explore(root, depth=9)), root, inputs)
    assert checked > 800


# `explain` is tested on every sample, and writes the same formulas. These are one of each kind.
KINDS = """conv2d avg_pool2d-kernel_size=2 fused.batch_norm fused.attention-causal bell
solve-vector add-broadcast fused.binary_cross_entropy_with_logits-all-tracked-mean"""


@pytest.mark.parametrize(
    "sample", [s for s in SAMPLES if s.id in KINDS.split()], ids=lambda s: s.id
)
def test_every_equation_of_an_op_is_true(show, sample):
    root = weighted_sum_of(sample)
    assert count_true(show(ag.explore(root, depth=9)), root, inputs_of(root), values_of(root)) > 5


def test_a_square_says_which_operand_is_meant(show):
    x = Value(3.0)
    formulas = [story["formulas"][1] for story in stories(show(ag.explore(x * x)))[-2:]]
    assert formulas == ["∂out/∂x|left = x", "∂out/∂x|right = x"]


def test_fused_and_composed_step_to_the_same_gradient(show):
    losses = [m.cross_entropy(Tensor([2.0, 1.0, -1.0], label="z"), 0) for m in (fused, composed)]
    steps = stories(show(ag.explore(*losses, titles=("fused", "composed"))))
    notes = [note for story in steps for note in story["notes"]]
    assert "q = softmax(z) = [0.7054, 0.2595, 0.03512]" in notes
    assert "max = max(z) = [2], held constant" in notes
    assert steps[-1]["title"].startswith("fused and composed reach the same gradient")
    assert steps[-1]["values"] == ["[−0.2946, 0.2595, 0.03512]"] * 2

    x = Value(3.0)
    last = stories(show(ag.explore(x * x, x * x.detach())))[-1]
    assert (last["values"], last["signs"]) == (["6", "3"], ["≠"])
    assert "differ" in last["title"]
    with pytest.raises(ValueError, match="1 titles for 2"):
        ag.explore(x, x, titles="one")


def test_a_rolled_op_opens_to_one_instance_with_its_local_derivatives(show):
    loss, net = micrograd_net(4)
    page = show(ag.explore(loss))
    page.click("[data-do=fit]")
    node(page, "mul × 64").click()
    page.fill(".instance", "2")
    page.keyboard.press("Enter")
    assert "mul × 63" in names(page)
    assert detail(page, "made by").startswith("net.w[1][0][1] · ")
    local = detail(page, "operands, with local derivatives").rpartition(" = ")[2]
    assert float(local.replace("−", "-")) == pytest.approx(net.w[1][0][1].data, rel=1e-3)


def test_any_of_thousands_of_nodes_is_found(show):
    loss, _ = scalar_net(2)
    xs = [Value(k + 0.5) for k in range(3000)]
    hidden = xs[2500].log()
    hidden.label = "needle"
    page = show(ag.explore(loss + sum(x * x for x in xs) + hidden))
    for text, gradient in [("xs[2999]", 5999), ("needle", 1), ("hidden", 1), ("xs.7.grad", 15)]:
        find(page, text)
        assert float(detail(page, "gradient")) == gradient


def test_a_large_tensor_has_a_histogram_and_a_map_with_indices(show):
    data = np.zeros((2, 40, 10))
    data[1, 5, 7] = -9.0
    x = Tensor(data)
    page = show(ag.explore((x * x).sum()))
    assert node(page, "x").locator("[data-row=value] .bars i").count() == 14
    node(page, "x").click()
    maps = page.locator(".map").evaluate_all("ms => ms.map(m => [...m.children].map(c => c.title))")
    found = [title for titles in maps for title in titles if title and not title.endswith(": 0")]
    assert found == [f"largest in size of [1, 4, 7] to [1, 5, 7]: {n}" for n in ("−9", "−18")]


def test_a_stack_of_small_matrices_is_mapped_entry_by_entry():
    masks = np.tril(np.ones((4, 2, 8, 8)))
    assert np.array_equal(coarse(masks, 24)[0], masks.reshape(64, 8))


def test_a_nan_is_marked_where_and_when_it_begins(show):
    root = roots_that_fail()
    page = show(ag.explore(root))
    steps = stories(page)
    first = next(story for story in steps if story["faulty"])
    assert first["title"] == "Compute sqrt × 99"
    assert first["notes"] == ["NaN begins here, round 45"]
    ag.diagnose(root).node.label = "culprit"
    page = show(ag.explore(root))
    page.click("[data-do=origin]")
    assert page.inner_text(".title") == "Compute culprit"

    x = Tensor([[1.0, 4.0], [0.0, 9.0]])
    steps = stories(show(ag.explore(ag.sqrt(x).sum())))
    assert not any(story["faulty"] for story in steps if story["phase"] == "forward")
    assert "a bad gradient begins here at [1, 0]" in steps[-1]["notes"]


def test_a_mask_is_never_faulty(show):
    loss, _ = transformer(1)
    page = show(ag.explore(loss, depth=9))
    assert "scores" in names(page)
    assert not any(story["faulty"] for story in stories(page))
    assert page.locator("[data-do=origin]").is_hidden()


def test_an_overview_is_readable_and_fit_stays(show):
    y = Value(0.5)
    for _ in range(8):
        y = y.sin() * 1.3
    page = show(f'<div style="width:860px">{ag.explore(y)._repr_html_()}</div>')
    frame = page.locator("iframe").content_frame
    stage, world = (frame.locator(part).bounding_box() for part in (".stage", ".world"))
    assert world["width"] <= stage["width"]
    assert frame.locator(".world .name").first.bounding_box()["height"] > 11

    page = show(ag.explore(transformer(1)[0], depth=9))
    page.click("[data-do=fit]")
    fitted = page.locator(".world").bounding_box()
    page.click("[data-do=next]")
    assert page.locator(".world").bounding_box() == fitted


@pytest.mark.parametrize("width", [390, 1280])
def test_a_short_model_of_wide_layers_starts_within_the_window(show, page, width):
    layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 4, 3)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(4, 10))
    loss = model(np.random.default_rng(0).normal(size=(5, 1, 8, 8))).var()
    page.set_viewport_size({"width": width, "height": 720})
    show(ag.explore(loss))
    boxes = [card.bounding_box() for card in page.locator(".world .node").all()]
    assert all(0 <= box["x"] <= width - box["width"] for box in boxes)
    assert len(boxes) > 1


def test_space_presses_the_button_that_has_the_focus(show):
    page = show(ag.explore(neuron()["loss"]))
    page.focus("[data-do=next]")
    page.keyboard.press("Space")
    assert (page.inner_text(".count"), page.inner_text("[data-do=play]")) == ("1 / 15", "Play")


def test_outlines_show_in_the_dark_and_text_grows_on_a_projector(show):
    loss = neuron()["loss"]
    page = show(ag.explore(loss))
    page.emulate_media(color_scheme="dark")
    for name in ("x", "y"):
        colour = node(page, name).evaluate("card => getComputedStyle(card).borderLeftColor")
        assert min(map(int, re.findall(r"\d+", colour))) > 200
    page.click("[data-do=legend]")
    assert "one op with a rule of its own" in page.inner_text(".legend")
    page.set_viewport_size({"width": 1920, "height": 1080})
    assert page.locator(".title").bounding_box()["height"] > 26

    paper = show(ag.draw(loss).svg).locator("svg polygon").first
    assert paper.evaluate("shape => getComputedStyle(shape).fill") == "rgb(23, 27, 34)"


def outputs_of(monkeypatch, *shown):
    """What IPython would store in a notebook."""
    from nbformat import v4

    outputs = []

    def display(data, metadata, raw):
        outputs.append(v4.new_output("display_data", data, metadata=metadata or {}))

    monkeypatch.setattr("IPython.display.display", display)
    for x in shown:
        if hasattr(x, "_ipython_display_"):
            x._ipython_display_()
        else:
            display({"text/html": x._repr_html_()}, None, True)
    return outputs


@pytest.mark.parametrize("sanitise", [True, False])
def test_an_exported_notebook_shows_no_source(show, sanitise, monkeypatch):
    nbconvert = pytest.importorskip("nbconvert")
    from nbformat import v4

    x = Value(3.0, label="x")
    shown = [ag.explore(x * x), ag.gradcheck(ag.sin, 1.0), ag.sweep(ag.exp, [0.0, 1.0])]
    cell = v4.new_code_cell("pass", outputs=outputs_of(monkeypatch, *shown))
    exporter = nbconvert.HTMLExporter(sanitize_html=sanitise)
    exported, _ = exporter.from_notebook_node(v4.new_notebook(cells=[cell]))
    page = show(re.sub(r"<script.*?</script>", "", exported, flags=re.S))  # MathJax's and the like
    text = page.inner_text("body")
    assert "<" not in text
    assert shown[1].verdict.replace("`", "") in text
    assert ("x input 3 6" in " ".join(text.split())) == sanitise
    assert page.locator("iframe").is_visible() != sanitise
    assert page.locator(".jp-RenderedImage img").is_visible()  # the sweep's plot
    still = page.locator(".jp-RenderedSVG img")
    assert still.is_visible() == sanitise
    assert still.evaluate("image => image.naturalWidth") > 100


def test_the_still_hides_where_the_explorer_runs_and_needs_no_graphviz(show, monkeypatch):
    x = Value(3.0, label="x")
    frame, still = (output.data for output in outputs_of(monkeypatch, ag.explore(x * x)))
    page = show(frame["text/html"] + still["image/svg+xml"])
    assert page.locator("iframe").is_visible()
    assert not page.locator("svg.ag-still").is_visible()

    monkeypatch.setattr("autograd.view.layout.find_spec", lambda _: None)
    (alone,) = outputs_of(monkeypatch, ag.explore(x * x))
    assert "<iframe" in alone.data["text/html"]
    assert "jp-OutputArea-child" not in alone.data["text/html"]  # it would hide the user's next


def test_nodes_with_one_name_are_told_apart_and_both_are_found(show):
    page = show(ag.explore(Value(2.0, "x") * Value(3.0, "x")))
    assert stories(page)[-2]["formulas"][1] == "∂out/∂x = x#2"
    find(page, "x")
    assert page.inner_text(".found") == "2 found"
