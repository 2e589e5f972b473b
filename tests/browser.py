"""Open a report in headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def opened(path, width=1280, height=900):
    """Give the Playwright page of the file at ``path``, with the network off.

    The test fails if the page logs an error, opens a dialog or asks for anything but itself.
    """
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on the PATH")
    address, faults = path.resolve().as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda asked: asked.url != address and faults.append(asked.url))
        page.goto(address)
        yield page
        browser.close()
    assert not faults
