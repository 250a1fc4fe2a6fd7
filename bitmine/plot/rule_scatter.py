"""The scatter plot of association rules."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bitmine.itemsets import Itemset
from bitmine.plot import drawing
from bitmine.plot.drawing import DARK_GRAY, PLAIN_TEXT, format_items
from bitmine.rules.evaluation import get_rule_sides
from bitmine.runtime.arguments import validate_integer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_POINTS = 10_000
_GRID_SIZE = 200  # Cells per axis. A cell is smaller than a marker.
_CANDIDATES_PER_LABEL = 100
_BADGE_INCHES = 0.22
_BADGE_STYLE: dict[str, Any] = {
    "ha": "center",
    "va": "center",
    "size": 7.5,
    "color": DARK_GRAY,
    "bbox": {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": DARK_GRAY, "lw": 0.6},
    "arrowprops": {"arrowstyle": "-", "color": DARK_GRAY, "lw": 0.6, "shrinkA": 0, "shrinkB": 3},
}


def rules(
    table: pd.DataFrame,
    k: int = 8,
    *,
    x: str = "support",
    y: str = "confidence",
    color: str = "lift",
    ax: Axes | None = None,
) -> Axes:
    """Draw a point for each rule, and label the first rules with their row numbers.

    Parameters
    ----------
    table : DataFrame
        Association rules.
    k : int, default 8
        The number of rules to label. A mirror rule, which splits the items of a labeled rule
        differently, is skipped.
    x, y, color : str, default "support", "confidence", "lift"
        Numeric columns of `table`.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bitmine as bm
    >>> baskets = [["tea", "jam"], ["tea", "jam"], ["ham", "egg"]]
    >>> rules(bm.association_rules(baskets, min_count=1), k=2).get_title()
    '4 rules, the first 2 numbered'
    """
    k = validate_integer("k", k, minimum=0)
    columns = drawing.get_numeric_columns(table, x, y, color)
    is_finite = np.logical_and.reduce([np.isfinite(column) for column in columns])
    labeled_rules, has_mirror_rules = _select_labeled_rules(table, is_finite, k)
    if not is_finite.any():
        condition = f" with a finite {x}, {y} and {color}" if len(table) else ""
        return drawing.draw_empty_plot(ax, f"No rules{condition}")
    ax = drawing.ensure_axes(ax, 8, 4.8 + 0.17 * min(len(labeled_rules), 100))
    omitted_count = len(table) - np.count_nonzero(is_finite)
    finite_columns = [column[is_finite] for column in columns] if omitted_count else columns
    is_decimated = _draw_points(ax, finite_columns, (x, y, color)) < len(table) - omitted_count
    ax.set_xlabel(x, **PLAIN_TEXT)
    ax.set_ylabel(y, **PLAIN_TEXT)
    _draw_legend(ax, labeled_rules, has_mirror_rules)
    label_note = f", the first {len(labeled_rules)} numbered" if labeled_rules else ""
    drawing.set_title(
        ax,
        drawing.format_count(len(table), "rule") + label_note,
        f"Where points overlap, only the highest {color} is drawn" if is_decimated else "",
        f"{omitted_count:,} with a missing or infinite value left out" if omitted_count else "",
    )
    rows = np.array(list(labeled_rules), np.int64)
    _draw_badges(ax, np.column_stack([columns[0][rows], columns[1][rows]]), rows + 1)
    return ax


def _select_labeled_rules(
    frame: pd.DataFrame, is_drawn: np.ndarray, k: int
) -> tuple[dict[int, tuple[Itemset, Itemset]], bool]:
    """Return the sides of up to `k` rules by row, and whether a mirror rule was skipped."""
    rows = np.flatnonzero(is_drawn)[: k * _CANDIDATES_PER_LABEL]
    selected: dict[int, tuple[Itemset, Itemset]] = {}
    antecedent_by_itemset: dict[frozenset, Itemset] = {}
    has_mirror_rules = False
    for row, antecedent, consequent in zip(rows, *get_rule_sides(frame.iloc[rows]), strict=True):
        if len(selected) == k:
            break
        if antecedent_by_itemset.setdefault(antecedent | consequent, antecedent) == antecedent:
            selected[row] = antecedent, consequent
        else:
            has_mirror_rules = True
    return selected, has_mirror_rules


def _draw_legend(
    ax: Axes, labeled_rules: dict[int, tuple[Itemset, Itemset]], has_mirror_rules: bool
) -> None:
    line_length, lines = max(30, int(17 * drawing.get_size_inches(ax)[0])), []
    for row, (antecedent, consequent) in labeled_rules.items():
        right = format_items(consequent, line_length // 2)
        lines.append(f"{row + 1}  {format_items(antecedent, line_length - len(right))}  →  {right}")
    if has_mirror_rules:
        lines.append("Mirror rules are not numbered.")
    text, anchor = "\n".join(lines), ("axes fraction", ax.xaxis.label)
    ax.annotate(text, (0, 0), (0, -6), anchor, "offset points", va="top", size=8, **PLAIN_TEXT)


def _draw_points(ax: Axes, columns: list[np.ndarray], names: tuple[str, str, str]) -> int:
    """Draw the x, y and color `columns`, and return the number of points after decimation."""
    x, y, colors = columns
    x_scale, y_scale, color_scale = map(drawing.choose_scale, columns, names)
    rows = np.arange(len(x))
    if len(rows) > _MAX_POINTS:
        cells = _compute_grid_indices(x, x_scale) * _GRID_SIZE + _compute_grid_indices(y, y_scale)
        rows = _find_argmax_per_cell(cells, colors)
    rows = rows[colors[rows].argsort(kind="stable")]
    area, colormap = float(np.clip(900 / np.sqrt(len(rows)), 9, 40)), drawing.create_colormap()
    points = ax.scatter(x[rows], y[rows], area, colors[rows], cmap=colormap, norm=color_scale, lw=0)
    points.set_rasterized(len(rows) > _MAX_POINTS // 10)  # Keeps PDF and SVG files fast to open.
    ax.set(xscale=x_scale, yscale=y_scale)
    ax.margins(0.06, 0.08)
    drawing.set_decimal_ticks(ax.xaxis)
    drawing.set_decimal_ticks(ax.yaxis)
    ax.spines[["top", "right"]].set_visible(False)
    drawing.draw_colorbar(ax, points, names[2])
    return len(rows)


def _compute_grid_indices(values: np.ndarray, scale: str) -> np.ndarray:
    scaled = np.log(values) if scale == "log" else values
    return ((scaled - scaled.min()) * ((_GRID_SIZE - 1) / (np.ptp(scaled) or 1))).astype(np.int32)


def _find_argmax_per_cell(cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    maxima, rows = np.full(_GRID_SIZE**2, -np.inf), np.full(_GRID_SIZE**2, -1)
    np.maximum.at(maxima, cells, values)
    maximal_rows = np.flatnonzero(values == maxima[cells])
    rows[cells[maximal_rows]] = maximal_rows
    return rows[rows >= 0]


def _draw_badges(ax: Axes, points: np.ndarray, row_numbers: np.ndarray) -> None:
    """Draw each number at the nearest position on a spiral that covers no other label or point."""
    ax.autoscale_view()
    drawing.apply_layout(ax)
    positions = (ax.transData.transform(points) - ax.bbox.min) / ax.figure.dpi
    size, steps = drawing.get_size_inches(ax), np.arange(400)
    spiral = (0.25 + 0.006 * steps) * np.exp(1j * (0.8 + 2.4 * steps))
    offsets, occupied = np.column_stack([spiral.real, spiral.imag]), list(positions)
    for point, position, row_number in zip(points, positions, row_numbers, strict=True):
        candidates = position + offsets
        clearances = np.linalg.norm(candidates[:, None] - np.array(occupied), axis=2).min(axis=1)
        is_inside = (abs(candidates - size / 2) < (size - _BADGE_INCHES) / 2).all(axis=1)
        best = np.argmax(is_inside & (clearances > _BADGE_INCHES))
        occupied.append(candidates[best])
        offset_points = tuple(72 * offsets[best])
        ax.annotate(str(row_number), point, offset_points, "data", "offset points", **_BADGE_STYLE)
    ax.plot(*points.T, "o", markersize=6, markerfacecolor="none", c=DARK_GRAY, markeredgewidth=0.8)
