"""The saved report and the widget in JupyterLab, in Chromium. Skipped if that is not installed."""

import json
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import numpy as np
import pytest

import bitmine as bm
from tests.explorer.results import MARKUP_BASKETS, MARKUP_LABELS, RESULT_FACTORIES, mine_rules

expect = pytest.importorskip("playwright.sync_api").expect

NOTEBOOK_CELLS = [
    """import bitmine as bm
from tests.explorer.results import MARKUP_BASKETS, mine_rules
explorer = bm.explore_patterns(mine_rules(), bm.datasets.synthetic_onehot(2000))
explorer""",
    "print('selected', len(explorer.selection), explorer.selection.index[0])",
    "bm.explore_patterns(bm.association_rules(MARKUP_BASKETS, min_count=1), MARKUP_BASKETS)",
]


@pytest.fixture
def open_report(page, tmp_path):
    """Yield a function that opens a result's report. No script may fail or use the network."""
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def open_result(result, **options):
        bm.save_report(result, tmp_path / "report.html", **options)
        page.goto((tmp_path / "report.html").as_uri())
        return page.locator(".bitmine-explorer")

    yield open_result
    assert errors == []
    assert set(requests) == {(tmp_path / "report.html").as_uri()}


@pytest.fixture
def jupyter_url(tmp_path):
    """Start JupyterLab on a free loopback port, and yield the URL of a notebook."""
    pytest.importorskip("jupyterlab")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, NOTEBOOK_CELLS)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "explorer.ipynb")
    token = secrets.token_hex()
    directories = ["IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"]
    environment = os.environ | dict.fromkeys(directories, str(tmp_path))
    environment |= {"PYTHONPATH": str(Path(__file__).parents[2]), "JUPYTER_TOKEN": token}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
    ]
    options += [  # These disable JupyterLab's own requests to the internet.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            while not (files := [p for p in tmp_path.glob("jpserver-*.json") if p.stat().st_size]):
                assert server.poll() is None, "JupyterLab exited during startup"
                time.sleep(0.1)
            base_url = json.loads(files[0].read_text())["url"]
            yield f"{base_url}lab/tree/explorer.ipynb?token={token}"
        finally:
            server.terminate()


def expect_rows(root, expected):
    """Wait until the table shows the first page of the frame `expected`."""
    expect(root.get_by_role("status")).to_contain_text(f"{len(expected)} of ")
    rows = root.locator(".results tbody tr")
    expect(rows).to_have_count(min(10, len(expected)))
    for index, row in enumerate(expected.index[:10]):
        expect(rows.nth(index)).to_have_attribute("data-row", str(row))


def operate_by_keyboard(page, root, rules):
    """Search, filter, sort, turn the page and select a row. Return the expected selection."""

    def tab_to(locator):
        for _ in range(40):
            page.keyboard.press("Tab")
            if locator.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"{locator} is not reachable with Tab")

    root.get_by_label("Search all items").focus()
    tab_to(root.get_by_label("Search antecedents"))
    page.keyboard.type("Butter")
    tab_to(root.get_by_label("Minimum confidence"))
    page.keyboard.type("0.35")
    expected = rules[rules["antecedents"].sets.contains("butter") & (rules["confidence"] >= 0.35)]
    expect_rows(root, expected)
    tab_to(root.get_by_role("button", name="lift"))
    page.keyboard.press("Enter")
    expected = expected.sort_values("lift", ascending=False, kind="stable")
    expect_rows(root, expected)
    tab_to(root.locator(".results tbody tr").first)
    page.keyboard.press("PageDown")
    expect(root.get_by_role("status")).to_contain_text("showing 11")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    for selector in ('tr[aria-selected="true"]', ".ring.selected"):
        expect(root.locator(selector)).to_have_attribute("data-row", str(expected.index[11]))
    first_cell = root.get_by_label("Contingency table").locator("td.number").first
    expect(first_cell).to_have_text(str(expected["count"].iloc[11]))
    return expected


def assert_labels_are_text(page, root):
    root.locator(".results tbody tr").first.click()
    expect(root.get_by_label("Contingency table")).to_be_visible()
    assert set(root.locator(".item").all_text_contents()) == set(MARKUP_LABELS)
    assert root.locator("img, script, mjx-container").count() == 0
    assert page.evaluate("window.isInjected") is None


def drag_across(page, locator, start, end):
    box = locator.bounding_box()
    for (x, y), action in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        action()


def test_report_works_by_keyboard(page, open_report):
    rules = mine_rules()
    root = open_report(rules)
    assert len(operate_by_keyboard(page, root, rules)) > 11
    root.get_by_role("button", name="Reset").press("Enter")
    expect_rows(root, rules)
    expect(root.get_by_label("Search antecedents")).to_have_value("")


