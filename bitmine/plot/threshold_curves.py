"""Itemset counts as a function of the support threshold, computed under a timeout."""

from __future__ import annotations

import math
import numbers
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bitmine.algorithms import Charm
from bitmine.algorithms.collectors import HistogramCollector
from bitmine.algorithms.problem import Family
from bitmine.errors import ResultTooLarge
from bitmine.jit import measure_compilation
from bitmine.mining.collection import collect_itemsets
from bitmine.mining.query import ItemsetQuery
from bitmine.mining.thresholds import resolve_min_count
from bitmine.plot import drawing
from bitmine.plot.drawing import BLUE, GREEN, ORANGE
from bitmine.runtime import ExecutionContext
from bitmine.runtime.context import DeadlineExceededError
from bitmine.transactions import as_transactions
from bitmine.transactions.database import TransactionDatabase

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ITEMSET_COUNT = 1e9  # A curve ends once it exceeds this.
# Steps decrease log(min_count), and are sized to multiply the work by _TARGET_GROWTH.
_INITIAL_STEP, _MAX_STEP, _MAX_STEP_FOR_MAXIMAL = 0.1, 0.7, 0.3
_TARGET_GROWTH = 4
_INITIAL_ITEM_COUNT = 16  # The number of items that are frequent at the first threshold.
# Curves often coincide, so the line widths differ. Maximal counts are known only at the markers.
_LINE_STYLES: dict[Family, dict[str, Any]] = {
    "frequent": {"color": ORANGE, "linewidth": 3.5, "drawstyle": "steps-post"},
    "closed": {"color": BLUE, "linewidth": 1.5, "drawstyle": "steps-post"},
    "maximal": {"color": GREEN, "linewidth": 1, "linestyle": ":", "marker": "o", "markersize": 3},
}


class CountCurve(NamedTuple):
    """The number of itemsets at each of a descending sequence of thresholds."""

    min_counts: np.ndarray
    itemset_counts: np.ndarray
    is_timed_out: bool = False


def thresholds(data: Any, *, seconds: float = 3.0, ax: Axes | None = None) -> Axes:
    """Draw the exact numbers of frequent, closed and maximal itemsets against `min_support`.

    Each curve ends at a count of 1, above a billion itemsets, or when it times out.

    Parameters
    ----------
    data : Transactions, or any input of `Transactions`
        The transactions.
    seconds : float, default 3.0
        The timeout of the three curves together, excluding compilation.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = thresholds([["tea", "jam"], ["tea"], ["egg"]])
    >>> {line.get_label(): int(line.get_ydata()[-1]) for line in ax.lines}
    {'frequent': 4, 'closed': 3, 'maximal': 2}
    """
    if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real):
        raise TypeError(f"seconds must be a number, not {seconds!r}")
    if not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be positive and finite, not {seconds!r}")
    transactions = as_transactions(data)
    database = transactions.database
    if not database.support_counts.any():
        return drawing.draw_empty_plot(ax, "No items")
    ax, total_weight = drawing.ensure_axes(ax, 7.5, 4.8), database.total_weight
    with ExecutionContext(progress=False) as context:
        curves = sweep_thresholds(database, float(seconds), context, transactions.parent_ids)
    min_counts = np.concatenate([curve.min_counts for curve in curves.values()])
    if not len(min_counts):
        return drawing.draw_empty_plot(ax, f"No count finished in {seconds:g} s: increase seconds")
    timeout_points = []
    for family, curve in curves.items():
        supports = curve.min_counts / total_weight
        ax.plot(supports, curve.itemset_counts, label=family, **_LINE_STYLES[family])
        if curve.is_timed_out and len(supports):
            timeout_points.append((supports[-1], curve.itemset_counts[-1]))
    if timeout_points:
        x, y = np.transpose(timeout_points)
        ax.scatter(x, y, 45, "black", marker="x", zorder=3, label="timeout")
    max_count = max(curve.itemset_counts.max(initial=1) for curve in curves.values())
    y_limits = 0.7, min(3 * max_count, MAX_ITEMSET_COUNT)
    ax.set(xscale=drawing.choose_scale(min_counts), yscale="log", ylim=y_limits)
    _label_axes(ax, total_weight)
    return drawing.set_title(ax, "Number of itemsets by support threshold")


def _label_axes(ax: Axes, total_weight: int) -> None:
    def format_tick(support: float, _: float) -> str:
        if not 0 < (support := float(f"{support:.9g}")) <= 1:
            return ""
        min_count = resolve_min_count(support, None, total_weight)
        return f"{drawing.format_decimal(support)}\n({min_count:,})"

    drawing.set_decimal_ticks(ax.xaxis)
    drawing.set_decimal_ticks(ax.yaxis)
    ax.xaxis.set_major_formatter(format_tick)
    ax.set(xlabel="min_support (min_count)", ylabel="itemsets")
    ax.grid(alpha=0.25)
    ax.legend(loc="upper right")


