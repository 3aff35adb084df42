import shutil

import pytest
from playwright.sync_api import sync_playwright

_NO_INTERNET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="package")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("no Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_NO_INTERNET)


@pytest.fixture
def visit(browser):
    """Opens a file offline, with Playwright's options for a page.

    Afterwards there must have been no error, no request and no injected script.
    """
    pages, trouble = [], []

    def open_file(path, **options):
        page = browser.new_page(offline=True, **options)
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_file
    for page in pages:
        assert page.evaluate("window.ran") is None
        page.close()
    assert trouble == []
