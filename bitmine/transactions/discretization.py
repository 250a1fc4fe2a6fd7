"""Discretization of numeric columns: bin edges, bin labels, and the comparison of two binnings.

Bins are closed on the right, and the outer ones are unbounded. A label states its edges exactly,
so equal labels always denote equal intervals.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

# An edge is rounded, for a shorter label, if that moves at most this fraction of a bin's rows.
_ROUNDING_FRACTION = 0.01
_NUMBER = r"-?(?:\d+(?:\.\d+)?(?:e[-+]\d+)?|inf)"
_LABEL_PATTERNS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rf"(?:(?P<low>{_NUMBER})<)?(?P<column>.+)<=(?P<high>{_NUMBER})",
        rf"(?P<column>.+)>(?P<low>{_NUMBER})",
        rf"(?P<column>.+)=(?P<value>{_NUMBER}|True|False)",
        rf"(?P<column>.+)=[(\[](?P<low>{_NUMBER}), (?P<high>{_NUMBER})[)\]]",  # From pd.cut.
    )
]


def compute_quantile_edges(values: np.ndarray, weights: np.ndarray, bin_count: int) -> list[Any]:
    """Return the edges of about `bin_count` bins of equal weight, for sorted distinct `values`.

    A value that would fill a bin gets its own. The ranges between such values share the other bins.
    """
    if len(values) <= bin_count:
        return values[:-1].tolist()
    totals = np.concatenate([[0], weights.cumsum()])
    dominant = np.flatnonzero(weights >= totals[-1] / bin_count)
    bin_weight = (totals[-1] - weights[dominant].sum()) / max(1, bin_count - len(dominant))
    bounds = sorted({0, *dominant, *(dominant + 1), len(values)})
    tolerances = dict.fromkeys(bounds[1:-1], 0.0)  # By the number of values below each edge.
    for start, stop in pairwise(bounds):
        part_count = 1 if start in dominant else round((totals[stop] - totals[start]) / bin_weight)
        for target in np.linspace(totals[start], totals[stop], part_count + 1)[1:-1]:
            rank = np.searchsorted(totals, target)
            if rank < stop:
                tolerances[rank] = bin_weight * _ROUNDING_FRACTION
    return sorted({_round_edge(values, totals, *pair) for pair in tolerances.items()})


def _round_edge(values: np.ndarray, totals: np.ndarray, rank: int, tolerance: float) -> Any:
    exact_edge = values[rank - 1].item()
    for digit_count in range(3, 17) if values.dtype.kind == "f" else ():
        edge = float(f"{exact_edge:.{digit_count}g}")
        new_rank = np.searchsorted(values, values.dtype.type(edge), "right")
        if abs(totals[new_rank] - totals[rank]) <= tolerance:
            return edge
    return exact_edge


def assign_bins(values: np.ndarray, edges: list[Any]) -> np.ndarray:
    # The float32 value 0.1 exceeds the float64 one, but belongs to the bin `<= 0.1`.
    edge_array = np.array(edges, values.dtype if values.dtype.kind == "f" else None)
    return np.searchsorted(edge_array, values)


def format_bin_labels(column: str, edges: list[Any]) -> list[str]:
    texts = [format_value(edge) for edge in edges]
    inner_labels = [f"{low}<{column}<={high}" for low, high in pairwise(texts)]
    return [f"{column}<={texts[0]}", *inner_labels, f"{column}>{texts[-1]}"]


def format_value(value: Any) -> str:
    """Format 3.0 as "3", so that a label does not depend on whether its column has NaN."""
    if isinstance(value, float | np.floating) and abs(float(value)) < 1e16 and value.is_integer():
        return str(int(value))
    return str(value)


class _LabeledInterval(NamedTuple):
    """The numbers above `low` and up to `high`, or the one number that equals both."""

    label: str
    low: float
    high: float

    def conflicts_with(self, other: "_LabeledInterval") -> bool:
        """Return whether rows with one of the two labels may be meant by the other too."""
        if self.low == self.high and other.low == other.high:  # Such as "x=True" and "x=1".
            return self.label.endswith("e") != other.label.endswith("e")
        if self.low == self.high:
            return other.low < self.low <= other.high
        if other.low == other.high:
            return other.conflicts_with(self)
        return self.low < other.high and other.low < self.high


def _parse_intervals(labels: Iterable[Hashable]) -> dict[str, list[_LabeledInterval]]:
    """Return the labels that denote a number or a bin, by column."""
    intervals = defaultdict(list)
    for label in labels:
        if isinstance(label, str) and ("=" in label or ">" in label):
            matches = (pattern.fullmatch(label) for pattern in _LABEL_PATTERNS)
            if match := next(filter(None, matches), None):
                groups = match.groupdict()
                value = {"True": "1", "False": "0"}.get(
                    groups.get("value", ""), groups.get("value")
                )
                low = value or groups.get("low") or -math.inf
                high = value or groups.get("high") or math.inf
                intervals[groups["column"]].append(_LabeledInterval(label, float(low), float(high)))
    return intervals


def check_same_bins(
    labels: Iterable[Hashable], items: Iterable[Hashable], siblings: Iterable[Hashable] = ()
) -> None:
    """Raise if one of `labels` is missing from `items` only because they were encoded differently.

    That is the case if it overlaps one of their bins, or is `x=True` where they have `x=1`. Items
    from the same data as `labels`, of which `siblings` lists more, may overlap them.
    """
    labels, items = dict.fromkeys(labels), dict.fromkeys(items)
    unknown = _parse_intervals(label for label in labels if label not in items)
    if not unknown:
        return
    same_source = {*labels, *siblings}
    for column, actuals in _parse_intervals(i for i in items if i not in same_source).items():
        # Of the single values, only 0 and 1 can conflict with another single value.
        ranges = [actual for actual in actuals if actual.low != actual.high or actual.low in (0, 1)]
        for expected in unknown.get(column, ()):
            candidates = ranges if expected.low == expected.high else actuals
            for actual in filter(expected.conflicts_with, candidates):
                raise ValueError(
                    f"These rows were encoded differently: they have {actual.label!r}, not "
                    f"{expected.label!r}. Read them as the first rows were read, with "
                    "first_transactions.encode(frame)."
                )
