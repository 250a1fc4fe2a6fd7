"""The bipartite graph of association rules and their items."""

from __future__ import annotations

import textwrap
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bitmine.plot import drawing
from bitmine.plot.drawing import DARK_GRAY, GRAY, format_label
from bitmine.plot.graph_layout import compute_layered_layout, compute_stress_layout, route_edge
from bitmine.rules.evaluation import get_rule_sides
from bitmine.runtime.arguments import validate_integer

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

_MAX_RULES, _MAX_ITEMS = 100, 60
_MAX_DIAMETER_POINTS, _MIN_DIAMETER_POINTS = 16, 6
_BOX_PADDING_INCHES = 0.07


class _RuleItemGraph(NamedTuple):
    """Nodes 0 to `rule_count - 1` are rules, and the following ones are `items`."""

    rule_count: int
    items: list[Hashable]
    edges: np.ndarray  # Rows of (antecedent item, rule), then of (rule, consequent item).
    has_single_consequent: bool


def graph(rules: pd.DataFrame, k: int = 20, *, color: str = "lift", ax: Axes | None = None) -> Axes:
    """Draw rules as dots, with lines from their antecedents and arrows to their consequents.

    A dot's area is proportional to the rule's support. Edges are routed around other nodes. Rules
    that all have the same consequent are laid out in columns: antecedents, rules, consequent.

    Parameters
    ----------
    rules : DataFrame
        Association rules.
    k : int, default 20
        The number of rules, from the start of `rules`. The limits are 100 rules and 60 items.
    color : str, default "lift"
        The numeric column that colors the dots.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bitmine as bm
    >>> ax = graph(bm.association_rules([["tea", "jam"], ["tea", "jam"], ["egg"]], min_count=2))
    >>> sorted(filter(None, (text.get_text() for text in ax.texts)))
    ['jam', 'tea']
    """
    k = validate_integer("k", k)
    supports, colors = drawing.get_numeric_columns(rules, "support", color)
    rule_count, items, edges, is_layered = _build_graph(rules.head(min(k, _MAX_RULES)))
    if not rule_count:
        title = f"The first rule has over {_MAX_ITEMS} items" if len(rules) else "No rules"
        return drawing.draw_empty_plot(ax, title)
    labels = [format_label(item, 44) for item in items]
    if is_layered:
        width = 6 + 0.13 * max(map(len, labels))
        ax = drawing.ensure_axes(ax, width, max(3, 1 + 0.25 * max(len(items), rule_count)))
    else:
        labels = [textwrap.fill(label, 18, break_long_words=False) for label in labels]
        width = float(np.clip(1.6 * np.sqrt(len(items) + rule_count), 6, 20))
        ax = drawing.ensure_axes(ax, width, 0.68 * width)
    supports = np.nan_to_num(supports[:rule_count])
    diameters = _MAX_DIAMETER_POINTS * np.sqrt(supports / (supports.max() or 1))
    diameters = diameters.clip(_MIN_DIAMETER_POINTS)
    dots = _draw_dots(ax, diameters, colors[:rule_count], color)
    ax.set_axis_off()
    max_support = drawing.format_percent(supports.max())
    drawing.set_title(
        ax,
        drawing.format_partial_count("first {}", rule_count, len(rules), "rule"),
        f"antecedents — ● → consequent; dot area is support, up to {max_support}",
    )
    drawing.apply_layout(ax)  # From here on, one data unit is one inch.
    canvas_size = drawing.get_size_inches(ax)
    boxes = [drawing.draw_text_box(ax, (0, 0), label) for label in labels]
    text_sizes = np.array([box.get_window_extent().size for box in boxes]) / ax.figure.dpi
    sizes = np.r_[np.column_stack([diameters, diameters]) / 72, text_sizes + _BOX_PADDING_INCHES]
    if is_layered:
        layers = np.zeros(len(sizes), np.int64)
        layers[:rule_count], layers[edges[edges[:, 0] < rule_count, 1]] = 1, 2
        centers = compute_layered_layout(edges, layers, sizes, canvas_size)
        # Each edge joins the facing sides of adjacent columns, so it crosses no node.
        paths = list(centers[edges] + sizes[edges] * [[0.5, 0], [-0.5, 0]])
    else:
        centers = compute_stress_layout(edges, sizes, canvas_size)
        paths = [_clip_path(route_edge(edge, centers, sizes), sizes[edge[1]]) for edge in edges]
    dots.set_offsets(centers[:rule_count])
    for box, center in zip(boxes, centers[rule_count:], strict=True):
        box.set(position=center, in_layout=False)
    antecedent_edge_count = np.count_nonzero(edges[:, 1] < rule_count)
    drawing.draw_polylines(ax, paths[:antecedent_edge_count], color=GRAY, lw=0.8, zorder=1)
    _draw_arrows(ax, paths[antecedent_edge_count:])
    ax.set(xlim=(0, canvas_size[0]), ylim=(0, canvas_size[1]))
    return ax


def _build_graph(rules: pd.DataFrame) -> _RuleItemGraph:
    """Build the graph of the longest prefix of `rules` that has at most `_MAX_ITEMS` items."""
    items: dict[Hashable, None] = {}
    antecedents, consequents = [], []
    for antecedent, consequent in zip(*get_rule_sides(rules), strict=True):
        if len(items.keys() | antecedent | consequent) > _MAX_ITEMS:
            break
        items |= dict.fromkeys([*antecedent, *consequent])
        antecedents.append(antecedent)
        consequents.append(consequent)
    nodes = {item: node for node, item in enumerate(items, len(antecedents))}
    edges = [(nodes[item], rule) for rule, side in enumerate(antecedents) for item in side]
    edges += [(rule, nodes[item]) for rule, side in enumerate(consequents) for item in side]
    return _RuleItemGraph(len(antecedents), list(items), np.array(edges), len({*consequents}) == 1)


def _clip_path(path: np.ndarray, target_size: np.ndarray) -> np.ndarray:
    """Shorten a path that ends at the center of an item's box to end at its border."""
    direction = path[-2] - path[-1]
    normalized = abs(direction) / (target_size / 2)
    is_square = target_size[0] == target_size[1]  # A dot, which covers the end of the path.
    end = path[-1] if is_square else path[-1] + direction / max(1, normalized.max())
    return np.vstack([path[:-1], end])


def _draw_arrows(ax: Axes, paths: list[np.ndarray]) -> None:
    from matplotlib.patches import FancyArrowPatch
    from matplotlib.path import Path

    style: dict[str, Any] = {"color": DARK_GRAY, "lw": 0.7, "zorder": 2}
    for path in paths:
        ax.add_patch(FancyArrowPatch(path=Path(path), arrowstyle="-|>", mutation_scale=9, **style))


def _draw_dots(ax: Axes, diameters: np.ndarray, colors: np.ndarray, name: str) -> PathCollection:
    """Draw the dots at the origin. One whose color value is not finite is unfilled."""
    style: dict[str, Any] = {"cmap": drawing.create_colormap(), "ec": DARK_GRAY, "lw": 0.5}
    norm, zeros = drawing.choose_scale(colors[np.isfinite(colors)], name), np.zeros(len(diameters))
    dots = ax.scatter(
        zeros, zeros, diameters**2, colors, norm=norm, plotnonfinite=True, zorder=4, **style
    )
    drawing.draw_colorbar(ax, dots, name)
    return dots
