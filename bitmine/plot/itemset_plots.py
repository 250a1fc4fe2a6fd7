"""Plots of items and itemsets: a bar chart, a lift heatmap and an UpSet plot."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bitmine.itemsets import Itemset, as_itemset_array
from bitmine.plot import drawing
from bitmine.plot.drawing import BLUE, GRAY, PLAIN_TEXT, format_count, format_label, format_percent
from bitmine.runtime.arguments import validate_integer, validate_optional_integer
from bitmine.transactions import as_transactions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_UPSET_ITEMS = 30
_BAR_HEIGHT_ROWS = 7  # The height of an UpSet plot's tallest bar, in rows of its matrix.
_MAX_HEATMAP_ITEMS, _MAX_ANNOTATED_ITEMS = 100, 25
_MAX_LIFT_EXPONENT = 5  # The color scale covers at most 2**-5 to 2**5.


def items(data: Any, k: int = 20, *, ax: Axes | None = None) -> Axes:
    """Draw a bar chart of the most frequent items, with their supports and counts.

    Parameters
    ----------
    data : Transactions, or any input of `Transactions`
        The transactions.
    k : int, default 20
        The maximum number of items.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> items([["tea", "jam"], ["tea"], ["egg"]], k=2).get_title()
    'The 2 most frequent of 3 items'
    """
    k, transactions = validate_integer("k", k), as_transactions(data)
    counts, total_weight = transactions.item_counts(), transactions.n_transactions
    if not counts.any():
        return drawing.draw_empty_plot(ax, "No items")
    top = counts.sort_values(ascending=False, kind="stable").iloc[:k]
    labels = [format_label(item) for item in top.index]
    width, height = 5.5 + 0.075 * max(map(len, labels)), min(1.1 + 0.24 * len(top), 100)
    ax = drawing.ensure_axes(ax, width, height)
    bars = ax.barh(range(len(top)), top.to_numpy() / total_weight, color=BLUE)
    bar_labels = [f"{format_percent(count / total_weight)} ({count:,})" for count in top]
    ax.bar_label(bars, bar_labels, padding=3, fontsize=8, **PLAIN_TEXT)
    ax.set_yticks(range(len(top)), labels, fontsize=9, **PLAIN_TEXT)
    ax.set(ylim=(len(top) - 0.4, -0.6), xlim=(0, 1.22 * top.max() / total_weight))
    ax.set_xticks([tick for tick in ax.get_xticks() if tick <= min(1, ax.get_xlim()[1])])
    ax.set_xlabel(f"support: fraction of {format_count(total_weight, 'transaction')}")
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right"]].set_visible(False)
    title = drawing.format_partial_count("{} most frequent", len(top), len(counts), "item")
    return drawing.set_title(ax, title)


def lift_heatmap(data: Any, k: int = 20, *, ax: Axes | None = None) -> Axes:
    """Draw the lift of every pair of the most frequent items.

    Red cells are complements (lift above 1) and blue cells substitutes (below 1). Items are ordered
    by average-linkage clustering, so that associated items form blocks along the diagonal.

    Parameters
    ----------
    data : Transactions, or any input of `Transactions`
        The transactions.
    k : int, default 20
        The maximum number of items, limited to 100. Up to 25, each cell shows its value.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> lift_heatmap([["tea", "jam"], ["tea"], ["egg"]], k=2).get_title().splitlines()
    ['The 2 most frequent of 3 items', 'Lift of each pair']
    """
    k, transactions = min(validate_integer("k", k), _MAX_HEATMAP_ITEMS), as_transactions(data)
    counts = transactions.item_counts()
    top = counts[counts > 0].sort_values(ascending=False, kind="stable").iloc[:k]
    if len(top) < 2:
        return drawing.draw_empty_plot(ax, "No pairs of items")
    pair_counts = np.zeros((len(top), len(top)))
    pairs = list(map(set, combinations(top.index, 2)))
    pair_counts[np.triu_indices(len(top), 1)] = transactions.count_many(pairs)
    supports = top.to_numpy() / transactions.n_transactions
    lifts = (pair_counts + pair_counts.T) / np.outer(supports, top)
    order = _order_by_average_linkage(np.log2(lifts.clip(2.0**-_MAX_LIFT_EXPONENT)))
    np.fill_diagonal(lifts, np.nan)
    labels = [format_label(item, 30) for item in top.index[order]]
    side = max(3, len(top) * (0.32 if len(top) <= _MAX_ANNOTATED_ITEMS else 0.15))
    side += 0.07 * max(map(len, labels))
    ax = drawing.ensure_axes(ax, side + 1.3, side + 0.7)
    _draw_lift_matrix(ax, lifts[np.ix_(order, order)])
    ax.set_xticks(range(len(top)), labels, rotation=90, fontsize=8, **PLAIN_TEXT)
    ax.set_yticks(range(len(top)), labels, fontsize=8, **PLAIN_TEXT)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    title = drawing.format_partial_count("{} most frequent", len(top), len(counts), "item")
    return drawing.set_title(ax, title, "Lift of each pair")


def _order_by_average_linkage(similarities: np.ndarray) -> list[int]:
    """Return the leaf order of an agglomerative clustering of a symmetric matrix."""
    clusters = [[index] for index in range(len(similarities))]
    sums = similarities.copy()
    while len(clusters) > 1:
        sizes = np.array(list(map(len, clusters)))
        means = sums / np.outer(sizes, sizes)
        np.fill_diagonal(means, -np.inf)
        first, second = sorted(divmod(int(means.argmax()), len(clusters)))
        clusters[first] += clusters.pop(second)
        sums[first] += sums[second]
        sums[:, first] += sums[:, second]
        sums = np.delete(np.delete(sums, second, axis=0), second, axis=1)
    return clusters[0]


def _draw_lift_matrix(ax: Axes, lifts: np.ndarray) -> None:
    from matplotlib import colormaps, colors

    max_exponent = float(np.abs(np.log2(lifts[lifts > 0])).max(initial=1))
    limit = 2.0 ** min(max_exponent, _MAX_LIFT_EXPONENT)
    clipped = lifts.clip(1 / limit, limit)  # A logarithmic scale would mask a lift of 0.
    colormap = colormaps["RdBu_r"].with_extremes(bad="#d5d9dd")
    image = ax.imshow(clipped, colormap, colors.LogNorm(1 / limit, limit), aspect="auto")
    drawing.draw_colorbar(ax, image, "lift", extend="both")
    if len(lifts) <= _MAX_ANNOTATED_ITEMS:
        for row, column in np.argwhere(~np.isnan(lifts)):
            lift, is_dark = (
                lifts[row, column],
                abs(np.log(clipped[row, column])) > np.log(limit) / 2,
            )
            text = f"{lift:.0f}" if lift == 0 or lift >= 9.95 else f"{lift:.1f}"
            color = "white" if is_dark else drawing.DARK_GRAY
            ax.text(column, row, text, ha="center", va="center", size=7, c=color, in_layout=False)


def itemsets(
    table: pd.DataFrame, k: int = 20, *, min_len: int | None = None, ax: Axes | None = None
) -> Axes:
    """Draw an UpSet plot: a column of dots for each itemset, under a bar for its support.

    Parameters
    ----------
    table : DataFrame
        A result with the columns `itemsets` and `support`.
    k : int, default 20
        The number of itemsets, from the start of `table`.
    min_len : int, optional
        The minimum itemset length. By default 2 if `table` has more than `k` rows, otherwise 1.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bitmine as bm
    >>> itemsets(bm.closed_itemsets(bm.datasets.charm_example(), 0.5)).get_title()
    '7 itemsets'
    """
    k, min_len = validate_integer("k", k), validate_optional_integer("min_len", min_len)
    (supports,) = drawing.get_numeric_columns(table, "support")
    if "itemsets" not in table:
        raise ValueError("The table has no column 'itemsets'. For rules, use plot.rules.")
    column = as_itemset_array(table["itemsets"])
    lengths = column.flat.get_lengths()
    min_len = min_len or (2 if len(table) > k and lengths.max() > 1 else 1)
    rows = np.flatnonzero((lengths >= min_len) & np.isfinite(supports))
    condition = f" of {min_len} or more items" if min_len > 1 else ""
    if not len(rows):
        return drawing.draw_empty_plot(ax, f"No itemsets{condition}")
    sets = list(column.take(rows[:k]))
    frequencies = Counter(item for itemset in sets for item in itemset)
    shown_items = [item for item, _ in frequencies.most_common(_MAX_UPSET_ITEMS)]
    labels = [format_label(item) for item in shown_items]
    if len(frequencies) > len(shown_items):
        labels.append(f"(of {len(frequencies) - len(shown_items):,} other items)")
    width = max(0.6 + 0.4 * len(sets), 4) + 0.075 * max(map(len, labels))
    ax = drawing.ensure_axes(ax, min(width, 100), 0.8 + 0.22 * (len(labels) + _BAR_HEIGHT_ROWS + 1))
    _draw_support_bars(ax, supports[rows[:k]])
    _draw_membership_matrix(ax, sets, shown_items, len(labels))
    ticks = [-_BAR_HEIGHT_ROWS / 2, *range(1, len(labels) + 1)]
    ax.set_yticks(ticks, ["support", *labels], **PLAIN_TEXT)
    ax.get_yticklabels()[0].set_fontstyle("italic")
    ax.set(xticks=[], xlim=(-0.6, len(sets) - 0.4), ylim=(len(labels) + 0.6, -_BAR_HEIGHT_ROWS - 1))
    ax.tick_params(length=0, labelsize=9)
    ax.spines[:].set_visible(False)
    omitted_count = int((lengths < min_len).sum())
    noun = "single item" if min_len == 2 else "shorter set"
    return drawing.set_title(
        ax,
        drawing.format_partial_count("first {}", len(sets), len(rows), "itemset") + condition,
        f"{format_count(omitted_count, noun)} left out" if omitted_count else "",
    )


def _draw_support_bars(ax: Axes, supports: np.ndarray) -> None:
    heights = -_BAR_HEIGHT_ROWS * supports / (supports.max() or 1)
    ax.bar(range(len(supports)), heights, color=BLUE)
    for column, (height, support) in enumerate(zip(heights, supports, strict=True)):
        text = format_percent(support)
        ax.text(column, height - 0.15, text, ha="center", va="bottom", size=7.5, **PLAIN_TEXT)


def _draw_membership_matrix(
    ax: Axes, sets: list[Itemset], shown_items: list[Hashable], row_count: int
) -> None:
    is_member = np.array([[item in itemset for item in shown_items] for itemset in sets])
    ax.barh(range(1, row_count + 1, 2), len(sets), 1, -0.5, color=GRAY, alpha=0.12, linewidth=0)
    dots, empty_cells = (np.argwhere(mask) + np.array([0, 1]) for mask in (is_member, ~is_member))
    ax.scatter(empty_cells[:, 0], empty_cells[:, 1], s=14, c=GRAY, alpha=0.3, linewidths=0)
    ax.scatter(dots[:, 0], dots[:, 1], s=45, c=BLUE, linewidths=0, zorder=3)
    connectors = [dots[dots[:, 0] == column] for column in range(len(sets))]
    drawing.draw_polylines(ax, connectors, color=BLUE, linewidth=1.5)
    for column, itemset in enumerate(sets):
        if omitted_count := len(itemset) - is_member[column].sum():
            ax.text(column, row_count, f"+{omitted_count}", ha="center", va="center", size=7.5)
