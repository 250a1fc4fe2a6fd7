"""The `Lattice` class."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from bitmine.algorithms.collectors import ListCollector
from bitmine.errors import ResultTooLarge
from bitmine.itemsets import Itemset, ItemsetArray, as_itemset_array
from bitmine.itemsets.flat import compute_max_length, take_sets
from bitmine.itemsets.frame import build_frame, build_itemset_frame, get_complete_sets
from bitmine.itemsets.labels import get_item_ids, get_vocabulary, to_item_list
from bitmine.itemsets.ordering import compute_result_order
from bitmine.lattice.closure_index import ClosureIndex
from bitmine.lattice.hasse import collect_frequent_itemsets, compute_edge_keys
from bitmine.lattice.kernels.hasse import MAX_EXPANDED_LENGTH
from bitmine.runtime import DEFAULT_MAX_RESULTS, ExecutionContext
from bitmine.runtime.chunks import allocate_array, map_chunks


class Lattice:
    """The support of every frequent itemset, from a complete table of closed itemsets alone.

    Parameters
    ----------
    closed : DataFrame
        A result of `closed_itemsets`. One that was filtered, edited or mined with constraints
        raises `IncompleteTable`.

    Attributes
    ----------
    n_transactions : int
        The number of transactions that were mined.
    min_count : int
        The minimum support count of the closed itemsets.

    Examples
    --------
    >>> import bitmine as bm
    >>> lattice = bm.Lattice(bm.closed_itemsets([["tea", "jam"], ["tea"], ["oil"]], min_count=1))
    >>> lattice
    <Lattice of 3 closed itemsets in at least 1 of 3 transactions>
    >>> lattice.count("jam"), lattice.closure("jam"), lattice.count({"jam", "oil"})
    (1, {jam, tea}, None)
    """

    def __init__(self, closed: pd.DataFrame) -> None:
        with ExecutionContext(progress=False) as context:
            sets, counts, labels, metadata = get_complete_sets(closed, ["closed"], context)
            context.reserve_memory(counts.nbytes)
            order = compute_result_order(sets, counts, context)
            itemsets = ItemsetArray.from_flat(take_sets(sets, order, context), labels)
        self._initialize(itemsets, counts[order], metadata)

    def _initialize(
        self, itemsets: ItemsetArray, counts: np.ndarray, metadata: dict[str, Any]
    ) -> None:
        self._itemsets, self._sets, self._labels = itemsets, itemsets.flat, itemsets.labels
        self._counts, self._metadata = counts, dict(metadata)
        # Files and pickles omit the labels of infrequent items, which then look like typos.
        self._has_all_labels = not get_vocabulary(self._labels).is_partial
        self.n_transactions: int = metadata["n_transactions"]
        self.min_count: int = metadata["min_count"]

    def __getstate__(self) -> dict[str, Any]:
        # These keys are the pickle format. The pickle of `_itemsets` has only the labels in use.
        return {"_itemsets": self._itemsets, "_counts": self._counts, "_about": self._metadata}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._initialize(state["_itemsets"], state["_counts"], state["_about"])

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        return (
            f"<Lattice of {len(self):,} closed itemsets in at least {self.min_count:,} "
            f"of {self.n_transactions:,} transactions>"
        )

    def to_frame(self) -> pd.DataFrame:
        """Return the closed itemsets.

        Returns
        -------
        DataFrame
            The complete table, in result order.

        Examples
        --------
        >>> import bitmine as bm
        >>> bm.Lattice(bm.closed_itemsets([["tea", "jam"], ["tea"]], min_count=1)).to_frame()
             itemsets  support  count  length
        0       {tea}      1.0      2       1
        1  {jam, tea}      0.5      1       2
        """
        table = self._sets, self._counts.copy(), self._labels, self._metadata
        with ExecutionContext(progress=False) as context:
            return build_itemset_frame(*table, context, sort=False, complete=True)

    @functools.cached_property
    def _index(self) -> ClosureIndex:
        return ClosureIndex(self._sets, len(self._labels), ExecutionContext(progress=False))

    def _look_up(self, itemset: Any) -> tuple[int | None, int | None]:
        """Return the support count of `itemset`, and the row of its closure if non-empty."""
        items = to_item_list(itemset)
        codes = get_item_ids(items, self._labels, ignore_unknown=not self._has_all_labels)
        if len(codes) < len(items) or self.n_transactions < self.min_count:
            return None, None
        if not items:
            has_universal_items = len(self) and self._counts[0] == self.n_transactions
            return self.n_transactions, 0 if has_universal_items else None
        row = self._index.find_closure(codes.astype(self._sets.codes.dtype))
        return (None, None) if row < 0 else (int(self._counts[row]), row)

    def count(self, itemset: Any) -> int | None:
        """Return the number of transactions that contain an itemset.

        Parameters
        ----------
        itemset : item, or list or set of items
            The itemset.

        Returns
        -------
        int or None
            None if the itemset is not frequent.

        Examples
        --------
        >>> import bitmine as bm
        >>> bm.Lattice(bm.closed_itemsets([["tea", "jam"], ["tea"]], min_count=1)).count("jam")
        1
        """
        return self._look_up(itemset)[0]

    def support(self, itemset: Any) -> float | None:
        """Return the fraction of the transactions that contain an itemset.

        Parameters
        ----------
        itemset : item, or list or set of items
            The itemset.

        Returns
        -------
        float or None
            None if the itemset is not frequent.

        Examples
        --------
        >>> import bitmine as bm
        >>> bm.Lattice(bm.closed_itemsets([["tea", "jam"], ["tea"]], min_count=1)).support("jam")
        0.5
        """
        count = self.count(itemset)
        return None if count is None else count / self.n_transactions

    def closure(self, itemset: Any) -> Itemset | None:
        """Return the items of every transaction that contains an itemset.

        Parameters
        ----------
        itemset : item, or list or set of items
            The itemset.

        Returns
        -------
        Itemset or None
            None if the itemset is not frequent.

        Examples
        --------
        >>> import bitmine as bm
        >>> bm.Lattice(bm.closed_itemsets([["tea", "jam"], ["tea"]], min_count=1)).closure("jam")
        {jam, tea}
        """
        count, row = self._look_up(itemset)
        if count is None:
            return None
        return Itemset() if row is None else self._itemsets[row]

    def count_many(self, itemsets: Iterable[Any]) -> pd.arrays.IntegerArray:
        """Return the support count of each of many itemsets.

        Parameters
        ----------
        itemsets : itemset column, or iterable of itemsets
            The itemsets.

        Returns
        -------
        IntegerArray
            Missing where an itemset is missing or not frequent.

        Examples
        --------
        >>> import bitmine as bm
        >>> lattice = bm.Lattice(bm.closed_itemsets([["tea", "jam"], ["tea"]], min_count=2))
        >>> lattice.count_many([{"tea"}, {"jam"}]).tolist()
        [2, <NA>]
        """
        column = as_itemset_array(itemsets)
        sets, is_unknown = column.positions_in(self._labels)
        if self._has_all_labels:
            for row in np.flatnonzero(is_unknown & ~column.isna())[:1]:
                get_item_ids(column[row], self._labels)  # Raises an error that names the item.
        with ExecutionContext(progress=False) as context:
            context.reserve_memory(32 * len(column))
            is_queried = (sets.get_lengths() > 0) & ~is_unknown
            if not is_queried.all():
                sets = take_sets(sets, np.flatnonzero(is_queried), context)
            rows = self._index.find_closures(sets, context)
        counts = np.where(is_unknown, 0, self.n_transactions)
        counts[is_queried] = np.append(self._counts, 0)[rows]
        return pd.arrays.IntegerArray(counts, counts < self.min_count)

    def expand(
        self,
        *,
        sort: bool = True,
        max_results: int | None = DEFAULT_MAX_RESULTS,
        max_memory: int | None = None,
        n_jobs: int = -1,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Return every frequent itemset.

        Parameters
        ----------
        sort, max_results, max_memory, n_jobs, progress
            As in `frequent_itemsets`.

        Returns
        -------
        DataFrame
            The result of `frequent_itemsets` at the same threshold.

        Examples
        --------
        >>> import bitmine as bm
        >>> bm.Lattice(bm.closed_itemsets([["tea", "jam"], ["tea"]], min_count=1)).expand()
             itemsets  support  count  length
        0       {tea}      1.0      2       1
        1       {jam}      0.5      1       1
        2  {jam, tea}      0.5      1       2
        """
        context = ExecutionContext(
            max_results=max_results, max_memory=max_memory, n_jobs=n_jobs, progress=progress
        )
        return _run_with_suggestion(context, lambda: self._build_frequent_frame(sort, context))

    def _build_frequent_frame(self, sort: bool, context: ExecutionContext) -> pd.DataFrame:
        length = compute_max_length(self._sets, context)
        limit = context.max_results or context.max_memory
        if length > MAX_EXPANDED_LENGTH or 2**length - 1 > limit:
            raise ResultTooLarge(
                f"One closed itemset has {length:,} items, and so 2**{length} - 1 frequent "
                "subsets: more than max_results or max_memory allows."
            )
        collector = ListCollector(len(self._labels), self.min_count, context)
        collect_frequent_itemsets(self._sets, self._counts, collector, context)
        sets, counts, _ = collector.build_result()
        stats = {"peak_bytes": context.peak_bytes}
        metadata = self._metadata | {"family": "frequent", "stats": stats}
        return build_itemset_frame(
            sets, counts, self._labels, metadata, context, sort=sort, complete=True
        )

    def edges(
        self,
        *,
        max_results: int | None = DEFAULT_MAX_RESULTS,
        max_memory: int | None = None,
        n_jobs: int = -1,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Return the Hasse diagram: each closed itemset with each of its minimal closed supersets.

        Parameters
        ----------
        max_results, max_memory, n_jobs, progress
            As in `closed_itemsets`.

        Returns
        -------
        DataFrame
            The columns `subset` and `superset`, sorted by both in result order.

        Examples
        --------
        >>> import bitmine as bm
        >>> bm.Lattice(bm.closed_itemsets([["tea", "jam"], ["tea"]], min_count=1)).edges()
          subset    superset
        0  {tea}  {jam, tea}
        """
        limits = {"max_results": max_results, "max_memory": max_memory}
        context = ExecutionContext(**limits, n_jobs=n_jobs, progress=progress, result_name="edges")
        return _run_with_suggestion(context, lambda: self._build_edge_frame(context))

    def _build_edge_frame(self, context: ExecutionContext) -> pd.DataFrame:
        keys = compute_edge_keys(self._sets, context)
        rows = allocate_array(len(keys), np.int64, context)

        def build_column(shift: int) -> ItemsetArray:
            def decode_keys(chunk: slice) -> None:
                np.bitwise_and(keys[chunk] >> shift, 2**32 - 1, rows[chunk])

            map_chunks(decode_keys, len(keys), context)
            return ItemsetArray.from_flat(take_sets(self._sets, rows, context), self._labels)

        return build_frame({"subset": build_column(32), "superset": build_column(0)})


def _run_with_suggestion(
    context: ExecutionContext, function: Callable[[], pd.DataFrame]
) -> pd.DataFrame:
    try:
        with context:
            return function()
    except ResultTooLarge as error:
        # A notebook keeps the last traceback, and with it every array that its frames refer to.
        message = str(error)
    raise ResultTooLarge(
        f"{message} Mine the closed itemsets at a higher threshold, or raise the limit. "
        "count, support and closure work at any size."
    )
