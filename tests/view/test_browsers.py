"""What must work in Chromium and in Firefox alike, in a notebook's frame."""

import pytest
from browsers import Chromium, Firefox, framed
from whole_models import scalar_net, transformer

import autograd as ag
from autograd import Value


@pytest.fixture(params=["chromium", "firefox"])
def visit(request, tmp_path):
    if request.param == "chromium":
        driver = Chromium(request.getfixturevalue("page"))
    else:
        driver = Firefox(request.getfixturevalue("marionette"))

    def open_explorer(explorer, width=1200, height=720):
        driver.open(framed(explorer, tmp_path / "page.html", width, height))
        return driver

    return open_explorer


def texts(driver, selector):
    return driver.run(f"[...document.querySelectorAll('{selector}')].map(e => e.textContent)")


def card(name):
    return f"//div[contains(@class, 'node')][div/b = '{name}']"


def detail(driver, name):
    return dict(zip(texts(driver, "dt"), texts(driver, "dd"), strict=True))[name]


def test_a_group_opens_and_closes_at_the_same_place_in_the_pass(visit):
    loss, _ = transformer(3)
    driver = visit(ag.explore(loss, depth=1))
    driver.click("//button[@data-do='last']")
    for _ in range(2):
        driver.click("//button[@data-do='back']")
    (title,), closed = texts(driver, ".title"), texts(driver, ".world .name")
    assert title.endswith("back to Linear")

    driver.click("//button[@data-do='fit']")
    driver.click(card("Sequential"))
    driver.click(card("Block × 3"))
    assert {"Attention", "Block × 2"} <= set(texts(driver, ".world .name"))
    assert texts(driver, ".title") == [title]
    driver.click("//button[@data-do='fit']")
    driver.click("//button[@aria-label='Next instance']")
    assert any("1.attention" in tag for tag in texts(driver, ".tags"))

    driver.click("//button[@data-do='fit']")
    driver.click("(//button[@aria-label='Close Sequential'])[1]")
    assert texts(driver, ".world .name") == closed
    assert texts(driver, ".title") == [title]


def test_a_weight_is_found_however_it_is_spelt(visit):
    loss, model = scalar_net(4)
    driver = visit(ag.explore(loss))
    loss.backward()
    live = next(k for k, neuron in enumerate(model.layers[1].neurons) if neuron.b.grad)
    spellings = {
        f"layers.1.neurons.{live}.w.1": model.layers[1].neurons[live].w[1],
        f"model.layers[2].neurons[0].w[{live}]": model.layers[2].neurons[0].w[live],
    }
    for spelling, weight in spellings.items():
        driver.type(".search", spelling)
        assert texts(driver, ".found") == ["1 found"]
        assert float(detail(driver, "value")) == weight.data
        assert float(detail(driver, "gradient")) == pytest.approx(weight.grad, rel=1e-12)
        assert texts(driver, ".chosen .name") == texts(driver, ".details b")
    assert any(weight.grad for weight in spellings.values())
    driver.press("Escape")
    assert driver.run("document.querySelector('.details').hidden")


def test_a_small_window(visit):
    x, w = Value(3.0), Value(-0.5)
    z = w * x
    driver = visit(ag.explore(ag.sigmoid(z) * w), 390, 720)
    driver.click("//button[@data-do='last']")

    def edges(selector):
        boxes = f"[...document.querySelectorAll('{selector}')].map(e => e.getBoundingClientRect())"
        return driver.run(f"{boxes}.map(b => [b.left, b.top, b.right, b.bottom])")

    assert len(edges(".box")) == 3
    for left, top, right, bottom in edges(".box, .bar > *, .node.active"):
        assert 0 <= left < right <= 390
        assert 0 <= top < bottom <= 720
    ((_, top, _, bottom), *_) = edges(".active .name")
    assert bottom - top > 10

    ((left, _, right, _),) = edges(".world")
    driver.pinch(195, 120, 40, 80)
    ((new_left, _, new_right, _),) = edges(".world")
    assert new_right - new_left == pytest.approx(2 * (right - left), rel=0.05)

    driver.click("//button[@data-do='fit']")
    driver.click(card("z"))
    assert detail(driver, "value") == "-1.5"
    driver.click("//button[@class='close']")
    assert driver.run("document.querySelector('.details').hidden")
