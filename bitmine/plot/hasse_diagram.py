"""The Hasse diagram of closed itemsets."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bitmine.itemsets import Itemset
from bitmine.itemsets.labels import to_item_list
from bitmine.lattice import Lattice
from bitmine.plot import drawing
from bitmine.plot.drawing import format_items
from bitmine.runtime.arguments import validate_integer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CANDIDATES = 3000
_MAX_LINES_PER_BOX = 4


class _HasseNode(NamedTuple):
    itemset: Itemset
    support_count: int
    level: int
    lower_covers: list[int]  # The node indices of the maximal closed proper subsets.


def lattice(
    lattice: Lattice | pd.DataFrame,
    *,
    include: Any = (),
    width: int = 5,
    depth: int = 5,
    ax: Axes | None = None,
) -> Axes:
    """Draw the most frequent closed itemsets, each connected to its maximal closed subsets.

    An itemset is drawn only if all its closed subsets that contain `include` are, so every edge of
    the diagram is an edge of the lattice.

    Parameters
    ----------
    lattice : Lattice or DataFrame
        A lattice, or a complete table of closed itemsets.
    include : item or iterable of items, optional
        Draw only the itemsets that contain all of these.
    width : int, default 5
        The maximum number of itemsets per level.
    depth : int, default 5
        The maximum number of levels.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bitmine as bm
    >>> lattice(bm.Lattice(bm.closed_itemsets(bm.datasets.charm_example(), 0.5))).get_title()
    '7 closed itemsets'
    """
    width, depth = validate_integer("width", width), validate_integer("depth", depth)
    lattice = lattice if isinstance(lattice, Lattice) else Lattice(lattice)
    frame, include = lattice.to_frame(), to_item_list(include)
    rows = np.flatnonzero(frame["itemsets"].sets.contains(include))
    condition = f" with {format_items(include, 50)}" if include else ""
    if not len(rows):
        return drawing.draw_empty_plot(ax, f"No closed itemsets{condition}")
    nodes = _select_nodes(frame.iloc[rows[:_MAX_CANDIDATES]], width, depth)
    level_sizes = np.bincount([node.level for node in nodes])
    max_label_length = max(len(format_items(node.itemset, 26)) for node in nodes)
    width_inches = max(1.0, 0.3 + 0.065 * max_label_length) * level_sizes.max()
    ax = drawing.ensure_axes(ax, max(5, width_inches), 0.6 + 1.25 * len(level_sizes))
    line_length = max(8, int(drawing.get_size_inches(ax)[0] / level_sizes.max() / 0.058))
    _draw_diagram(ax, nodes, _format_nodes(nodes, line_length, lattice.n_transactions))
    title = drawing.format_count(len(rows), "closed itemset") + condition
    if len(nodes) == len(rows):
        return drawing.set_title(ax, title)
    return drawing.set_title(
        ax, f"{len(nodes)} of {title}", "The most frequent that fit, each above its subsets"
    )


def _select_nodes(frame: pd.DataFrame, width: int, depth: int) -> list[_HasseNode]:
    """`frame` is in result order, where each closed itemset follows its closed subsets."""
    nodes: list[_HasseNode] = []
    omitted: list[Itemset] = []
    level_sizes = [0] * depth + [width]
    for itemset, count in zip(frame["itemsets"], frame["count"].tolist(), strict=True):
        if any(map(itemset.issuperset, omitted)):
            continue
        subsets = [index for index, node in enumerate(nodes) if node.itemset < itemset]
        level = 1 + max((nodes[index].level for index in subsets), default=-1)
        if level_sizes[level] == width:
            omitted.append(itemset)
            continue
        non_maximal = {lower for index in subsets for lower in nodes[index].lower_covers}
        lower_covers = [index for index in subsets if index not in non_maximal]
        nodes.append(_HasseNode(itemset, count, level, lower_covers))
        level_sizes[level] += 1
    return nodes


def _format_nodes(nodes: list[_HasseNode], line_length: int, total_weight: int) -> list[str]:
    frequencies = Counter(item for node in nodes for item in node.itemset)
    labels = []
    for node in nodes:
        text = format_items(node.itemset, line_length, _MAX_LINES_PER_BOX)
        if text.count("\n") >= _MAX_LINES_PER_BOX:  # Truncated: show the most distinctive items.
            rarest_first = sorted(node.itemset, key=frequencies.__getitem__)
            text = format_items(rarest_first, line_length, _MAX_LINES_PER_BOX - 1)
        support = drawing.format_percent(node.support_count / total_weight)
        labels.append(f"{text}\n{node.support_count:,} ({support})")
    return labels


def _compute_coordinates(nodes: list[_HasseNode]) -> np.ndarray:
    """Order each level by the barycenter heuristic, which reduces edge crossings."""
    levels = np.array([node.level for node in nodes])
    adjacency = np.eye(len(nodes)) * 1e-3
    for index, node in enumerate(nodes):
        adjacency[index, node.lower_covers] = adjacency[node.lower_covers, index] = 1
    x, max_size = np.zeros(len(nodes)), np.bincount(levels).max()
    for level in [*range(levels.max() + 1)] * 4:
        row = np.flatnonzero(levels == level)
        order = np.argsort(adjacency[row] @ x / adjacency[row].sum(axis=1), kind="stable")
        x[row[order]] = (np.arange(len(row)) - (len(row) - 1) / 2) / (max_size + len(row)) * 2
    return np.column_stack([x, levels])


def _draw_diagram(ax: Axes, nodes: list[_HasseNode], labels: list[str]) -> None:
    centers = _compute_coordinates(nodes)
    boxes = [drawing.draw_text_box(ax, *box) for box in zip(centers, labels, strict=True)]
    # An edge runs from the top of one box to the bottom of another, so that it does not appear to
    # end at a box that it passes behind.
    style = {"arrowstyle": "-", "color": drawing.GRAY, "lw": 0.9, "shrinkA": 0, "shrinkB": 0}
    for box, node in zip(boxes, nodes, strict=True):
        for index in node.lower_covers:
            ax.annotate("", (0.5, 0), (0.5, 1), box, boxes[index], style, zorder=1)
    ax.set(xlim=(-0.5, 0.5), ylim=(-0.4, centers[:, 1].max() + 0.4))
    ax.set_axis_off()