def test_charts_filter_and_select(page, open_report, rules):
    root = open_report(rules)
    drag_across(page, root.get_by_label("Histogram of lift"), (0.5, 0.5), (1.05, 0.5))
    min_lift = float(root.get_by_label("Minimum lift").input_value())
    assert min_lift == pytest.approx((rules["lift"].min() + rules["lift"].max()) / 2, rel=0.03)
    expect(root.get_by_label("Maximum lift")).to_have_value("")
    expect_rows(root, rules[rules["lift"] >= min_lift])
    root.get_by_role("button", name="Reset").click()
    drag_across(page, root.get_by_label("Scatter plot"), (0.3, 0.5), (0.99, 0.01))
    support, confidence = (
        float(root.get_by_label(f"Minimum {name}").input_value())
        for name in ("support", "confidence")
    )
    expected = rules[(rules["support"] >= support) & (rules["confidence"] >= confidence)]
    assert 0 < len(expected) < len(rules) / 2
    expect_rows(root, expected)
    root.locator(".ring").last.click()
    expect(root.locator(".results tbody tr").last).to_have_attribute("aria-selected", "true")


def test_related_patterns_can_be_selected(open_report):
    root = open_report(bm.frequent_itemsets([["a", "b"], ["a"]], min_count=1))
    root.locator(".results tbody tr").first.click()
    root.get_by_label("More specific").get_by_role("button").press("Enter")
    expect(root.locator("h2")).to_have_text("a b")
    expect(root.get_by_label("More general").get_by_role("button")).to_have_text(["a", "b"])
    expect(root.get_by_label("Selected row")).to_be_focused()


@pytest.mark.parametrize("name", RESULT_FACTORIES)
def test_report_and_widget_compute_the_same(page, open_report, name):
    result, random = RESULT_FACTORIES[name](), np.random.default_rng(0)
    explorer = bm.explore_patterns(result)
    open_report(result)
    script = """([name, value, output]) => {
        const { model } = document.querySelector("main");
        model.set(name, value);
        return JSON.stringify(model.get(output));
    }"""
    for index, column in enumerate(explorer.schema["columns"] * 2):
        index %= result.shape[1]
        query = {"sortColumn": index, "isDescending": bool(random.integers(2)), "page": index % 3}
        if column["kind"] == "number":
            bounds = [[column["low"], None], [None, (column["low"] + column["high"]) / 2]]
            query |= {"y": index, "ranges": {str(index): bounds[random.integers(2)]}}
        else:
            term = str(random.choice(["EA", '"tea"', "e, r", '"a,b', " "]))
            query["searches"] = {str(index): term, "any": "a"}
        explorer.query = explorer.schema["initialQuery"] | query
        assert json.loads(page.evaluate(script, ["query", explorer.query, "view"])) == explorer.view
    for row in np.unique(
        np.linspace(0, len(result) - 1, min(len(result), 12)).astype(int)
    ).tolist():
        explorer.selected_row = row
        details = json.loads(page.evaluate(script, ["selected_row", row, "details"]))
        assert details | {"examples": []} == explorer.details


def test_report_shows_labels_as_text(page, open_report):
    rules = bm.association_rules(MARKUP_BASKETS, min_count=1)
    root = open_report(rules.assign(**{MARKUP_LABELS[1]: 1.5}), title=MARKUP_LABELS[0])
    assert_labels_are_text(page, root)
    expect(page.locator("h1")).to_have_text(MARKUP_LABELS[0])
    expect(root.locator("thead th").last).to_have_text(MARKUP_LABELS[1])


def test_report_follows_the_color_scheme_and_fits_700_pixels(page, open_report, rules):
    page.set_viewport_size({"width": 700, "height": 900})
    root = open_report(rules)
    root.locator(".results tbody tr").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    expect(root).to_have_css("color", "rgb(0, 0, 0)")
    page.emulate_media(color_scheme="dark")
    expect(root).to_have_css("color", "rgb(255, 255, 255)")


def test_widget_in_jupyterlab(page, jupyter_url):
    def run_cell(index):
        page.locator(".jp-Cell .jp-InputPrompt").nth(index).click()
        page.keyboard.press("Control+Enter")
        return page.locator(".jp-Cell").nth(index).locator(".jp-OutputArea")

    rules = mine_rules()  # Before the kernel does, so that it finds the compiled code in the cache.
    page.goto(jupyter_url)
    expect(page.locator(".jp-StatusBar-Widget")).to_contain_text("Idle", timeout=120_000)
    root = run_cell(0).locator(".bitmine-explorer")
    expect(root).to_be_visible(timeout=120_000)
    expected = operate_by_keyboard(page, root, rules)
    rule = expected.iloc[11]
    counterexample_count = rule["antecedent_count"] - rule["count"]
    expect(root.get_by_label("Counterexamples")).to_contain_text(f"of {counterexample_count})")
    expect(run_cell(1)).to_have_text(f"selected {len(expected)} {expected.index[0]}")
    assert_labels_are_text(page, run_cell(2).locator(".bitmine-explorer"))
