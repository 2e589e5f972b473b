"""Open a report in headless Chromium, and find what its reader could not read."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

A4 = 718  # The pixels between margins of 1 cm.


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


def illegible(page):
    """The text that is tiny, cut off, overprinted or faint: wide, dark, on a phone and on paper."""
    script, size = Path(__file__).with_name("illegible.js").read_text("utf-8"), page.viewport_size
    faults = []
    for width, media, scheme in (
        (1280, "screen", "dark"),
        (390, "screen", "light"),
        (A4, "print", "dark"),
    ):
        page.emulate_media(media=media, color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        faults += [f"{media} at {width}: {fault}" for fault in page.evaluate(script)]
    page.emulate_media(media="screen", color_scheme="light")
    page.set_viewport_size(size)
    return faults
