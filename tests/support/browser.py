"""Opening a report in headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

WEBGL_FLAGS = "--use-angle=swiftshader", "--enable-unsafe-swiftshader"
NO_WEBGL_FLAGS = ("--disable-3d-apis",)


@contextmanager
def open_report(path, width, flags=NO_WEBGL_FLAGS):
    """Yield a Playwright page; fail on a script error or a Content-Security-Policy violation."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("install Chromium to test the reports in a browser")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=flags) as browser,
    ):
        page, errors = browser.new_page(viewport={"width": width, "height": 900}), []
        page.set_default_timeout(120_000)  # WebGL is rendered in software, under parallel load
        page.on("pageerror", lambda error: errors.append(error.message))
        page.add_init_script('onsecuritypolicyviolation = (e) => reportError(e.blockedURI + "")')
        page.goto(path.as_uri())
        yield page
        assert not errors
