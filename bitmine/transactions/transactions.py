"""The `Transactions` class."""

import functools
import html
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from bitmine.errors import ResultTooLarge
from bitmine.itemsets import Itemset, ItemsetArray, as_itemset_array
from bitmine.itemsets.flat import FlatSets
from bitmine.itemsets.labels import get_item_ids, normalize_name, to_item_list
from bitmine.runtime import ExecutionContext
from bitmine.transactions.baskets import convert_codes
from bitmine.transactions.categorical import convert_categorical
from bitmine.transactions.concatenation import concatenate_databases
from bitmine.transactions.counting import SupportCounter, UnknownPolicy, encode_itemsets
from bitmine.transactions.database import TransactionDatabase, unpack_bitsets
from bitmine.transactions.discretization import check_same_bins
from bitmine.transactions.encoding import adopt_items, convert_data, convert_like
from bitmine.transactions.labeled import EntryValues, LabeledDatabase, apply_weights
from bitmine.transactions.long import ItemSeparator, convert_long
from bitmine.transactions.taxonomy import (
    add_ancestors,
    compute_parent_ids,
    remove_ancestors,
    validate_parents,
)
from bitmine.transactions.validation import align_series
from bitmine.transactions.values import require_values, sum_values

_SUMMARY_ITEM_COUNT = 5
_MAX_SUMMARY_LABEL_LENGTH = 50


