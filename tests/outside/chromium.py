"""Opens a page that emb-gam wrote in the Chromium on PATH."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def browser():
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def opened(browser, path, width=1200, **settings):
    """A Playwright page. Leaving fails if it fetched anything, opened a dialog or had an error."""
    page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **settings)
    page.set_default_timeout(120_000)
    address, faults = path.resolve().as_uri(), []
    page.on("request", lambda request: request.url == address or faults.append(request.url))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    try:
        page.goto(address)
        yield page
    finally:
        page.close()
    assert not faults, faults


def overflows(page):
    """Whether the page is wider than its window."""
    return page.evaluate("document.documentElement.scrollWidth > window.innerWidth")
