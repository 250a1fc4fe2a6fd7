"""The `ItemsetFeatures` transformer."""

# ruff: noqa: N803 (scikit-learn calls its input X)

import re
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from bitmine.itemsets.labels import normalize_name
from bitmine.itemsets.rows import drop_unused_labels
from bitmine.mining import generators
from bitmine.runtime import ExecutionContext
from bitmine.runtime.arguments import validate_integer
from bitmine.sklearn import inputs
from bitmine.sklearn.selection import select_features
from bitmine.sklearn.tidsets import FeatureTidsets
from bitmine.transactions import Transactions, as_transactions
from bitmine.transactions.categorical import convert_with_edges
from bitmine.transactions.discretization import format_bin_labels

_LABEL_ATTRIBUTES = ("feature_names_in_", "_fit_items", "_bin_edges", "_dtypes", "_onehot_columns")


class ItemsetFeatures(TransformerMixin, BaseEstimator):
    """Mine itemsets in `fit`, and return an indicator column for each in `transform`.

    `X` is baskets, a one-hot table, a sparse matrix, or a table of categorical and numeric columns.
    With `y`, the itemsets are selected by stepwise least-squares regression. Without, they are the
    most frequent. A pickle of the fitted transformer contains only the items of its features.

    Parameters
    ----------
    n_itemsets : int, default 20
        The maximum number of output columns.
    min_support : float, default 0.01
        The minimum fraction of rows that contain an itemset.
    max_len : int or None, default 3
        The maximum number of items in an itemset.
    max_candidates : int, default 20,000
        The number of most frequent itemsets to select from.
    bins : int or dict, default 4
        The discretization of numeric columns, as in `Transactions.from_categorical`.
    check_items : bool, default True
        Whether `transform` raises `ValueError` if `X` has no item in common with the training data.
    n_jobs : int, default -1
        The number of threads; -1 for all cores.

    Attributes
    ----------
    itemsets_ : DataFrame
        One row per feature, with the columns `itemsets`, `support`, `count` and `length`.
    layout_ : {"baskets", "onehot", "categorical"}
        The input format of `X`.

    Examples
    --------
    >>> baskets = [["tea", "jam"], ["tea"], ["jam"], ["tea", "jam", "egg"]]
    >>> features = ItemsetFeatures(1).fit(baskets, ["yes", "no", "no", "yes"])
    >>> features.get_feature_names_out().tolist()
    ['jam & tea']
    >>> features.transform([["tea", "jam", "ham"], ["tea"]]).tolist()
    [[1.0], [0.0]]
    """

    def __init__(
        self,
        n_itemsets: int = 20,
        *,
        min_support: float = 0.01,
        max_len: int | None = 3,
        max_candidates: int = 20_000,
        bins: Any = 4,
        check_items: bool = True,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_itemsets = n_itemsets
        self.min_support = min_support
        self.max_len = max_len
        self.max_candidates = max_candidates
        self.bins = bins
        self.check_items = check_items
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Mine the candidate itemsets and select the features.

        Parameters
        ----------
        X : baskets, DataFrame, array or sparse matrix
            The training rows.
        y : array-like, optional
            Classes or numbers, in one column or several.

        Returns
        -------
        ItemsetFeatures
            This transformer.

        Examples
        --------
        >>> ItemsetFeatures().fit([["tea", "jam"], ["tea"], ["egg"]]).layout_
        'baskets'
        """
        feature_count = validate_integer("n_itemsets", self.n_itemsets)
        for attribute in ("itemsets_", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(attribute, None)
        transactions = self._read_training_data(X)
        candidates = self._mine_candidates(transactions)
        rows = [] if y is None else self._select_rows(candidates, transactions, y, feature_count)
        self.itemsets_ = candidates.iloc[rows or slice(feature_count)].reset_index(drop=True)
        self._renamed_items: dict[Hashable, Hashable] = {}  # Empty except after a migration.
        self._store_encoding(transactions)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Compute which rows contain which itemsets. Items that are in no feature have no effect.

        Parameters
        ----------
        X : baskets, DataFrame, array or sparse matrix
            Rows in the input format of `fit`.

        Returns
        -------
        ndarray of float64
            0 or 1 for each row and feature.

        Examples
        --------
        >>> features = ItemsetFeatures(1).fit([["tea", "jam"], ["tea"], ["egg"]])
        >>> features.transform([["tea"], ["egg"]]).tolist()
        [[1.0], [0.0]]
        """
        check_is_fitted(self, "itemsets_")
        features = self._get_features()
        if self.layout_ == "onehot":
            transactions = self._read_onehot(X)
        else:
            is_baskets = self.layout_ == "baskets"
            transactions = as_transactions(X) if is_baskets else self._read_categorical(X)
            if self.check_items:
                inputs.validate_common_items(transactions, features, self._fit_items)
        cover = transactions.cover(features["itemsets"], unknown="absent")
        return cover.to_numpy(np.float64)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return each itemset's items, joined by " & ".

        Parameters
        ----------
        input_features : array-like of str, optional
            Names for the columns of an `X` that had none.

        Returns
        -------
        ndarray of str objects

        Examples
        --------
        >>> features = ItemsetFeatures(1).fit(np.array([[1, 0], [1, 1], [0, 0]]))
        >>> features.get_feature_names_out(["tea", "jam"]).tolist()
        ['tea']
        """
        check_is_fitted(self, "itemsets_")
        itemsets = self.itemsets_["itemsets"]
        if self.layout_ != "baskets":
            names = self._get_input_names(input_features)
            if not (hasattr(self, "feature_names_in_") or self._has_named_onehot_columns()):
                itemsets = itemsets.sets.rename(lambda item: _rename_item(item, names))
        return itemsets.sets.join(" & ").to_numpy(object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Omit every item, bin edge and one-hot column name that is in no feature."""
        state = dict(super().__getstate__())
        if "itemsets_" not in state:  # Unfitted, or a failed fit has left attributes.
            return {name: state[name] for name in state if name not in _LABEL_ATTRIBUTES}
        items = self._get_feature_items()
        state["_fit_items"] = items if items == self._fit_items else None
        state["_bin_edges"] = _select_bin_edges(self._bin_edges, items)
        if self.layout_ == "onehot":
            state.pop("feature_names_in_", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also migrates a pickle of version 0.1.0, which stored an empty `Transactions`."""
        reader = state.pop("_reader", None)
        super().__setstate__({"check_items": True, **state})
        if "itemsets_" in state and "_fit_items" not in state:
            labels = self.itemsets_["itemsets"].array.labels
            # Labels are now stripped of whitespace. Later pipeline steps know the original names.
            columns: Any = self._get_input_names() if self.layout_ == "categorical" else []
            items = set().union(*self.itemsets_["itemsets"])
            self._renamed_items = {item: _strip_item(item, columns) for item in items}
            self._store_encoding(Transactions([labels.tolist()]) if reader is None else reader)

    def _get_features(self) -> pd.DataFrame:
        """Return `itemsets_` with the labels that the input converters produce."""
        if not self._renamed_items:
            return self.itemsets_
        itemsets = self.itemsets_["itemsets"].sets.rename(self._renamed_items)
        return self.itemsets_.assign(itemsets=itemsets)

    def _get_feature_items(self) -> set[Hashable]:
        return set().union(*self._get_features()["itemsets"])

    def _store_encoding(self, transactions: Transactions) -> None:
        """Store what `transform` needs from the training data."""
        items = transactions.items.tolist()
        self._fit_items: set[Hashable] | None = set(items)
        self._bin_edges: dict[Hashable, list[Any] | None] = {}
        self._dtypes: dict[Hashable, str | None] = {}
        self._onehot_columns: dict[Hashable, int] = {}
        feature_items = self._get_feature_items()
        if self.layout_ == "categorical":
            options = transactions._data.layout.options
            self._bin_edges, self._dtypes = options["edges"], options["dtypes"]
        elif self.layout_ == "onehot":
            if len(items) < self.n_features_in_:
                raise ValueError("Some column names of X differ only by whitespace. Merge them.")
            self._onehot_columns = {
                item: i for i, item in enumerate(items) if item in feature_items
            }
        (self.itemsets_["itemsets"],) = drop_unused_labels([self.itemsets_["itemsets"].array])

    def _read_training_data(self, X: Any) -> Transactions:
        if inputs.is_basket_input(X):
            self.layout_ = "baskets"
            return as_transactions(X)
        table = self._validate_table(X, reset=True)
        if not inputs.is_onehot(table):
            self.layout_ = "categorical"
            frame = inputs.to_frame(table, self._get_input_names())
            return Transactions.from_categorical(frame, bins=self.bins)
        self.layout_ = "onehot"
        if isinstance(table, pd.DataFrame) or table.dtype == object:
            names = getattr(self, "feature_names_in_", np.arange(table.shape[1]))
            table = inputs.to_frame(table, names)
        return Transactions(inputs.binarize_sparse(table))

    def _read_onehot(self, X: Any) -> Transactions:
        if self._has_named_onehot_columns() and not hasattr(self, "feature_names_in_"):
            table = inputs.convert_table(X)  # Unpickled: only the features' names are known.
            self._validate_column_names(getattr(table, "columns", None), table.shape[1])
        else:
            table = self._validate_table(X, reset=False)
        selected = getattr(table, "iloc", table)[:, list(self._onehot_columns.values())]
        names = list(self._onehot_columns)
        return Transactions(inputs.to_frame(inputs.binarize_sparse(selected), names))

    def _read_categorical(self, X: Any) -> Transactions:
        frame = inputs.to_frame(self._validate_table(X, reset=False), self._get_input_names())
        data = convert_with_edges(frame, None, self._bin_edges, "absent", self._dtypes)
        return Transactions._wrap(data)

    def _validate_table(self, X: Any, reset: bool) -> Any:
        table = inputs.convert_table(X)
        validate_data(self, table, reset=reset, skip_check_array=True)
        return table

    def _has_named_onehot_columns(self) -> bool:
        return any(isinstance(item, str) for item in self._onehot_columns)

    def _validate_column_names(self, names: Any, column_count: int) -> None:
        if column_count != self.n_features_in_:
            raise ValueError(
                f"X has {column_count} features, but ItemsetFeatures is expecting "
                f"{self.n_features_in_} features as input."
            )
        for name, index in self._onehot_columns.items():
            actual = None if names is None else names[index]
            if isinstance(actual, str) and normalize_name(actual) != normalize_name(name):
                raise ValueError(f"Column {index} is {actual!r}, but was {name!r} in fit.")

    def _get_input_names(self, input_features: Any = None) -> np.ndarray:
        fit_names = getattr(self, "feature_names_in_", None)
        if input_features is None:
            default_names = [f"x{index}" for index in range(self.n_features_in_)]
            return np.array(default_names, object) if fit_names is None else fit_names
        if fit_names is not None and not np.array_equal(fit_names, input_features):
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(input_features) != self.n_features_in_:
            raise ValueError(
                "input_features should have length equal to the number of features "
                f"({self.n_features_in_}), got {len(input_features)}"
            )
        return np.asarray(input_features, object)

    def _mine_candidates(self, transactions: Transactions) -> pd.DataFrame:
        """Return a shortest generator for each distinct tidset, except the tidset of all rows."""
        if transactions.database.weights is not None:
            raise ValueError("ItemsetFeatures counts each row once: pass X without weights.")
        row_count = transactions.n_transactions
        candidates = generators(
            transactions,
            self.min_support,
            top_k=validate_integer("max_candidates", self.max_candidates),
            max_len=self.max_len,
            exclude=transactions.items[transactions.database.support_counts == row_count].tolist(),
            n_jobs=self.n_jobs or 1,
            progress=False,
        )
        if not len(candidates):
            raise ValueError(
                f"With n_samples={row_count}, no item reaches min_support={self.min_support} "
                "without being in every row."
            )
        candidates.attrs = {}
        return candidates.drop_duplicates("closure").drop(columns="closure")

    def _select_rows(
        self, candidates: pd.DataFrame, transactions: Transactions, y: Any, feature_count: int
    ) -> list[int]:
        y = check_array(y, accept_sparse=True, ensure_2d=False, dtype=None, input_name="y")
        if y.shape[0] != (row_count := transactions.n_transactions):
            raise ValueError(f"X has {row_count:,} rows, but y has {y.shape[0]:,}.")
        sets, _ = candidates["itemsets"].array.positions_in(transactions.items)
        with ExecutionContext(n_jobs=self.n_jobs or 1, progress=False) as context:
            tidsets = FeatureTidsets(sets, transactions, context)
            y = y.toarray() if sparse.issparse(y) else y
            return select_features(tidsets, y, feature_count, context)


def _select_bin_edges(
    bin_edges: dict[Hashable, list[Any] | None], items: set[Hashable]
) -> dict[Hashable, list[Any] | None]:
    """Return only the columns of `items`, each with only the edges that bound one of `items`."""
    selected: dict[Hashable, list[Any] | None] = {}
    for name, edges in bin_edges.items():
        prefix = normalize_name(str(name))
        if edges is None:
            if any(str(item).startswith(f"{prefix}=") for item in items):
                selected[name] = None
        elif any(is_used := [label in items for label in format_bin_labels(prefix, edges)]):
            selected[name] = [edge for i, edge in enumerate(edges) if any(is_used[i : i + 2])]
    return selected


def _strip_item(item: Hashable, column_names: Any) -> Hashable:
    """Remove the whitespace around an item, or around the column name and the value in it."""
    for name in sorted(column_names, key=len, reverse=True):
        if str(item).startswith(f"{name}="):
            return f"{normalize_name(name)}={normalize_name(str(item)[len(name) + 1 :])}"
        if re.fullmatch(rf"(\S+<)?{re.escape(name)}(<=|>)\S+", str(item)):
            return str(item).replace(name, normalize_name(name), 1)
    return normalize_name(item)


def _rename_item(item: Any, names: np.ndarray) -> str:
    """Apply column names to a column index, or to a label such as "1<x0<=2"."""
    if not isinstance(item, str):
        return str(names[item])
    return re.sub(r"x(\d+)", lambda match: str(names[int(match[1])]), item, count=1)
