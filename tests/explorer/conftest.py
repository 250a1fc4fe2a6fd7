import shutil

import pytest

import bitmine as bm


@pytest.fixture(scope="session")
def transactions():
    return bm.Transactions(bm.datasets.synthetic_onehot(2000))


@pytest.fixture(scope="session")
def rules(transactions):
    return bm.association_rules(
        transactions, 0.02, min_confidence=0.3, kind="all", measures="conviction"
    )


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, since Playwright's event loop would conflict with those of other tests."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=executable)
        playwright.expect.set_options(timeout=30_000)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1200, "height": 1400})
    yield context.new_page()
    context.close()
