"""The rows that subgroups are taken from, with their target, and the statistics of subgroups."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from bitmine.transactions import Transactions
from bitmine.transactions.frames import as_frame, from_polars, require_columns, require_distinct
from bitmine.transactions.validation import align_series, split_weight_column, validate_weights

type Direction = Literal["high", "low"]
_NUMERIC_TYPES = ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty")
_MAX_TARGET_SUM = np.finfo(np.float64).max / 4


class Population(NamedTuple):
    """The rows that have a target and a positive weight."""

    data: pd.DataFrame | Transactions
    target: np.ndarray  # float64
    weights: np.ndarray | None  # int64
    target_name: Hashable

    @property
    def total_weight(self) -> int:
        return len(self.target) if self.weights is None else int(self.weights.sum())


def read_population(data: Any, target: Any, weights: Any) -> Population:
    if isinstance(data, Transactions):
        if weights is not None:
            raise ValueError("weights applies to a table. Pass it to Transactions instead.")
        weights = data.database.weights
    else:
        data, weights = split_weight_column(as_frame(data), weights)
        require_distinct(data.columns)
        weights = None if weights is None else validate_weights(weights, len(data), data.index)
    target_name = getattr(target, "name", None)
    names = data.items if isinstance(data, Transactions) else data.columns
    if isinstance(target, tuple) and len(target) == len(data.index) and target not in list(names):
        target = list(target)
    if isinstance(target, tuple) or not pd.api.types.is_list_like(target):
        target_name, target = target, _get_target_column(data, target)
    else:
        target = align_series(from_polars(target), data.index, "target")
    values = _convert_to_float(target, len(data.index))
    is_kept = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
    if not is_kept.any():
        raise ValueError("No row has a target value and a positive weight.")
    if not is_kept.all():
        data = data.select_rows(is_kept) if isinstance(data, Transactions) else data.loc[is_kept]
        values, weights = values[is_kept], None if weights is None else weights[is_kept]
    population = Population(data, values, weights, target_name)
    if (magnitude := np.abs(values).max()) > _MAX_TARGET_SUM / population.total_weight:
        raise ValueError(f"target reaches {magnitude:g}, so its sum may overflow. Scale it down.")
    return population


def _get_target_column(data: pd.DataFrame | Transactions, name: Hashable) -> pd.Series:
    if isinstance(data, Transactions):
        if name in data.items:
            return data.cover([[name]]).iloc[:, 0]
        if name not in data.attributes.columns:
            raise ValueError(f"target={name!r} is neither an item nor an attribute of the data.")
        return data.attributes[name]
    require_columns(data, [name])
    return data[name]


def _convert_to_float(target: Any, row_count: int) -> np.ndarray:
    if np.ndim(target) != 1 or len(target) != row_count:
        raise ValueError(
            f"target must have one value for each of {row_count:,} rows, "
            f"but has the shape {np.shape(target)}."
        )
    series = pd.Series(target.to_pandas() if hasattr(target, "to_pandas") else target)
    if series.dtype.kind not in "biuf":
        series = series.astype(object)
        if pd.api.types.infer_dtype(series) not in _NUMERIC_TYPES:
            example = series.dropna().iloc[0]
            raise TypeError(
                f"target must be Boolean or numeric, but contains {example!r}. "
                f"To analyse one class, pass target=(column == {example!r})."
            )
    values = series.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        raise ValueError(f"target is infinite at row index {np.isinf(values).argmax()}.")
    return values


def compute_statistics(
    population: Population,
    covers: Iterable[np.ndarray],
    size_exponent: float,
    direction: Direction,
    is_covering: bool,
) -> dict[str, np.ndarray]:
    """Return the numeric result columns of the subgroups whose Boolean `covers` are given."""
    target, weights, total_weight = population.target, population.weights, population.total_weight
    overall_mean = np.average(target, weights=weights)
    # Without this shift, a large constant in the target would cancel the differences of means.
    # An integer shift keeps the sums of an integer target exact.
    shift = np.trunc(overall_mean)
    weighted_target = target - shift if weights is None else (target - shift) * weights
    shifted_mean = weighted_target.sum() / total_weight
    is_uncovered = np.ones(len(target), bool)

    def sum_rows(cover: np.ndarray) -> tuple[int, float]:
        count = np.count_nonzero(cover) if weights is None else np.einsum("i,i", weights, cover)
        return int(count), np.einsum("i,i", weighted_target, cover)

    sums = []
    for cover in covers:
        sums.append(
            sum_rows(cover) + sum_rows(cover & is_uncovered) if is_covering else sum_rows(cover) * 2
        )
        is_uncovered &= ~cover
    count, target_sum, scored_count, scored_sum = np.array(sums, np.float64).reshape(-1, 4).T
    with np.errstate(divide="ignore", invalid="ignore"):
        difference = (scored_sum / scored_count - shifted_mean) * (1 if direction == "high" else -1)
        quality = (scored_count / total_weight) ** size_exponent * difference
        mean = (target_sum + shift * count) / count
        columns = {
            "quality": np.where(scored_count > 0, quality, 0.0),
            "count": count.astype(np.int64),
            "support": count / total_weight,
            "mean": mean,
            "lift": mean / (overall_mean or np.nan),
        }
    return columns | {"newly_covered": scored_count.astype(np.int64)} if is_covering else columns
