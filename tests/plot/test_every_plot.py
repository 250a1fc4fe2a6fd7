import subprocess
import sys

import matplotlib
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import bitmine as bm
from tests.plot.helpers import PLOT_NAMES, SMALL_BASKETS, assert_legible, draw_plot, get_texts

ONE_BASKET_TITLES = {
    "items": "2 items",
    "thresholds": "Number of itemsets by support threshold",
    "itemsets": "1 itemset",
    "rules": "No rules",
    "graph": "No rules",
    "lattice": "1 closed itemset",
    "lift_heatmap": "2 items",
}
pytestmark = pytest.mark.filterwarnings("error")
LABELED_PLOT_NAMES = [name for name in PLOT_NAMES if name != "thresholds"]


@pytest.mark.parametrize("name", PLOT_NAMES)
def test_plot_draws_on_the_given_axes_and_changes_no_setting(name):
    settings, ax = dict(matplotlib.rcParams), Figure().subplots()
    assert draw_plot(name, map(list, SMALL_BASKETS), ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.has_data() or ax.texts
    assert not matplotlib.pyplot.get_fignums()
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize("name", PLOT_NAMES)
@pytest.mark.parametrize("baskets", [[], [[], []]])
def test_empty_input_is_stated_in_the_title(name, baskets):
    assert draw_plot(name, baskets).get_title().startswith("No ")


@pytest.mark.parametrize("name", PLOT_NAMES)
def test_one_basket(name):
    ax = draw_plot(name, [["a", "b"]])
    ax.figure.draw_without_rendering()
    # Both rules have a lift of 1, so neither is productive.
    assert ax.get_title().splitlines()[0] == ONE_BASKET_TITLES[name]


@pytest.mark.parametrize("name", LABELED_PLOT_NAMES)
def test_labels_stay_text(name):
    # As mathtext, the second would fail to parse.
    labels = ["$x$", r"$\nope{$", "<b>", "a\nb\0", 7, (1, 2)]
    ax = draw_plot(name, [labels[:2], labels[2:4], labels[4:]] * 2)
    ax.figure.draw_without_rendering()
    drawn = [text for text in ax.figure.findobj(Text) if "$" in text.get_text()]
    assert not any(text.get_parse_math() or text.get_usetex() for text in drawn)
    all_text = " ".join(text.get_text() for text in ax.figure.findobj(Text))
    for label in ["$x$", r"$\nope{$", "<b>", "a b\ufffd", "(1, 2)"]:
        assert label in all_text


@pytest.mark.parametrize("name", LABELED_PLOT_NAMES)
@pytest.mark.parametrize("padding", ["", " in a family-size gift box with a ribbon" * 5])
def test_labels_are_legible(name, padding):
    onehot = bm.datasets.synthetic_onehot(1000).rename(columns=lambda item: item + padding)
    ax = draw_plot(name, onehot, min_count=20)
    if name == "rules":
        assert_legible(ax, [text.get_bbox_patch() or text for text in get_texts(ax)])
    else:
        assert_legible(ax, [*get_texts(ax), *(ax.get_yticklabels() if ax.axison else [])])


def test_invalid_arguments_raise(transactions):
    closed = bm.closed_itemsets(transactions, 0.1)
    rules = bm.association_rules(transactions, 0.05)
    with pytest.raises(ValueError, match="no numeric column 'confidence'"):
        bm.plot.rules(closed)
    with pytest.raises(ValueError, match=r"use plot\.rules"):
        bm.plot.itemsets(rules)
    with pytest.raises(TypeError, match="DataFrame of results"):
        bm.plot.graph(transactions)
    with pytest.raises(bm.IncompleteTable):
        bm.plot.lattice(closed.head(3))
    with pytest.raises(ValueError, match="k must be"):
        bm.plot.items(transactions, 0)
    with pytest.raises(ValueError, match="seconds must be"):
        bm.plot.thresholds(transactions, seconds=float("nan"))


def test_matplotlib_is_required_only_to_draw():
    script = """
import sys
import bitmine as bm
assert "matplotlib" not in sys.modules
sys.modules["matplotlib"] = None
bm.plot.items([["tea"]])
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "requires matplotlib: pip install matplotlib" in process.stderr.splitlines()[-1]
