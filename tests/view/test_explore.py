"""The explorer, driven in headless Chromium."""

import os
import re
import shutil

import numpy as np
import pytest
from picture_text import AWKWARD

import autograd as ag
import nn
from autograd import Value, composed

FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Opens HTML from a file. The page may raise no error, and ask for nothing else."""
    page = browser.new_page(viewport={"width": 1100, "height": 700}, offline=True)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    path = tmp_path / "page.html"

    def open_page(content):
        if isinstance(content, str):
            path.write_text(f'<meta charset="utf-8">{content}', encoding="utf-8")
        else:
            content.save(path)
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert errors == []
    assert requests == [path.as_uri()]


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
    return page.locator(".node").filter(
        has=page.locator("text").first.get_by_text(name, exact=True)
    )


def gradients_shown(page):
    """The gradient that can be seen on each card, by the card's name."""
    pairs = page.locator(".node").evaluate_all(
        """cards => cards.map(card => [
            card.querySelector("text").textContent,
            [...card.querySelectorAll("[data-row=grad] text")]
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
            assert "×" in page.locator(".edge.active").text_content()
        if page.inner_text(".title").endswith("back to w"):
            sums.append((page.inner_text(".sum"), "w" in gradients_shown(page)))
    assert phases == ["forward"] * 5 + ["backward"] * 10
    assert len(products) == 9  # one for each edge
    for upstream, local, contribution in products:
        assert upstream * local == pytest.approx(contribution, rel=2e-3)
    assert sums == [
        ("gradient of w = −0.75 so far; 2 more to come", False),
        ("gradient of w = (−0.75) + (−0.75) = −1.5 so far; 1 more to come", False),
        ("gradient of w = (−0.75) + (−0.75) + 0.4923 = −1.008", True),
    ]

    assert gradients_shown(page) == pytest.approx({k: v.grad for k, v in nodes.items()}, rel=1e-3)
    for name, value in nodes.items():
        node(page, name).click()
        exact = page.inner_text(".details dt:text-is('gradient') + dd")
        assert float(exact) == pytest.approx(value.grad, rel=1e-15)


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
    stage, start = page.locator(".stage").bounding_box(), page.locator("svg").bounding_box()
    assert start["x"] >= stage["x"] - 1
    assert start["width"] <= stage["width"] + 1
    page.mouse.move(500, 80)
    page.mouse.down()
    page.mouse.move(560, 110)
    page.mouse.up()
    assert page.locator("svg").bounding_box()["x"] == pytest.approx(start["x"] + 60, abs=1)
    page.click("[data-do=zoomIn]")
    assert page.locator("svg").bounding_box()["width"] == pytest.approx(
        1.25 * start["width"], abs=1
    )
    page.click("[data-do=fit]")
    assert page.locator("svg").bounding_box() == start

    page.fill(".search", "PENALTY")
    page.keyboard.press("Enter")
    assert page.locator(".node.match").count() == 2  # itself, and the sum that names it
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
        assert page.locator(".node.chosen text").first.text_content() == label


def test_groups_fold_on_the_page(show):
    z = Value(0.5)
    y = composed.sigmoid(z)
    page = show(ag.explore(y))
    assert page.locator(".node").count() > 4
    page.select_option(".groups", label="Groups folded")
    page.click("[data-do=last]")
    assert gradients_shown(page) == pytest.approx({"z": y.data * (1 - y.data), "y": 1}, rel=1e-3)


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
        frame.locator("[data-do=last]").click()
        assert frame.locator(".node.graded").count() > 0
        assert frame.locator(".node:not(.graded) [data-row=grad]").count() == 0


def test_the_page_names_no_address(tmp_path):
    explorer = ag.explore(neuron()["loss"])
    assert set(re.findall(r"https?://[\w.]+", explorer.html)) == {"http://www.w3.org"}  # xmlns
    with pytest.raises(ValueError, match=r"\.html"):
        explorer.save(tmp_path / "page.png")