class Transactions:
    """An immutable transaction database, converted once and ready to mine or count.

    Parameters
    ----------
    data : table or iterable of iterables
        A one-hot table (pandas, NumPy, SciPy, Polars or Arrow), or baskets (any iterable of
        iterables, a Series of lists, or an Arrow list column).
    weights : array-like, Series or str, optional
        The number of times that each row occurs, or the name of a column with these numbers.

    Examples
    --------
    >>> Transactions([["tea", "jam"], ["tea"]], weights=[3, 2])
    Transactions (baskets): 5 transactions in 2 weighted rows, 2 items, 1.6 per transaction
      'tea'  5  100.0%
      'jam'  3   60.0%
    """

    _data: LabeledDatabase

    def __init__(self, data: Any, *, weights: Any = None) -> None:
        if not isinstance(data, Transactions):
            self._data = _record_weight_column(convert_data(data, weights), weights)
        elif weights is None:
            self._data = data._data
        else:
            raise ValueError("Pass weights with the rows themselves, not with a Transactions.")

    @classmethod
    def _wrap(cls, data: LabeledDatabase, weights: Any = None) -> Self:
        transactions = cls.__new__(cls)
        transactions._data = _record_weight_column(data, weights)
        return transactions

    @classmethod
    def from_long(
        cls,
        frame: Any,
        transaction: Any,
        item: Hashable,
        *,
        weights: Any = None,
        quantity: Hashable = None,
        value: Hashable = None,
        attributes: Any = None,
        item_sep: ItemSeparator = None,
    ) -> Self:
        """Convert a table with one line for each item of each transaction.

        Parameters
        ----------
        frame : pandas, Polars or Arrow table
            A named level of a pandas index serves as a column.
        transaction : label, list of labels or None
            The key columns. With None, each line is a transaction.
        item : label
            The item column. Its cells may also be lists, or text such as "['a', 'b']".
        weights : str, array-like, Series or dict, optional
            A column, a number for each line, or a number for each transaction key.
        quantity : label, optional
            A numeric column. An item is present if its sum in the transaction is positive, and a
            transaction with no item present is dropped.
        value : label, optional
            A numeric column, such as revenue, that is summed per transaction and item.
        attributes : label or list of labels, optional
            Columns for `attributes`. A transaction takes the values of its first line.
        item_sep : str or False, optional
            The delimiter between the items of one cell. False makes each cell one item.

        Returns
        -------
        Transactions
            Transactions in order of first appearance, with sorted items.

        Examples
        --------
        >>> lines = pd.DataFrame({"order": [7, 7, 9], "product": ["tea", "jam", "tea"]})
        >>> Transactions.from_long(lines, "order", "product").rows("tea").tolist()
        [7, 9]
        """
        data = convert_long(
            frame, weights, transaction, item, quantity, value, attributes, item_sep
        )
        return cls._wrap(data, weights)

    @classmethod
    def from_categorical(
        cls,
        frame: Any,
        *,
        bins: Any = None,
        missing: Literal["absent", "item"] = "absent",
        weights: Any = None,
    ) -> Self:
        """Convert a table of attributes: each value or bin of each column becomes an item.

        Parameters
        ----------
        frame : pandas, Polars or Arrow table
        bins : int or dict, optional
            Required for numeric columns with more than 10 values: the number of quantile bins for
            all of them, or `{column: number or edges}`, where None keeps each value as an item.
        missing : {"absent", "item"}
            Whether a missing value is no item, or an item such as "cabin=missing".
        weights : array-like, Series or str, optional
            As in `Transactions`.

        Returns
        -------
        Transactions

        Examples
        --------
        >>> people = pd.DataFrame({"age": [15, 42], "cabin": ["C", None]})
        >>> Transactions.from_categorical(people, bins={"age": [20]}, missing="item").items.tolist()
        ['age<=20', 'age>20', 'cabin=C', 'cabin=missing']
        """
        return cls._wrap(convert_categorical(frame, weights, bins, missing), weights)

    @classmethod
    def from_codes(
        cls,
        offsets: Any,
        codes: Any,
        labels: Any,
        *,
        index: Any = None,
        weights: Any = None,
        sort: bool = True,
    ) -> Self:
        """Convert integer codes in CSR format.

        Parameters
        ----------
        offsets, codes : array-like of int
            Row `r` has the codes `codes[offsets[r]:offsets[r + 1]]`. Code -1 is no item.
        labels : array-like
            The label of each code. Equal labels are one item, and a missing label is none.
        index : array-like, optional
            The row labels.
        weights : array-like or Series, optional
            As in `Transactions`.
        sort : bool
            If true, the items are the labels that occur, sorted; otherwise all labels, in order.

        Returns
        -------
        Transactions

        Examples
        --------
        >>> Transactions.from_codes([0, 2, 3], [0, 1, 0], ["tea", "jam"]).item_counts().to_dict()
        {'jam': 1, 'tea': 2}
        """
        return cls._wrap(convert_codes(offsets, codes, labels, index, weights, sort))

    @classmethod
    def concat(cls, parts: Iterable[Any]) -> Self:
        """Concatenate the rows of several parts, whose items are matched by label.

        Parameters
        ----------
        parts : iterable of Transactions, or of data for them
            Each part is converted before the next is requested. Rows of parts from `from_long`
            that have equal keys become one transaction.

        Returns
        -------
        Transactions

        Examples
        --------
        >>> Transactions.concat([[["tea", "jam"]], [["tea"], ["egg"]]]).count("tea")
        2
        """
        return cls._wrap(concatenate_databases(part._data for part in map(as_transactions, parts)))

    def encode(self, new_data: Any, *, weights: Any = None) -> Self:
        """Convert other rows with the layout, columns and bins of these.

        Parameters
        ----------
        new_data : table, baskets or Transactions
            The columns of an array or of nested lists are matched by position. Rows that have
            items, but none in common with these, raise `ValueError`.
        weights : array-like, Series or str, optional
            As in `Transactions`.

        Returns
        -------
        Transactions
            The new rows, with all of these items and any that only the new rows have.

        Examples
        --------
        >>> train = Transactions.from_categorical(pd.DataFrame({"age": range(1, 101)}), bins=2)
        >>> train.encode(pd.DataFrame({"age": [70, 80]})).item_counts().to_dict()
        {'age<=50': 0, 'age>50': 2}
        """
        reference, taxonomy = self._data, self._data.taxonomy
        if taxonomy is not None:
            is_input_item = [label not in taxonomy.added_items for label in self.items]
            reference = reference._replace(items=self.items[is_input_item])
        if isinstance(new_data, Transactions):
            check_same_bins(self.items, new_data.items)
            data = Transactions(new_data, weights=weights)._data
        else:
            data = convert_like(reference, new_data, weights)
        if taxonomy is None:
            return self._wrap(adopt_items(self._data, data))
        if data.taxonomy is None or data.taxonomy.parents != taxonomy.parents:
            data = add_ancestors(adopt_items(reference, data), taxonomy.parents)
        return self._wrap(adopt_items(self._data, data))

    def add_taxonomy(self, parents: Mapping[Any, Any] | pd.Series) -> Self:
        """Return these rows with the ancestors of their items as further items.

        No itemset or rule that is mined from the result has an item with its own ancestor.

        Parameters
        ----------
        parents : dict or Series
            The parent of each item or category that has one, for all levels. It may name items
            that these rows lack. An ancestor's `value` is the sum over its descendants.

        Returns
        -------
        Transactions
            `encode`, `select_rows` and `concat` keep its taxonomy.

        Examples
        --------
        >>> baskets = Transactions([["tea"], ["coffee", "tea"]])
        >>> baskets.add_taxonomy({"tea": "drinks", "coffee": "drinks"}).item_counts().to_dict()
        {'coffee': 1, 'tea': 2, 'drinks': 2}
        """
        mapping = validate_parents(parents)
        data = add_ancestors(self._data, mapping)
        if mapping and len(self.items) and mapping.keys().isdisjoint(self.items):
            raise ValueError(
                f"No key of parents is an item: the keys include {next(iter(mapping))!r}, and the "
                f"items {self.items.tolist()[0]!r}. Pass {{item: parent}}."
            )
        return self._wrap(data)

    @property
    def parent_ids(self) -> np.ndarray | None:
        """The index in `items` of each item's parent, or -1; None without a taxonomy."""
        taxonomy = self._data.taxonomy
        return None if taxonomy is None else compute_parent_ids(taxonomy, self.items)

    def select_rows(self, mask: Any) -> Self:
        """Select transactions by a Boolean mask.

        Parameters
        ----------
        mask : array-like or Series of bool
            One value per row. A Series is aligned with `index`, and a missing value is false.

        Returns
        -------
        Transactions
            The selected rows with their weights, attributes and values, and the same items.

        Examples
        --------
        >>> lines = pd.DataFrame({"order": [7, 9], "item": ["tea", "jam"], "shop": ["Ayr", "Ely"]})
        >>> tx = Transactions.from_long(lines, "order", "item", attributes="shop")
        >>> tx.select_rows(tx.attributes["shop"] == "Ely").item_counts().to_dict()
        {'jam': 1, 'tea': 0}
        """
        values = np.asarray(align_series(mask, self.index, "mask"))
        if values.shape != (self.database.row_count,):
            raise ValueError(f"mask must have the shape ({len(self.index)},), not {values.shape}.")
        if pd.api.types.infer_dtype(values) not in ("boolean", "empty"):
            raise TypeError(f"mask must contain Booleans, not values of type {values.dtype}.")
        is_selected, weights = (
            np.where(pd.isna(values), False, values).astype(bool),
            self.database.weights,
        )
        return self._wrap(
            apply_weights(self._data, is_selected * (1 if weights is None else weights))
        )

    @property
    def database(self) -> TransactionDatabase:
        """The rows as item ids, which are indices into `items`."""
        return self._data.database

    @property
    def items(self) -> pd.Index:
        """The item labels: in column order, or sorted for baskets and long tables."""
        return self._data.items

    @property
    def index(self) -> pd.Index:
        """The row labels or transaction keys, without the rows of weight 0."""
        return self._data.row_index

    @property
    def attributes(self) -> pd.DataFrame:
        """The `attributes` columns of `from_long`, with one row for each label of `index`."""
        frame = self._data.attributes
        return pd.DataFrame(index=self.index) if frame is None else frame.set_axis(self.index)

    @property
    def entry_values(self) -> EntryValues | None:
        """The sums of the `value` column of `from_long`, aligned with CSR rows of item ids."""
        return self._data.entry_values

    @property
    def n_transactions(self) -> int:
        """The number of rows, or the sum of their weights."""
        return self.database.total_weight

    @functools.cached_property
    def counter(self) -> SupportCounter:
        """The index that counts sets of item ids. It is built on first use."""
        return SupportCounter(self.database)

    def item_counts(self) -> pd.Series:
        """Return the support count of each item.

        Returns
        -------
        Series
            The counts, indexed by label.

        Examples
        --------
        >>> Transactions([["tea", "jam"], ["tea"]]).item_counts().to_dict()
        {'jam': 1, 'tea': 2}
        """
        counts = self.database.support_counts
        return pd.Series(counts, self.items.rename("item"), name="count", copy=True)

    def count(self, itemset: Any) -> int:
        """Return the number of transactions that contain every item of `itemset`.

        Parameters
        ----------
        itemset : label, or list or set of labels

        Returns
        -------
        int

        Examples
        --------
        >>> Transactions([["tea", "jam"], ["tea"]]).count({"tea", "jam"})
        1
        """
        return int(self.counter.count(self._encode_itemset(itemset))[0])

    def support(self, itemset: Any) -> float:
        """Return the fraction of the transactions that contain `itemset`.

        Parameters
        ----------
        itemset : label, or list or set of labels

        Returns
        -------
        float
            NaN if there are no transactions.

        Examples
        --------
        >>> Transactions([["tea", "jam"], ["tea"]]).support("jam")
        0.5
        """
        return self.count(itemset) / (self.n_transactions or np.nan)

    def closure(self, itemset: Any) -> Itemset:
        """Return the items that occur in every transaction that contains `itemset`.

        Parameters
        ----------
        itemset : label, or list or set of labels

        Returns
        -------
        Itemset
            All items, if no transaction contains `itemset`.

        Examples
        --------
        >>> Transactions([["tea", "jam"], ["tea"]]).closure("jam")
        {jam, tea}
        """
        item_ids = self.counter.compute_closure(self._encode_itemset(itemset))
        return Itemset(self.items[item_ids].tolist())

    def rows(self, itemset: Any) -> pd.Index:
        """Return the labels or keys of the rows that contain `itemset`.

        Parameters
        ----------
        itemset : label, or list or set of labels

        Returns
        -------
        Index

        Examples
        --------
        >>> Transactions(pd.Series({"ann": ["tea", "jam"], "bo": ["tea"]})).rows("jam").tolist()
        ['ann']
        """
        tidset = self.counter.covers(self._encode_itemset(itemset))[0]
        return self.index[unpack_bitsets(tidset, self.database.row_count)]

    def count_many(self, itemsets: Any, *, unknown: UnknownPolicy = "error") -> np.ndarray:
        """Return the support count of each itemset.

        Parameters
        ----------
        itemsets : column or list of itemsets
        unknown : {"error", "absent"}
            With "absent", an itemset with an item that is not in `items` counts zero, unless the
            item is missing only because these rows were binned differently.

        Returns
        -------
        ndarray of int64

        Examples
        --------
        >>> Transactions([["tea", "jam"], ["tea"]]).count_many([{"tea"}, {"tea", "jam"}])
        array([2, 1])
        """
        sets, has_unknown = encode_itemsets(_as_itemset_column(itemsets), self.items, unknown)
        return np.where(has_unknown, 0, self.counter.count(sets, ExecutionContext(progress=False)))

    def sum_values(self, itemsets: Any, *, unknown: UnknownPolicy = "error") -> np.ndarray:
        """Return, for each itemset, the sum of its own items' values in the rows that contain it.

        Parameters
        ----------
        itemsets : column or list of itemsets
        unknown : {"error", "absent"}
            As in `count_many`.

        Returns
        -------
        ndarray of float64
            A row counts as many times as its weight.

        Examples
        --------
        >>> lines = pd.DataFrame({"order": [7, 7, 9], "item": list("aba"), "paid": [2, 3, 4]})
        >>> tx = Transactions.from_long(lines, "order", "item", value="paid")
        >>> tx.sum_values([{"a"}, {"a", "b"}])
        array([6., 5.])
        """
        entry_values, context = require_values(self), ExecutionContext(progress=False)
        sets, has_unknown = encode_itemsets(_as_itemset_column(itemsets), self.items, unknown)
        if (parent_ids := self.parent_ids) is not None:
            is_nested = remove_ancestors(sets, parent_ids).get_lengths() < sets.get_lengths()
            if is_nested.any():
                raise ValueError(
                    f"The itemset at index {is_nested.argmax()} has an item with its own ancestor, "
                    "whose value already includes the item's. Remove one of them."
                )
        return np.where(has_unknown, 0.0, sum_values(entry_values, self.database, sets, context))

    def cover(self, itemsets: Any, *, unknown: UnknownPolicy = "error") -> pd.DataFrame:
        """Return which rows contain which itemsets.

        Parameters
        ----------
        itemsets : column or list of itemsets
        unknown : {"error", "absent"}
            As in `count_many`.

        Returns
        -------
        DataFrame of bool
            One row per row, and one column per itemset.

        Examples
        --------
        >>> Transactions([["tea", "jam"], ["tea"]]).cover([{"tea"}, {"tea", "jam"}])
           {tea}  {jam, tea}
        0   True        True
        1   True       False
        """
        column, row_count = _as_itemset_column(itemsets), self.database.row_count
        sets, has_unknown = encode_itemsets(column, self.items, unknown)
        context = ExecutionContext(progress=False)
        if not context.can_allocate(sets.set_count * row_count):
            raise ResultTooLarge(
                f"A frame of {row_count:,} rows by {sets.set_count:,} itemsets does not fit in "
                "memory. Pass fewer itemsets, or use count_many."
            )
        covers = self.counter.covers(sets, context)
        covers[has_unknown] = 0
        flags = unpack_bitsets(covers, row_count).T
        return pd.DataFrame(flags, self.index, pd.Index(column), copy=False)

    def _encode_itemset(self, itemset: Any) -> FlatSets:
        item_ids = get_item_ids(map(normalize_name, to_item_list(itemset)), self.items)
        return FlatSets(np.array([0, len(item_ids)]), item_ids)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "counter"}

    def __repr__(self) -> str:
        rows = _format_top_items(self._data)
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines = [f"  {a:<{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}" for a, b, c in rows]
        if len(self.items) > len(rows):
            lines.append(f"  ... and {len(self.items) - len(rows):,} more")
        return "\n".join([_format_headline(self._data), *lines])

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr>{''.join(f'<td>{html.escape(cell)}</td>' for cell in cells)}</tr>"
            for cells in _format_top_items(self._data)
        )
        # The classes keep a notebook from typesetting a label such as $x$.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{_format_headline(self._data)}</p>'
            "<table><thead><tr><th>top items</th><th>count</th><th>support</th></tr></thead>"
            f"<tbody>{rows}</tbody></table></div>"
        )


