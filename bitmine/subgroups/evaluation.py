"""Applying subgroups to other rows."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from bitmine.itemsets import ItemsetArray, as_itemset_array
from bitmine.runtime import ExecutionContext
from bitmine.subgroups.population import compute_statistics, read_population
from bitmine.subgroups.selectors import cover_selector
from bitmine.transactions import Transactions
from bitmine.transactions.encoding import check_common_items
from bitmine.transactions.frames import as_frame, require_distinct


def evaluate_subgroups(
    subgroups: pd.DataFrame, data: Any, target: Any, *, weights: Any = None
) -> pd.DataFrame:
    """Compute the statistics of subgroups on other rows, such as a hold-out set.

    Parameters
    ----------
    subgroups : DataFrame
        A result of `find_subgroups`, or some of its rows. Its `attrs` give the quality measure.
    data, target, weights
        As in `find_subgroups`.

    Returns
    -------
    DataFrame
        The columns of `find_subgroups` except `p_adjusted`, on the index of `subgroups`. A subgroup
        that covers no row has quality 0 and no mean.

    Examples
    --------
    >>> import bitmine as bm
    >>> train = pd.DataFrame({"age": [5, 8, 30, 40], "survived": [1, 1, 0, 0]})
    >>> test = pd.DataFrame({"age": [3, 7, 8, 60], "survived": [1, 0, 1, 0]})
    >>> subgroups = bm.find_subgroups(train, "survived", min_count=1)
    >>> evaluate_subgroups(subgroups, test, "survived")[["itemsets", "count", "mean"]]
       itemsets  count      mean
    0  {age<=8}      3  0.666667
    """
    metadata = getattr(subgroups, "attrs", {}).get("bitmine", {})
    if not isinstance(subgroups, pd.DataFrame) or metadata.get("family") != "subgroups":
        raise TypeError("subgroups must be a result of find_subgroups, with its attrs.")
    population, itemsets = read_population(data, target, weights), _get_itemsets(subgroups)
    statistics = compute_statistics(
        population,
        _generate_covers(itemsets, population.data),
        metadata["size_exponent"],
        metadata["direction"],
        metadata["selection"] == "covering",
    )
    result = pd.DataFrame({"itemsets": itemsets, **statistics}, subgroups.index)
    result.attrs["bitmine"] = metadata | {
        "n_transactions": population.total_weight,
        "overall_mean": float(np.average(population.target, weights=population.weights)),
        "alpha": None,
    }
    return result


def cover_subgroups(subgroups: Any, data: Any) -> pd.DataFrame:
    """Return which rows belong to each subgroup.

    Parameters
    ----------
    subgroups : DataFrame or iterable of itemsets
        A result of `find_subgroups`, or sets of selectors such as `{"age<=8", "sex=male"}`.
    data : DataFrame, Polars or Arrow table, or Transactions
        The rows. A missing value satisfies no selector.

    Returns
    -------
    DataFrame
        Boolean, with the index of `data` and one column per subgroup.

    Examples
    --------
    >>> cover_subgroups([{"age<=8"}], pd.DataFrame({"age": [5, 30, None]}))
       {age<=8}
    0      True
    1     False
    2     False
    """
    itemsets = _get_itemsets(subgroups)
    if not isinstance(data, Transactions):
        require_distinct((data := as_frame(data)).columns)
    flags = ExecutionContext().allocate((len(itemsets), len(data.index)), bool)
    for row, cover in zip(flags, _generate_covers(itemsets, data), strict=True):
        row[:] = cover
    return pd.DataFrame(flags.T, data.index, pd.Index(itemsets), copy=False)


def _get_itemsets(subgroups: Any) -> ItemsetArray:
    itemsets = as_itemset_array(
        subgroups["itemsets"] if isinstance(subgroups, pd.DataFrame) else subgroups
    )
    if itemsets.isna().any():
        raise ValueError("A subgroup's itemset is missing. Drop those rows first.")
    return itemsets


def _generate_covers(
    itemsets: ItemsetArray, data: pd.DataFrame | Transactions
) -> Iterator[np.ndarray]:
    if isinstance(data, Transactions):
        if len(itemsets):
            check_common_items(itemsets.labels, data.items)
        for index in range(len(itemsets)):
            yield data.cover(itemsets[index : index + 1], unknown="absent").to_numpy()[:, 0]
        return
    get_cover = lru_cache(64)(partial(cover_selector, frame=data))
    for itemset in itemsets:
        yield np.logical_and.reduce([np.ones(len(data), bool), *map(get_cover, itemset)])
