"""The result of every converter: a transaction database with the labels of its items and rows."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bitmine.itemsets.labels import (
    build_label_index,
    normalize_label,
    normalize_name,
    sort_labels,
    to_object_array,
)
from bitmine.primitives.csr import CsrArrays, select_csr_rows
from bitmine.transactions.database import (
    HorizontalDatabase,
    TransactionDatabase,
    choose_representation,
)
from bitmine.transactions.validation import check_total_weight, validate_weights


class InputLayout(NamedTuple):
    """The converter and the arguments with which `Transactions.encode` reads more data."""

    name: str
    options: dict[str, Any]
    weight_column: str | None = None


BASKETS, ONE_HOT = InputLayout("baskets", {}), InputLayout("one-hot", {})


class EntryValues(NamedTuple):
    """A float64 per (row, item) pair: `values[i]` belongs to `rows.items[i]`.

    `rows` equals the database's rows, whose items are distinct but not sorted.
    """

    rows: CsrArrays
    values: np.ndarray


class Taxonomy(NamedTuple):
    parents: dict[Hashable, Hashable]  # By label, also for items that only later rows may have.
    added_items: frozenset[Hashable]  # The ancestors that were no items of the input.


class LabeledDatabase(NamedTuple):
    """The state of a `Transactions`. Pickles depend on the order of the fields."""

    database: TransactionDatabase
    items: pd.Index
    row_labels: pd.Index | None  # None stands for a RangeIndex.
    layout: InputLayout
    attributes: pd.DataFrame | None = None  # One row per row of `database`, by position.
    entry_values: EntryValues | None = None
    # The transactions in which an item's total quantity is not positive, even if they were dropped.
    keys_with_returns: pd.Index | None = None
    taxonomy: Taxonomy | None = None

    @property
    def row_index(self) -> pd.Index:
        labels = self.row_labels
        return pd.RangeIndex(self.database.row_count) if labels is None else labels


def apply_weights(data: LabeledDatabase, weights: Any) -> LabeledDatabase:
    """Validate `weights` and replace the weights of `data`. Rows of weight 0 are dropped."""
    if weights is None:
        return data
    weights = validate_weights(weights, data.database.row_count, data.row_labels)
    check_total_weight(weights)
    if not (is_selected := weights > 0).all():
        data = data._replace(row_labels=data.row_index[is_selected])
        if data.attributes is not None:
            data = data._replace(attributes=data.attributes[is_selected])
        if data.entry_values is not None:
            rows, values = data.entry_values
            values = values[is_selected.repeat(np.diff(rows.offsets))]
            data = data._replace(
                entry_values=EntryValues(select_csr_rows(rows, is_selected), values)
            )
    return data._replace(database=data.database.with_weights(weights))


def build_from_columns(
    database: TransactionDatabase, items: pd.Index, index: pd.Index | None, weights: Any
) -> LabeledDatabase:
    """Label an unweighted database, whose items keep their order even if no row has them."""
    data = LabeledDatabase(choose_representation(database), items, index, ONE_HOT)
    return apply_weights(data, weights)


def build_from_rows(
    rows: CsrArrays,
    labels: Sequence[Any],
    index: pd.Index | None,
    weights: Any,
    attributes: pd.DataFrame | None = None,
    values: np.ndarray | None = None,
) -> LabeledDatabase:
    """Build a database whose items are the labels that occur, in sorted order.

    Entries index `labels`, or are -1, and are overwritten. Labels may be duplicated or missing,
    unless there are `values`: one for each entry, in which case each must be a distinct item.
    """
    item_ids, items = factorize_labels(normalize_labels(labels), sort=True)
    database = HorizontalDatabase.from_raw_lists(rows, len(items), item_ids)
    entry_values = None if values is None else EntryValues(database.rows, values)
    data = LabeledDatabase(database, items, index, BASKETS, attributes, entry_values)
    data = apply_weights(data, weights)
    is_used = data.database.occurrence_counts > 0
    if is_used.all():
        return _replace_database(data, data.database)
    return recode_database(data, np.where(is_used, is_used.cumsum() - 1, -1), items[is_used])


def recode_database(data: LabeledDatabase, new_ids: np.ndarray, items: pd.Index) -> LabeledDatabase:
    """Replace each item id `i` by `new_ids[i]`, an index into `items`.

    If `data` has entry values, the items that occur must keep distinct ids.
    """
    values = data.entry_values
    offsets, entries = data.database.get_all_rows() if values is None else values.rows
    database = HorizontalDatabase.from_raw_lists(
        CsrArrays(offsets, entries.copy()), len(items), new_ids
    )
    values = None if values is None else values._replace(rows=database.rows)
    return _replace_database(data._replace(items=items, entry_values=values), database)


def _replace_database(data: LabeledDatabase, database: TransactionDatabase) -> LabeledDatabase:
    """Give `data` the rows of `database` in the smaller representation, with its own weights."""
    database, weights = choose_representation(database), data.database.weights
    if weights is not None and database is not data.database:
        database = database.with_weights(weights)
    return data._replace(database=database)


def normalize_items(data: LabeledDatabase) -> LabeledDatabase:
    """Normalise the names of one-hot columns, and merge the columns that become equal."""
    if data.items.dtype.kind not in "OU":
        return data
    labels = data.items.tolist()
    if normalize_labels(labels) is labels or (names := [*map(normalize_name, labels)]) == labels:
        return data
    item_ids = {name: item_id for item_id, name in enumerate(dict.fromkeys(names))}
    if len(item_ids) == len(names):
        return data._replace(items=build_label_index(names))
    new_ids = np.array([item_ids[name] for name in names])
    return recode_database(data, new_ids, build_label_index(item_ids))


def normalize_labels(labels: Sequence[Any]) -> Sequence[Any]:
    """Apply `normalize_label`. The result is `labels` itself if a quick test shows no change."""
    label_types = set(map(type, labels))
    is_ascii = label_types == {str} and all(labels) and "".join(labels).isascii()
    if label_types == {int} or (is_ascii and list(map(str.strip, labels)) == labels):
        return labels
    return list(map(normalize_label, labels))


def factorize_labels(labels: Sequence[Any], sort: bool) -> tuple[np.ndarray, pd.Index]:
    """Return each label's index among the distinct labels, or -1 if it is missing, and those."""
    label_types = set(map(type, labels))
    if sort and label_types == {int}:
        numbers = np.array(labels)
        if numbers.dtype.kind == "i":  # Larger ints would have been rounded.
            distinct, item_ids = np.unique(numbers, return_inverse=True)
            return item_ids, build_label_index(distinct)
    if not label_types <= {int, str}:
        objects = to_object_array(labels)
        objects[pd.isna(objects)] = None
        labels = objects.tolist()
    unique: dict[Hashable, None] = dict.fromkeys(labels)
    unique.pop(None, None)
    items = sort_labels(unique) if sort else list(unique)
    ids: dict[Hashable, int] = dict(zip(items, range(len(items)), strict=True))
    ids[None] = -1
    return np.fromiter(map(ids.get, labels), np.int32, len(labels)), build_label_index(items)
