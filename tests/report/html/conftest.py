import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def tab():
    """Playwright's event loop must end before other tests start their own, hence the scope."""
    with sync_playwright() as playwright:
        # Playwright itself turns off Chromium's background networking, updates and sync.
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            chromium_sandbox=os.geteuid() != 0,
            args=["--disable-gpu", "--disable-quic"],
        )
        page = browser.new_page(offline=True)
        page.set_default_timeout(120_000)
        yield page


@pytest.fixture
def visit(tab, tmp_path):
    """Opens a report from disk. A script error, a refusal or a request fails the test."""
    report, trouble = tmp_path / "rapport été.html", []
    listeners = {
        "console": lambda message: trouble.append(message.text),
        "pageerror": lambda error: trouble.append(str(error)),
        "request": lambda sent: sent.is_navigation_request() or trouble.append(sent.url),
    }

    def open_report(html, *, width=1200, scheme="light"):
        report.write_text(html, encoding="utf-8")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        tab.goto(report.as_uri())
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_report
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not trouble
