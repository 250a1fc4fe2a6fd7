"""Each plot, and `ItemsetFeatures`, on a small and a large input."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import bitmine as bm
from benchmarks.harness import (
    TableRow,
    format_seconds,
    get_data_directory,
    measure_time,
    read_baskets,
)


def render_plot(name: str, source: Any) -> None:
    from matplotlib import pyplot

    figure = getattr(bm.plot, name)(source).figure
    figure.savefig(io.BytesIO(), format="png")
    pyplot.close(figure)


def build_plot_inputs(data: bm.Transactions, min_count: int) -> dict[str, tuple[Any, str]]:
    """Return each plot's input and a description of its size."""
    closed = bm.closed_itemsets(data, min_count=min_count)
    rules = bm.association_rules(closed)
    baskets = data, f"{data.n_transactions:,} baskets"
    sets, rule_table = (closed, f"{len(closed):,} sets"), (rules, f"{len(rules):,} rules")
    return {
        "items": baskets,
        "lift_heatmap": baskets,
        "thresholds": baskets,
        "itemsets": sets,
        "lattice": sets,
        "rules": rule_table,
        "graph": rule_table,
    }


def measure_plots() -> Iterator[TableRow]:
    small = build_plot_inputs(bm.Transactions(bm.datasets.synthetic_onehot(1000)), 10)
    large = build_plot_inputs(bm.Transactions(read_baskets("retail")), 3)
    for name in small:
        render_plot(name, small[name][0])  # Compiles.
        row = {"plot": f"`{name}`"}
        for size, (source, description) in {"small": small[name], "large": large[name]}.items():
            timing = measure_time(
                partial(render_plot, name, source), repeat_count=3, budget_seconds=2
            )
            row |= {size: description, f"{size}, s": format_seconds(timing.seconds)}
        yield row


def generate_labeled_tables() -> Iterator[tuple[str, pd.DataFrame, pd.Series, int]]:
    boards = bm.datasets.tic_tac_toe()
    yield "tic-tac-toe", boards, boards.pop("winner"), 16
    mushrooms = pd.read_csv(get_data_directory() / "real" / "mushrooms.csv")
    poisonous = mushrooms.pop("type")
    yield "mushrooms", mushrooms, poisonous, 3
    yield "mushrooms", mushrooms, poisonous, 10
    census = pd.read_csv(get_data_directory() / "real" / "adult.data.gz", header=None).add_prefix(
        "c"
    )
    income = census.pop("c14")
    yield "adult", census, income, 20
    yield "adult", census, income, 400
    onehot = bm.datasets.synthetic_onehot(1_500_000)
    yield "synthetic baskets", onehot, onehot.pop("butter"), 20


def measure_features() -> Iterator[TableRow]:
    from sklearn.linear_model import LogisticRegression

    from bitmine.sklearn import ItemsetFeatures

    for name, table, y, k in generate_labeled_tables():
        is_held_out = np.random.default_rng(0).random(len(table)) < 1 / 3
        train, test, y_train = table[~is_held_out], table[is_held_out], y[~is_held_out]
        fit, with_y = measure_time(partial(ItemsetFeatures(k).fit, train, y_train), 3, 8)
        row = {
            "data": name,
            "rows to fit": f"{len(train):,}",
            "itemsets": str(k),
            "fit, s": format_seconds(fit),
            "transform, s": format_seconds(
                measure_time(partial(with_y.transform, train), 3).seconds
            ),
        }
        for column, step in {"with y": with_y, "without": ItemsetFeatures(k).fit(train)}.items():
            model = LogisticRegression(max_iter=1000).fit(step.transform(train), y_train)
            row[f"accuracy {column}"] = f"{model.score(step.transform(test), y[is_held_out]):.3f}"
        yield row


TABLES = {"pictures": measure_plots, "features": measure_features}
