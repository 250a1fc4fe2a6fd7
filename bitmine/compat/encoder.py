"""`TransactionEncoder`, which is a scikit-learn transformer if that is installed."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, Self

import numpy as np

from bitmine.errors import ResultTooLarge
from bitmine.itemsets.labels import to_object_array
from bitmine.runtime import ExecutionContext

try:
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.exceptions import NotFittedError
except ImportError:
    BaseEstimator, TransformerMixin = type("Estimator", (), {}), type("Transformer", (), {})
    NotFittedError = AttributeError


class TransactionEncoder(TransformerMixin, BaseEstimator):
    """Convert baskets to a Boolean matrix and back.

    Attributes
    ----------
    columns_ : list
        The sorted items.
    columns_mapping_ : dict
        The column index of each item.

    Examples
    --------
    >>> encoder = TransactionEncoder().fit([["tea", "jam"], ["tea"]])
    >>> encoder.columns_, encoder.transform([["tea"]]).tolist()
    (['jam', 'tea'], [[False, True]])
    """

    def fit(self, X: Iterable[Iterable[Any]]) -> Self:  # noqa: N803
        """Learn the items.

        Parameters
        ----------
        X : iterable of collections of items
            The baskets. A DataFrame, or a string as a basket, is a `TypeError`.

        Returns
        -------
        TransactionEncoder
            This encoder.

        Examples
        --------
        >>> TransactionEncoder().fit([["tea", "jam"]]).columns_mapping_
        {'jam': 0, 'tea': 1}
        """
        self.columns_ = sorted(set(chain.from_iterable(_list_baskets(X))))
        self.columns_mapping_ = {item: column for column, item in enumerate(self.columns_)}
        return self

    def transform(self, X: Iterable[Any], sparse: bool = False) -> Any:  # noqa: N803
        """Encode baskets.

        Parameters
        ----------
        X : iterable of collections of items
            As in `fit`. An item that `fit` did not see is a `KeyError`.
        sparse : bool, default False
            Whether to return a sparse matrix.

        Returns
        -------
        ndarray or scipy.sparse.csr_matrix
            One row per basket, and one column per item.

        Examples
        --------
        >>> TransactionEncoder().fit([["tea", "jam"]]).transform([["tea"]])
        array([[False,  True]])
        """
        baskets = _list_baskets(X)
        shape = len(baskets), len(self.columns_)
        if not sparse and not ExecutionContext().can_allocate(shape[0] * shape[1]):
            raise ResultTooLarge(
                f"A dense matrix of {shape[0]:,} baskets by {shape[1]:,} items needs more than "
                "half of the available memory. Pass sparse=True."
            )
        lengths = np.fromiter(map(len, baskets), np.int64, len(baskets))
        columns = map(self.columns_mapping_.__getitem__, chain.from_iterable(baskets))
        cells = np.repeat(np.arange(len(baskets)), lengths), np.fromiter(columns, np.int64)
        if sparse:
            from scipy.sparse import csr_matrix

            return csr_matrix((np.ones(len(cells[0]), bool), cells), shape)
        matrix = np.zeros(shape, bool)
        matrix[cells] = True
        return matrix

    def fit_transform(self, X: Iterable[Any], sparse: bool = False) -> Any:  # noqa: N803
        """Learn the items, and encode the baskets.

        Parameters
        ----------
        X, sparse
            As in `transform`.

        Returns
        -------
        ndarray or scipy.sparse.csr_matrix
            As in `transform`.

        Examples
        --------
        >>> TransactionEncoder().fit_transform([["tea", "jam"], ["tea"]]).tolist()
        [[True, True], [False, True]]
        """
        baskets = _list_baskets(X)
        return self.fit(baskets).transform(baskets, sparse)

    def inverse_transform(self, array: Any) -> list[list[Any]]:
        """Decode a matrix.

        Parameters
        ----------
        array : array-like or sparse matrix
            One row per basket, and one column per item.

        Returns
        -------
        list of list
            The items of each basket.

        Examples
        --------
        >>> TransactionEncoder().fit([["tea", "jam"]]).inverse_transform([[False, True]])
        [['tea']]
        """
        items = to_object_array(self.columns_)
        rows = array.tocsr() if hasattr(array, "tocsr") else np.asarray(array)
        return [items[row.nonzero()[-1]].tolist() for row in rows]

    def get_feature_names_out(self) -> np.ndarray:
        """Return the column names.

        Returns
        -------
        ndarray
            `columns_`, as an object array.

        Examples
        --------
        >>> TransactionEncoder().fit([["tea", "jam"]]).get_feature_names_out().tolist()
        ['jam', 'tea']
        """
        if not hasattr(self, "columns_"):
            raise NotFittedError("This TransactionEncoder is not fitted yet. Call fit first.")
        return to_object_array(self.columns_)


def _list_baskets(data: Iterable[Any]) -> list[Any]:
    """Refuse the inputs whose iteration gives columns or letters instead of baskets and items."""
    if hasattr(type(data), "columns"):
        raise TypeError(
            f"X must be an iterable of baskets, not a {type(data).__name__}. Pass a column of "
            "lists, or read the table with Transactions or Transactions.from_long."
        )
    baskets = list(data)
    if any(issubclass(basket_type, str | bytes) for basket_type in set(map(type, baskets))):
        text = next(basket for basket in baskets if isinstance(basket, str | bytes))
        raise TypeError(
            f"Each basket in X must be a collection of items, not text such as {text[:40]!r}. "
            "Split the text into items first, or pass [basket] for a single basket."
        )
    return baskets