def sweep_thresholds(
    database: TransactionDatabase,
    timeout_seconds: float,
    context: ExecutionContext,
    parent_ids: np.ndarray | None = None,
) -> dict[Family, CountCurve]:
    """Compute a curve per family. Time that one family does not use passes to the later ones."""
    curves: dict[Family, CountCurve] = {}
    item_counts = np.sort(database.support_counts[database.support_counts > 0])
    initial_min_count = int(item_counts[-_INITIAL_ITEM_COUNT:][0])
    for index, family in enumerate(_LINE_STYLES):
        sweep = _ThresholdSweep(database, family, context, parent_ids)
        family_seconds = timeout_seconds / (len(_LINE_STYLES) - index)
        curves[family] = sweep.compute_curve(initial_min_count, family_seconds)
        # One histogram gives the curve at all higher thresholds, except for maximal itemsets.
        # Closed itemsets are a subset of the frequent ones, so they start where those ended.
        last_min_count = curves[family].min_counts.min(initial=item_counts[-1])
        initial_min_count = int(last_min_count if family == "frequent" else item_counts[-1])
        timeout_seconds -= sweep.elapsed_seconds
    return curves


class _ThresholdSweep:
    """Counts one family at decreasing thresholds, with an adaptive step size."""

    def __init__(
        self,
        database: TransactionDatabase,
        family: Family,
        context: ExecutionContext,
        parent_ids: np.ndarray | None,
    ) -> None:
        self._parent_ids = parent_ids
        self._database, self._family, self._context = database, family, context
        self.elapsed_seconds = 0.0

    def compute_curve(self, min_count: int, timeout_seconds: float) -> CountCurve:
        max_step = _MAX_STEP_FOR_MAXIMAL if self._family == "maximal" else _MAX_STEP
        curve = CountCurve(np.empty(0, np.int64), np.empty(0))
        last_completed, last_failed = int(self._database.support_counts.max()) + 1, 0
        step, node_count = _INITIAL_STEP, 0
        while last_failed < min_count and self.elapsed_seconds < timeout_seconds:
            # An attempt that times out leaves time for another at a higher threshold.
            attempt_seconds = 0.65 * timeout_seconds - 0.6 * self.elapsed_seconds
            cells = self._compute_histogram(min_count, attempt_seconds)
            if cells is None:
                last_failed, step = min_count, math.log(last_completed / min_count) / 3
            else:
                curve = self._extend_curve(curve, min_count, cells)
                if curve.itemset_counts[-1:].sum() >= MAX_ITEMSET_COUNT:
                    return curve
                previous_node_count, node_count = node_count, max(cells[3].sum(), 1)
                growth = node_count / previous_node_count if previous_node_count else 1
                step *= math.log(_TARGET_GROWTH) / math.log(max(growth, 2))
                last_completed, step = min_count, min(step, max_step)
            proposed_min_count = max(last_failed + 1, round(last_completed * math.exp(-step)))
            min_count = min(last_completed - 1, proposed_min_count)
        return curve._replace(is_timed_out=last_completed > 1)

    def _extend_curve(self, curve: CountCurve, min_count: int, cells: np.ndarray) -> CountCurve:
        counts, lengths, perfect_extension_counts, frequencies = cells[:, ::-1]
        subset_counts = 2.0 ** np.minimum(perfect_extension_counts, 200) - (lengths == 0)
        totals = np.cumsum(frequencies * subset_counts)
        if self._family == "maximal":  # Maximality depends on the threshold.
            return CountCurve(
                np.r_[curve.min_counts, min_count], np.r_[curve.itemset_counts, totals[-1]]
            )
        counts, totals = np.r_[counts, min_count], np.r_[totals, totals[-1]]
        is_last_of_count = np.r_[counts[1:] != counts[:-1], True] & (totals > 0)
        return CountCurve(counts[is_last_of_count], totals[is_last_of_count])

    def _compute_histogram(self, min_count: int, timeout_seconds: float) -> np.ndarray | None:
        """Return the histogram's cells, or None on a timeout. Compilation time is excluded."""
        query = ItemsetQuery(
            self._family,
            None,
            min_count,
            None,
            1,
            None,
            (),
            np.empty(0, np.int64),
            self._parent_ids,
        )
        while True:
            start_time, cells = time.monotonic(), None
            with (
                suppress(DeadlineExceededError, ResultTooLarge),
                measure_compilation() as get_compile_seconds,
                self._context.create_child_context(timeout_seconds=timeout_seconds) as context,
            ):
                histogram = HistogramCollector(min_count, 1, self._database.item_count, context)
                collect_itemsets(query, self._database, Charm(), histogram, context)
                cells = histogram.merge_cells()
            compile_seconds = get_compile_seconds()
            self.elapsed_seconds += time.monotonic() - start_time - compile_seconds
            if cells is not None or compile_seconds < timeout_seconds / 2:
                return cells
