import os
import socket
from unittest import mock

import pytest
from browsers import CHROMIUM_FLAGS, FIREFOX_SETTINGS, program


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    """A page of Chromium's. It may raise no error, and ask for nothing but files."""
    page = browser.new_page(viewport={"width": 1280, "height": 760}, offline=True, has_touch=True)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert errors == []
    assert all(url.startswith(("file:", "data:")) for url in requests)


@pytest.fixture
def show(page, tmp_path):
    """Opens an explorer, or some HTML, from a file."""
    path = tmp_path / "page.html"

    def open_page(content):
        if isinstance(content, str):
            path.write_text(f'<!DOCTYPE html><meta charset="utf-8">{content}', encoding="utf-8")
        else:
            content.save(path)
        page.goto(path.as_uri())
        return page

    return open_page


@pytest.fixture(scope="module")
def marionette(tmp_path_factory):
    firefox = program("firefox-esr", "firefox")
    driver = pytest.importorskip("marionette_driver.marionette")
    folder = str(tmp_path_factory.mktemp("firefox"))
    options = {"workspace": folder, "gecko_log": f"{folder}/log", "prefs": FIREFOX_SETTINGS}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with mock.patch.dict(os.environ, HOME=folder):
        client = driver.Marionette(
            bin=firefox, app="fxdesktop", headless=True, port=port, **options
        )
    try:
        client.start_session()
        client.timeout.implicit = 20
        client.set_window_rect(width=1320, height=920)
        yield client
    finally:
        client.cleanup()
