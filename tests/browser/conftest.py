import shutil

import pytest
from playwright.sync_api import sync_playwright

from browser import captures

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="session")
def chromium():
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH; scripts/test-browser installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def render(tmp_path):
    """Writes a capture in the format that `ending` names, and gives the file."""

    def render(capture, *flags, ending="html"):
        path = tmp_path / f"report.{ending}"
        captures.report(capture, "-o", path, "--format", "summary", *flags)
        return path

    return render


@pytest.fixture
def visit(chromium):
    """Opens a file. Any console message, script error or other request fails the test."""
    contexts, troubles = [], []

    def visit(path, **options):
        contexts.append(chromium.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error.message))
        page.on("request", lambda sent: sent.url == path.as_uri() or troubles.append(sent.url))
        page.goto(path.as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert troubles == []
