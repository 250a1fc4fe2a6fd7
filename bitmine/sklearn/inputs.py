"""Classification, conversion and validation of the `X` that scikit-learn passes."""

from collections.abc import Hashable, Set
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils import check_array

from bitmine.transactions import Transactions
from bitmine.transactions.categorical import MAX_UNBINNED_VALUES
from bitmine.transactions.frames import as_frame, from_polars, is_frame

_SEQUENCE_TYPES = (list, tuple, np.ndarray)
_MIN_BATCH_PROBABILITY = 1e-12


def is_basket_input(data: Any) -> bool:
    """Return whether `data` is baskets rather than a table."""
    if isinstance(data, list | tuple) and all(isinstance(row, _SEQUENCE_TYPES) for row in data):
        return len(set(map(len, data))) != 1 or not _is_table(pd.DataFrame(map(list, data)))
    data = from_polars(data)
    if isinstance(data, list | tuple | pd.Series) or getattr(data, "ndim", None) == 1:
        return any(isinstance(row, (*_SEQUENCE_TYPES, Set)) for row in data)
    return isinstance(data, Transactions | pa.Array | pa.ChunkedArray)


def _is_table(rows: pd.DataFrame) -> bool:
    """Classify lists of equal length. Raise if they could be either and the features differ."""
    codes, values = pd.factorize(rows.to_numpy(object).ravel())
    has_fractions = any(isinstance(value, float | np.floating) and value % 1 for value in values)
    if has_fractions or all(value in (0, 1) for value in values):
        return True
    codes = codes.reshape(rows.shape)
    sorted_codes = np.sort(codes, axis=1)
    if ((sorted_codes[:, 1:] == sorted_codes[:, :-1]) & (sorted_codes[:, 1:] >= 0)).any():
        reason = "a row repeats a value"
    elif rows.nunique().sum() == len(values) and rows.shape[1] > 1 and _needs_bins(rows):
        reason = "each value occurs at one index only"
    else:
        return False
    raise ValueError(
        f"X is ambiguous: its lists have equal length and {reason}. For a table pass "
        "pd.DataFrame(X), and for baskets pd.Series(X)."
    )


def _needs_bins(rows: pd.DataFrame) -> bool:
    return bool((rows.select_dtypes("number").nunique() > MAX_UNBINNED_VALUES).any())


def convert_table(data: Any) -> Any:
    """Return a DataFrame with its own column dtypes, a dense array or a CSR matrix."""
    data = from_polars(data)
    if is_frame(data):
        return as_frame(data)
    if isinstance(data, list | tuple):
        data = np.array(data, object)  # NumPy would convert a mix of numbers and text to text.
    return check_array(data, accept_sparse="csr", dtype=None, ensure_all_finite="allow-nan")


def binarize_sparse(table: Any) -> Any:
    """Map a sparse matrix's nonzero values to True and its NaNs to False. Other tables pass."""
    return abs(table) > 0 if sparse.issparse(table) else table


def is_onehot(table: Any) -> bool:
    if sparse.issparse(table):
        return True
    # The first row decides most numeric tables, whose distinct values are slow to compute.
    first_row = table.head(1) if isinstance(table, pd.DataFrame) else table[:1]
    return _is_binary(first_row) and _is_binary(table)


def _is_binary(table: Any) -> bool:
    columns = [table.ravel("K")] if isinstance(table, np.ndarray) else (c for _, c in table.items())
    distinct_values = (pd.unique(column) for column in columns if column.dtype.kind != "b")
    return all(value in (0, 1) for values in distinct_values for value in values[~pd.isna(values)])


def to_frame(table: Any, column_names: Any) -> pd.DataFrame:
    frame = pd.DataFrame(table.toarray() if sparse.issparse(table) else table, copy=False)
    return frame.set_axis(column_names, axis=1).infer_objects()


def validate_common_items(
    transactions: Transactions, features: pd.DataFrame, fit_items: Set[Hashable] | None
) -> None:
    """Raise if `transactions` has items, but none of the training data's.

    `fit_items` is None after unpickling, which retains only the items of `features`. Their absence
    is then an error only with evidence of a mismatch: another label type or spelling, or more rows
    without any feature than is plausible for rows like the training rows.
    """
    items = transactions.items[transactions.database.support_counts > 0].tolist()
    feature_items = list(
        dict.fromkeys(item for itemset in features["itemsets"] for item in itemset)
    )
    if not items or not (fit_items or set(feature_items)).isdisjoint(items):
        return
    if fit_items is None:
        item_kinds, spellings = _describe_labels(items)
        feature_kinds, feature_spellings = _describe_labels(feature_items)
        probability = (1 - features["support"].max()) ** transactions.database.row_count
        is_similar = item_kinds & feature_kinds and spellings.isdisjoint(feature_spellings)
        if is_similar and probability > _MIN_BATCH_PROBABILITY:
            return
    raise ValueError(
        f"X has no item in common with the fitted model: X has items such as {items[:3]}, and the "
        f"features have {feature_items[:3]}. To allow this, call set_params(check_items=False)."
    )


def _describe_labels(labels: list[Hashable]) -> tuple[set[bool], set[str]]:
    """Return whether each label is a string, and its text without case and outer whitespace."""
    are_strings = {isinstance(label, str) for label in labels}
    return are_strings, {str(label).strip().casefold() for label in labels}