def as_transactions(data: Any) -> Transactions:
    """Return `data` if it is a `Transactions`, and otherwise `Transactions(data)`."""
    return data if isinstance(data, Transactions) else Transactions(data)


def _record_weight_column(data: LabeledDatabase, weights: Any) -> LabeledDatabase:
    if not isinstance(weights, str):
        return data
    return data._replace(layout=data.layout._replace(weight_column=weights))


def _as_itemset_column(itemsets: Any) -> ItemsetArray:
    if isinstance(itemsets, pd.DataFrame):
        raise TypeError('Expected a column of itemsets, such as table["itemsets"], not a table.')
    return as_itemset_array(itemsets)


def _format_headline(data: LabeledDatabase) -> str:
    database = data.database
    rows = _format_count(database.total_weight, "transaction")
    if database.weights is not None:
        rows += f" in {_format_count(database.row_count, 'weighted row')}"
    mean_length = database.support_counts.sum(dtype=float) / max(1, database.total_weight)
    items = _format_count(database.item_count, "item")
    return f"Transactions ({data.layout.name}): {rows}, {items}, {mean_length:.1f} per transaction"


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _format_top_items(data: LabeledDatabase) -> list[tuple[str, str, str]]:
    """Return (label, count, support) texts. Labels are quoted, to distinguish 7 from '7'."""
    counts, total_weight = data.database.support_counts, max(1, data.database.total_weight)
    item_ids = np.argsort(-counts, kind="stable")[:_SUMMARY_ITEM_COUNT]
    rows = []
    for label, count in zip(
        map(repr, data.items[item_ids].tolist()), counts[item_ids], strict=True
    ):
        if len(label) > _MAX_SUMMARY_LABEL_LENGTH:
            label = f"{label[: _MAX_SUMMARY_LABEL_LENGTH - 3]}..."
        rows.append((label, f"{count:,}", f"{count / total_weight:.1%}"))
    return rows
