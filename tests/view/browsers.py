"""Chromium and Firefox behind the few commands that the tests of both need."""

import os
import shutil

import pytest

CHROMIUM_FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
FIREFOX_SETTINGS = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.proxy.type": 0,
    "services.settings.server": "data:,",
}


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")
    return found


def framed(explorer, path, width, height):
    """A page with the explorer in a frame of this size, as a notebook has it."""
    frame = explorer._repr_html_().replace(
        "width:100%;height:600px", f"width:{width}px;height:{height}px"
    )
    path.write_text(f'<!DOCTYPE html><meta charset="utf-8"><body style="margin:0">{frame}', "utf-8")
    return path.as_uri()


class Chromium:
    def __init__(self, page):
        self.page = page

    def open(self, address):
        self.page.goto(address)
        self.frame = self.page.frames[1]
        self.frame.wait_for_selector(".world .node")

    def run(self, expression):
        return self.frame.evaluate(expression)

    def click(self, xpath):
        self.frame.click(f"xpath={xpath}")

    def type(self, selector, text):
        self.frame.fill(selector, text)
        self.press("Enter")

    def press(self, key):
        self.page.keyboard.press(key)

    def pinch(self, x, y, start, end):
        session = self.page.context.new_cdp_session(self.page)
        for kind, gap in [("touchStart", start), ("touchMove", end), ("touchEnd", None)]:
            points = [{"x": x + side * gap, "y": y} for side in (-1, 1)] if gap else []
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


class Firefox:
    KEYS = {"Enter": "\ue007", "Escape": "\ue00c", "End": "\ue010", "ArrowRight": "\ue014"}  # noqa: RUF012

    def __init__(self, marionette):
        self.marionette = marionette

    def open(self, address):
        self.marionette.navigate(address)
        self.marionette.switch_to_frame(0)
        self.marionette.find_element("css selector", ".world .node")

    def run(self, expression):
        return self.marionette.execute_script(f"return {expression}", sandbox=None)

    def click(self, xpath):
        self.marionette.find_element("xpath", xpath).click()

    def type(self, selector, text):
        field = self.marionette.find_element("css selector", selector)
        field.click()
        self.run("document.activeElement.select()")
        field.send_keys(text + self.KEYS["Enter"])

    def press(self, key):
        key = self.KEYS.get(key, key)
        self.marionette.actions.sequence("key", "keys").key_down(key).key_up(key).perform()

    def pinch(self, x, y, start, end):
        fingers = []
        for side in (-1, 1):
            finger = self.marionette.actions.sequence(
                "pointer", f"finger{side}", {"pointerType": "touch"}
            )
            finger.pointer_move(x + side * start, y).pointer_down()
            fingers.append(finger.pointer_move(x + side * end, y).pointer_up().dict)
        self.marionette.actions.perform(fingers)
