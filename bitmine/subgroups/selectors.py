"""Selectors: the conditions that subgroups are made of, and the rows that each one covers."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bitmine.itemsets.labels import normalize_label
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.runtime import ExecutionContext
from bitmine.transactions.database import unpack_bitsets
from bitmine.transactions.discretization import format_value
from bitmine.transactions.frames import factorize_column

_MAX_LINEAR_SEARCH_THRESHOLDS = 128  # Up to here, vectorised comparisons beat a binary search.
_COMPARISONS = {"<=": np.less_equal, ">": np.greater, "=": np.equal}


class BinnedColumn(NamedTuple):
    """A column as bin numbers from 1. Bin 0 has the missing and the infrequent values."""

    codes: np.ndarray
    labels: list[str]  # Of its selectors.
    ranges: list[tuple[int, int]]  # Each selector covers the bins in (low, high].
    is_ordered: bool  # The selectors are `<=` at each threshold, and then `>` at each.


@dataclass(frozen=True)
class ColumnSelectors:
    """The selectors of a table, numbered by column and then within each column."""

    labels: pd.Index
    groups: np.ndarray  # Selectors of one group exclude or imply each other.
    codes: np.ndarray  # The bins, in the shape (column_count, row_count).
    ranges: np.ndarray  # Per selector: its column, and its bins (low, high].
    is_ordered: list[bool]  # Per column.

    def get_cover(self, selector: int) -> np.ndarray:
        column, low, high = self.ranges[selector].tolist()
        codes = self.codes[column]
        return codes == high if high == low + 1 else (codes > low) & (codes <= high)

    def take_rows(self, rows: np.ndarray, context: ExecutionContext) -> Self:
        codes = context.allocate((len(self.codes), len(rows)), self.codes.dtype)
        return replace(self, codes=self.codes.take(rows, axis=1, out=codes, mode="clip"))

    def get_bitsets(self, context: ExecutionContext) -> np.ndarray:
        covers = map(self.get_cover, range(len(self.labels)))
        return pack_covers(covers, len(self.labels), self.codes.shape[1], context)


@dataclass(frozen=True)
class ItemSelectors:
    """The items of `Transactions`, as selectors.

    The ranges `groups:group_stops` of two items overlap only if one is an ancestor of the other.
    """

    labels: pd.Index
    groups: np.ndarray
    group_stops: np.ndarray
    bitsets: np.ndarray
    row_count: int

    def get_cover(self, selector: int) -> np.ndarray:
        return unpack_bitsets(self.bitsets[selector], self.row_count)

    def take_rows(self, rows: np.ndarray, context: ExecutionContext) -> Self:
        covers = (self.get_cover(selector)[rows] for selector in range(len(self.labels)))
        bitsets = pack_covers(covers, len(self.labels), len(rows), context)
        return replace(self, bitsets=bitsets, row_count=len(rows))

    def get_bitsets(self, context: ExecutionContext) -> np.ndarray:
        return self.bitsets


type Selectors = ColumnSelectors | ItemSelectors


def pack_covers(
    covers: Iterable[np.ndarray], cover_count: int, row_count: int, context: ExecutionContext
) -> np.ndarray:
    """Return Boolean arrays of `row_count` elements as padded bitsets."""
    bitsets = context.allocate_zeros((cover_count, get_bitset_word_count(row_count)), np.uint64)
    for bitset, cover in zip(bitsets.view(np.uint8), covers, strict=True):
        context.check_cancelled()
        bitset[: -(-row_count // 8)] = np.packbits(cover, bitorder="little")
    return bitsets


def build_column_selectors(
    table_columns: list[pd.Series],
    row_count: int,
    weights: np.ndarray | None,
    max_thresholds: int,
    min_count: int,
    context: ExecutionContext,
) -> ColumnSelectors:
    def bin_column(column: pd.Series) -> BinnedColumn:
        ordered = _get_ordered_values(column)
        if ordered is None:
            return _bin_categories(column, weights, min_count)
        return _bin_ordered_values(column, *ordered, weights, max_thresholds)

    columns = context.map_tasks(bin_column, table_columns)
    columns = [column for column in columns if column.labels]
    labels = pd.Index([label for column in columns for label in column.labels], object)
    if not labels.is_unique:
        raise ValueError(
            f"Two columns give the selector {labels[labels.duplicated()][0]!r}. Rename one."
        )
    code_dtype = np.result_type(np.uint8, *{column.codes.dtype for column in columns})
    codes = context.allocate((len(columns), row_count), code_dtype)
    ranges, groups = [], []
    for index, column in enumerate(columns):
        codes[index] = column.codes
        ranges += [(index, low, high) for low, high in column.ranges]
        groups += [2 * index + (column.is_ordered and low > 0) for low, _ in column.ranges]
    is_ordered = [column.is_ordered for column in columns]
    return ColumnSelectors(
        labels,
        np.array(groups, np.int64),
        codes,
        np.array(ranges, np.int64).reshape(-1, 3),
        is_ordered,
    )


def _get_ordered_values(column: pd.Series) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a numeric or temporal column's values and their validity mask, or else None."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if column.dtype.type is Decimal:  # An Arrow or Polars decimal column.
        column = column.astype("float64[pyarrow]")
    if column.dtype == object:
        inferred = pd.api.types.infer_dtype(column)
        if inferred in ("date", "datetime"):
            column = pd.to_datetime(column, utc=_get_time_zone(column) is not None)
        elif inferred == "timedelta":
            column = pd.to_timedelta(column)
        elif inferred in ("integer", "floating", "mixed-integer-float", "decimal"):
            column = pd.to_numeric(column, dtype_backend="numpy_nullable")
    kind = column.dtype.kind
    if kind not in "iufmM":
        return None
    is_valid = column.notna().to_numpy()
    if kind in "mM":
        index = pd.DatetimeIndex(column) if kind == "M" else pd.TimedeltaIndex(column)
        return index.to_numpy(f"{kind}8[{index.unit}]"), is_valid  # In UTC, if it has a time zone.
    values = column.to_numpy(getattr(column.dtype, "numpy_dtype", column.dtype), na_value=0)
    return values, is_valid & (values == values)


def _get_time_zone(column: pd.Series) -> Any:
    if column.dtype == object:
        return getattr(next(iter(column.dropna()), None), "tzinfo", None)
    return getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None)


def _bin_ordered_values(
    column: pd.Series,
    values: np.ndarray,
    is_valid: np.ndarray,
    weights: np.ndarray | None,
    max_thresholds: int,
) -> BinnedColumn:
    valid_values = values if is_valid.all() else values[is_valid]
    thresholds = _choose_thresholds(
        valid_values, None if weights is None else weights[is_valid], max_thresholds
    )
    codes = np.ones(len(values), np.min_scalar_type(len(thresholds) + 1))
    if len(thresholds) > _MAX_LINEAR_SEARCH_THRESHOLDS:
        codes[:] = thresholds.searchsorted(values) + 1
    else:
        for threshold in thresholds:
            codes += values > threshold
    codes *= is_valid
    time_zone = _get_time_zone(column) if values.dtype.kind == "M" else None
    texts = [_format_threshold(threshold, time_zone) for threshold in thresholds]
    labels = [f"{column.name}{operator}{text}" for operator in ("<=", ">") for text in texts]
    bins = range(1, len(thresholds) + 1)
    ranges = [(0, high) for high in bins] + [(low, len(thresholds) + 1) for low in bins]
    return BinnedColumn(codes, labels, ranges, True)


def _choose_thresholds(
    values: np.ndarray, weights: np.ndarray | None, max_thresholds: int
) -> np.ndarray:
    """Return every distinct value but the largest, or quantiles if there are too many."""
    counts: np.ndarray
    if weights is None:
        distinct, counts = np.unique(values, return_counts=True)
    else:
        distinct, inverse = np.unique(values, return_inverse=True)
        counts = np.bincount(inverse, weights)
    bin_count = max_thresholds + 1
    if len(distinct) <= bin_count:
        return distinct[:-1]
    # A value that would fill several bins counts as one, so the other values keep their resolution.
    bin_weight = counts.sum() / bin_count
    while True:
        is_dominant = counts > bin_weight
        previous, bin_weight = (
            bin_weight,
            counts[~is_dominant].sum() / (bin_count - is_dominant.sum()),
        )
        if bin_weight >= previous:
            break
    totals = np.minimum(counts, bin_weight).cumsum()
    ranks = totals.searchsorted(bin_weight * (np.arange(1, bin_count) - 1e-6))
    return distinct[np.unique(ranks.clip(max=len(distinct) - 2))]


def _format_threshold(value: np.generic, time_zone: Any) -> str:
    """Return the shortest text from which `cover_selector` recovers exactly `value`."""
    if isinstance(value, np.timedelta64):
        return str(pd.Timedelta(value))
    if isinstance(value, np.datetime64):
        timestamp = pd.Timestamp(value, tz=time_zone and "UTC")
        return str(timestamp.tz_convert(time_zone) if time_zone else timestamp).removesuffix(
            " 00:00:00"
        )
    return format_value(value)


def _factorize_as_text(column: pd.Series) -> tuple[np.ndarray, list[str | None]]:
    """Return a code per row, 0 if it is missing, and the text of each code.

    Different values may have the same text, such as 7, "7" and " 7". A blank has None.
    """
    codes, values = factorize_column(column, column.name)
    labels = map(normalize_label, np.asarray(values, object).tolist())
    texts = [None if label is None else format_value(label) for label in labels]
    return np.add(codes, 1, dtype=np.intp), [None, *texts]


def _bin_categories(column: pd.Series, weights: np.ndarray | None, min_count: int) -> BinnedColumn:
    codes, texts = _factorize_as_text(column)
    totals: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(codes, weights, len(texts)).tolist(), strict=True):
        if text is not None:
            totals[text] += int(count)
    frequent = sorted(text for text, total in totals.items() if total >= min_count)
    bins: dict[str | None, int] = {text: index for index, text in enumerate(frequent, 1)}
    code_bins = np.array([bins.get(text, 0) for text in texts], np.min_scalar_type(len(bins)))
    labels = [f"{column.name}={text}" for text in frequent]
    return BinnedColumn(
        code_bins.take(codes), labels, [(high - 1, high) for high in bins.values()], False
    )


def cover_selector(label: Hashable, frame: pd.DataFrame) -> np.ndarray:
    """Return which rows of `frame` satisfy the selector that is written as `label`."""
    matches = [
        (name, operator, str(label).removeprefix(f"{name}{operator}"))
        for name in frame.columns
        for operator in _COMPARISONS
        if str(label).startswith(f"{name}{operator}")
    ]
    if not matches:
        raise ValueError(f"The selector {label!r} names no column of the data.")
    name, operator, text = max(matches, key=lambda match: len(str(match[0])))
    column = frame[name]
    if column.isna().all():  # Its dtype is arbitrary.
        return np.zeros(len(column), bool)
    if operator != "=" and column.dtype.kind == "b":  # It had 0 and 1 when it was mined.
        column = column.astype("Int8")
    if (ordered := _get_ordered_values(column)) is None:
        if operator != "=":
            raise TypeError(
                f"The selector {label!r} needs numbers or dates, "
                f"but column {name!r} has {column.dtype}."
            )
        codes, texts = _factorize_as_text(column)
        return np.array([code_text == text for code_text in texts])[codes]
    values, is_valid = ordered
    try:
        operand = _parse_operand(text, values.dtype.kind, _get_time_zone(column) is not None)
    except ValueError as error:
        raise ValueError(
            f"The selector {label!r} does not apply to column {name!r} "
            f"of dtype {column.dtype}: {error}"
        ) from None
    return is_valid & _COMPARISONS[operator](values, operand)


def _parse_operand(text: str, dtype_kind: str, has_time_zone: bool) -> Any:
    """Parse the right side of a selector, for comparison with `_get_ordered_values`."""
    if dtype_kind == "m":
        return pd.Timedelta(text).asm8
    if dtype_kind == "M":
        timestamp = pd.Timestamp(text)
        if (timestamp.tz is not None) != has_time_zone:
            raise ValueError("only one of the two has a time zone.")
        return timestamp.asm8
    if text in ("False", "True"):  # A Boolean column may have been stored as 0 and 1.
        return int(text == "True")
    return int(text) if text.lstrip("-").isdigit() else float(text)
