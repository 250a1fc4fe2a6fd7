import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import bitmine as bm
from tests.plot.helpers import assert_legible, get_texts, get_tick_labels

pytestmark = pytest.mark.filterwarnings("error")
for_each_plot = pytest.mark.parametrize("name", ["subgroups", "groups", "values"])


def create_result(name, label_format="{}"):
    lines = bm.datasets.synthetic_order_lines(1000)
    lines["paid"] = np.where(lines["product"] < "c", -900, 2000.5)
    lines["has_jam"] = (lines["product"] == "jam").groupby(lines["order"]).transform("any")
    lines["product"] = lines["product"].map(label_format.format)
    transactions = bm.Transactions.from_long(
        lines, "order", "product", value="paid", attributes="has_jam"
    )
    if name == "subgroups":
        return bm.find_subgroups(transactions, "has_jam", selection="top")
    if name == "groups":
        labels = transactions.attributes["has_jam"].map(label_format.format)
        return bm.compare_groups(transactions, labels, min_support=0.05, alpha=None)
    return bm.closed_itemsets(transactions, 0.1, by="value")


def test_subgroup_bars_span_the_overall_mean_and_their_own():
    table = pd.DataFrame({"shop": list("aabbcc"), "loss": [1, 1, 2, 2, 9, 9]})
    result = bm.find_subgroups(table, "loss", min_count=1, direction="low")
    ax = bm.plot.subgroups(result)
    assert get_tick_labels(ax) == ["shop=a", "shop=b"]
    assert [(bar.get_x(), bar.get_width()) for bar in ax.patches] == [(4, -3), (4, -2)]
    ax = bm.plot.subgroups(bm.evaluate_subgroups(result, table[2:], "loss"))
    assert [text.get_text() for text in get_texts(ax)] == ["count 0", "2 (count 2)"]


def test_group_bars_are_the_two_supports():
    result = create_result("groups")
    ax, shown = bm.plot.groups(result, 2), result.groupby("group").head(2)
    assert get_tick_labels(ax)[::3] == ["False", "True"]
    assert [bar.get_width() for bar in ax.patches] == [*shown["support"], *shown["other_support"]]
    assert ax.get_title() == f"2 groups\nThe first 2 of each: 4 of {len(result)} itemsets"


def test_value_bars_are_the_values():
    result = create_result("values")
    assert [bar.get_width() for bar in bm.plot.values(result, 99).patches] == [*result["value"]]


@for_each_plot
@pytest.mark.parametrize("label_format", ["{}", r"$\nope{{$ {}", "{} in a gift box" + "." * 99])
def test_labels_are_legible_text(name, label_format):
    ax = getattr(bm.plot, name)(create_result(name, label_format), 30)
    assert_legible(ax, [*get_texts(ax), *ax.get_yticklabels()])
    drawn = [text for text in ax.figure.findobj(Text) if "$" in text.get_text()]
    assert bool(drawn) == ("$" in label_format)
    assert not any(text.get_parse_math() for text in drawn)


@for_each_plot
def test_given_axes_empty_results_and_other_results(name):
    plot, result, ax = getattr(bm.plot, name), create_result(name), Figure().subplots()
    assert plot(result, ax=ax) is ax
    assert plot(result.head(0)).get_title().startswith("No ")
    with pytest.raises(ValueError, match="no numeric column"):
        plot(bm.closed_itemsets([["tea"]], 1.0))
