import pytest


@pytest.fixture
def visit(browser):
    """Opens a report offline, and afterwards checks that it asked for nothing and logged no error."""
    page, noise = browser.new_context(offline=True).new_page(), []
    page.on("request", lambda request: request.url.endswith("report.html") or noise.append(request.url))
    page.on("console", lambda message: noise.append(message.text))

    def visit(results):
        page.goto((getattr(results, "out", results) / "report.html").absolute().as_uri())
        return page

    yield visit
    assert not noise
