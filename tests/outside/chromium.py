"""Opens a page that emb-gam wrote or serves, in the Chromium on PATH."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def browser():
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def opened(browser, path, width=1200, **settings):
    """A file's page, which may fetch nothing."""
    address = path.resolve().as_uri()
    return watched(browser, address, address.__eq__, width, offline=True, **settings)


def visited(browser, origin, path, width=1200):
    """A server's page, which may call only that server."""
    return watched(browser, origin + path, lambda url: url.startswith(f"{origin}/"), width)


@contextmanager
def watched(browser, address, may_fetch, width, **settings):
    """A Playwright page. Leaving fails if it fetched more, opened a dialog or had an error."""
    page = browser.new_page(viewport={"width": width, "height": 900}, **settings)
    page.set_default_timeout(120_000)
    faults = []

    def note(line):
        # A call that its server refuses is the page's to explain.
        if line.type == "error" and not line.text.startswith("Failed to load resource"):
            faults.append(line.text)

    page.on("request", lambda request: may_fetch(request.url) or faults.append(request.url))
    page.on("console", note)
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
