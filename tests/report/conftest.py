import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def report_page(program):
    """A context manager that opens the report in a directory, and yields its Playwright page.

    It fails on any console message, script error or network request, and on a NaN or null in the page's text.
    """
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_ARGUMENTS)

        @contextmanager
        def open_report(directory):
            url, errors = (directory / "report.html").as_uri(), []
            page = browser.new_page(offline=True)
            page.on("console", lambda message: errors.append(message.text))
            page.on("pageerror", lambda error: errors.append(error))
            page.on(
                "request", lambda request: request.url.startswith((url, "data:", "blob:")) or errors.append(request.url)
            )
            page.goto(url)
            yield page
            assert not re.search(r"\b(nan|NaN|None|(?<!or )undefined|null)\b", page.inner_text("body"))
            page.close()
            assert errors == []

        yield open_report
        browser.close()
