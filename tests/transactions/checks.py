"""Comparisons of a `Transactions` with the baskets that it should hold."""

from itertools import pairwise

import numpy as np

EXAMPLE_BASKETS = [list(basket) for basket in ("abc", "abc", "ab", "ad", "d")]


def get_baskets(tx):
    """The rows as sets of labels, once the stored counts have been checked against them."""
    database, labels = tx.database, tx.items.tolist()
    offsets, entries = database.to_csr(np.arange(database.item_count))
    rows = [[labels[item] for item in entries[start:stop]] for start, stop in pairwise(offsets)]
    weights = np.ones(len(rows), int) if database.weights is None else database.weights
    counts = np.bincount(entries, weights.repeat(np.diff(offsets)), len(labels))
    assert np.array_equal(database.support_counts, counts)
    assert (tx.n_transactions, len(tx.index)) == (weights.sum(), len(rows))
    assert len(set(labels)) == len(labels)
    assert all(len(set(row)) == len(row) for row in rows)
    return [set(row) for row in rows]


def to_sets(*baskets):
    return [set(basket) for basket in baskets]
