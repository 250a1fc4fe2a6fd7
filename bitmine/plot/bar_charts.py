"""Bar charts of results with one number per itemset: subgroups, group comparisons and values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bitmine.itemsets import as_itemset_array
from bitmine.plot import drawing
from bitmine.plot.drawing import BLUE, DARK_GRAY, GRAY, ORANGE, PLAIN_TEXT, format_percent
from bitmine.runtime.arguments import validate_integer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_GROUPS = 12
_LINE_LENGTH, _MAX_LINES = 48, 2


def subgroups(result: pd.DataFrame, k: int = 20, *, ax: Axes | None = None) -> Axes:
    """Draw the mean target of each subgroup as a bar that starts at the overall mean.

    Parameters
    ----------
    result : DataFrame
        A result of `find_subgroups` or `evaluate_subgroups`, or some of its rows.
    k : int, default 20
        The maximum number of subgroups, from the top of `result`.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bitmine as bm
    >>> people = pd.DataFrame({"age": [5, 8, 30, 40], "survived": [1, 1, 0, 0]})
    >>> subgroups(bm.find_subgroups(people, "survived", min_count=1)).get_title()
    '1 subgroup'
    """
    k = validate_integer("k", k)
    means, counts = (column[:k] for column in drawing.get_numeric_columns(result, "mean", "count"))
    overall_mean = result.attrs.get("bitmine", {}).get("overall_mean")
    if overall_mean is None:
        raise ValueError(
            "result must come from find_subgroups, with the overall mean in its attrs."
        )
    if not len(result):
        return drawing.draw_empty_plot(ax, "No subgroups")
    ax = _create_rows(ax, _format_itemsets(result.head(k)))
    texts = [
        f"{_format_number(mean)} (count {count:,.0f})" if count else "count 0"
        for mean, count in zip(means, counts, strict=True)
    ]
    _draw_signed_bars(ax, np.nan_to_num(means - overall_mean), overall_mean, texts)
    ax.set_xlabel(
        f"mean of the target; the line is the overall mean, {_format_number(overall_mean)}"
    )
    title = drawing.format_partial_count("first {}", len(means), len(result), "subgroup")
    return drawing.set_title(ax, title)


def groups(result: pd.DataFrame, k: int = 5, *, ax: Axes | None = None) -> Axes:
    """Draw each itemset's support in its group beside its support in the other transactions.

    Parameters
    ----------
    result : DataFrame
        A result of `compare_groups`, or some of its rows. The first 12 groups are drawn.
    k : int, default 5
        The maximum number of itemsets per group, from the top of `result`.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bitmine as bm
    >>> baskets, shops = [["tea"]] * 9 + [["jam"]] * 9, ["Ayr"] * 9 + ["Ely"] * 9
    >>> groups(bm.compare_groups(baskets, shops, min_count=5)).get_title().splitlines()
    ['2 groups', '2 itemsets']
    """
    k = validate_integer("k", k)
    supports, other_supports = drawing.get_numeric_columns(result, "support", "other_support")
    if "group" not in result:
        raise ValueError("result must come from compare_groups, with its column 'group'.")
    if not len(result):
        return drawing.draw_empty_plot(ax, "No differences between groups")
    codes, names = result["group"].factorize(use_na_sentinel=False)
    parts = [np.flatnonzero(codes == code)[:k] for code in range(min(len(names), _MAX_GROUPS))]
    rows, labels = np.concatenate(parts), []
    positions: list[int] = []
    for name, part in zip(names, parts, strict=False):
        labels.append(drawing.format_label(name, _LINE_LENGTH))  # The group's heading.
        positions += range(len(labels), len(labels) + len(part))
        labels += _format_itemsets(result.iloc[part])
    ax = _create_rows(ax, labels)
    for heading in sorted(set(range(len(labels))) - set(positions)):
        ax.get_yticklabels()[heading].set(fontweight="bold", color=BLUE)
        ax.axhline(heading, color=GRAY, linewidth=0.5)
    for shift, widths, color, legend_label in (
        (-0.2, supports[rows], BLUE, "in the group"),
        (0.2, other_supports[rows], GRAY, "in the other transactions"),
    ):
        bars = ax.barh(np.add(positions, shift), widths, 0.4, color=color, label=legend_label)
        ax.bar_label(bars, list(map(format_percent, widths)), padding=3, fontsize=7, **PLAIN_TEXT)
    ax.set_xlim(0, 1.12 * max(supports[rows].max(), other_supports[rows].max()))
    ax.set_xticks([tick for tick in ax.get_xticks() if tick <= min(1, ax.get_xlim()[1])])
    ax.set_xlabel("support")
    ax.legend(
        loc="upper right", ncols=2, fontsize=8, borderaxespad=0, edgecolor="white", framealpha=1
    )
    return drawing.set_title(
        ax,
        drawing.format_partial_count("first {}", len(parts), len(names), "group"),
        drawing.format_partial_count(
            f"first {k:,} of each: {{}}", len(rows), len(result), "itemset"
        ),
    )


def values(result: pd.DataFrame, k: int = 20, *, ax: Axes | None = None) -> Axes:
    """Draw the value of each itemset, such as its revenue, with its count.

    Parameters
    ----------
    result : DataFrame
        Itemsets that were mined with `by="value"`, or some of them.
    k : int, default 20
        The maximum number of itemsets, from the top of `result`.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bitmine as bm
    >>> lines = pd.DataFrame({"order": [7, 7, 9], "item": list("aba"), "paid": [2, 3, 4]})
    >>> tx = bm.Transactions.from_long(lines, "order", "item", value="paid")
    >>> values(bm.closed_itemsets(tx, min_count=1, by="value"), k=1).get_title()
    'The first 1 of 2 itemsets'
    """
    k = validate_integer("k", k)
    sums, counts = (column[:k] for column in drawing.get_numeric_columns(result, "value", "count"))
    if not len(result):
        return drawing.draw_empty_plot(ax, "No itemsets")
    ax = _create_rows(ax, _format_itemsets(result.head(k)))
    texts = [
        f"{_format_number(value)} (count {count:,.0f})"
        for value, count in zip(sums, counts, strict=True)
    ]
    _draw_signed_bars(ax, np.nan_to_num(sums), 0.0, texts)
    ax.set_xlabel("value of the itemset's items, in the transactions that contain it")
    title = drawing.format_partial_count("first {}", len(sums), len(result), "itemset")
    return drawing.set_title(ax, title)


def _format_itemsets(result: pd.DataFrame) -> list[str]:
    if "itemsets" not in result or result["itemsets"].isna().any():
        raise ValueError("result needs a column 'itemsets' without missing values.")
    itemsets = as_itemset_array(result["itemsets"])
    return [drawing.format_items(itemset, _LINE_LENGTH, _MAX_LINES) for itemset in itemsets]


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e13 else f"{value:.3g}"


def _create_rows(ax: Axes | None, labels: list[str]) -> Axes:
    """Return Axes with one row for each of `labels`, from the top."""
    line_length = max(len(line) for label in labels for line in label.split("\n"))
    line_count = max(label.count("\n") for label in labels) + 1
    height = 1.2 + (0.2 + 0.1 * line_count) * len(labels)
    ax = drawing.ensure_axes(ax, 6 + 0.075 * line_length, min(height, 100))
    ax.set_yticks(range(len(labels)), labels, fontsize=9, **PLAIN_TEXT)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    return ax


def _draw_signed_bars(ax: Axes, widths: np.ndarray, baseline: float, texts: list[str]) -> None:
    """Draw one bar per row from `baseline`, with its text beyond its end."""
    colors: Any = np.where(widths < 0, ORANGE, BLUE)
    bars = ax.barh(range(len(widths)), widths, 0.7, baseline, color=colors)
    ax.bar_label(bars, texts, padding=3, fontsize=8, **PLAIN_TEXT)
    ax.axvline(baseline, color=DARK_GRAY, linewidth=1)
    low, high = min(widths.min(), 0), max(widths.max(), 0)
    has_text = np.array([widths.min() < 0, widths.max() >= 0])
    # Each side with a text gets 28% of the Axes' width.
    axis_range = ((high - low) or abs(baseline) or 1) / (1 - 0.28 * has_text.sum())
    margins = axis_range * np.where(has_text, 0.28, 0.01)
    ax.set_xlim(baseline + low - margins[0], baseline + high + margins[1])
    ax.locator_params(axis="x", nbins=6)
    ax.ticklabel_format(axis="x", useOffset=False)
