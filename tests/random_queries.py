"""Seeded random queries for the differential tests, and the comparison form of a result."""

import numpy as np

import bitmine as bm

MINERS = {
    "closed": bm.closed_itemsets,
    "frequent": bm.frequent_itemsets,
    "maximal": bm.maximal_itemsets,
    "generators": bm.generators,
}


def generate_baskets(seed):
    """Return baskets and weights. The baskets are short, so that brute force is fast."""
    rng = np.random.default_rng(seed)
    row_count = rng.choice([1, 2, 5, 20, 63, 64, 65, 130, 513, 1100])
    dense_count, rare_count = rng.integers(1, 9), rng.choice([0, 0, 4, 70, 200, 600])
    dense = rng.random((row_count, dense_count)) < rng.uniform(0.1, 0.9, dense_count)
    constant, equal, nested = np.ones(row_count, bool), dense[:, 0], dense[:, 0] & dense[:, -1]
    special = [column for column in (constant, equal, nested) if rng.random() < 0.3]
    rare = np.zeros((row_count, rare_count), bool)
    for _ in range(2 if rare_count else 0):
        rare[np.arange(row_count), (rng.random(row_count) ** 2 * rare_count).astype(int)] = True
    matrix = np.column_stack([dense, *special, rare])
    matrix = matrix[:, rng.permutation(matrix.shape[1])]
    weights = [
        None,
        None,
        rng.integers(0, 4, row_count),
        rng.integers(0, 2 ** rng.integers(4, 42), row_count),
    ]
    return [np.flatnonzero(row).tolist() for row in matrix], weights[rng.integers(4)]


def generate_min_count(rng, baskets, weights):
    total = len(baskets) if weights is None else int(weights.sum())
    return max(1, int(total * rng.choice([0, 0.002, 0.01, 0.05, 0.2, 0.5])))


def generate_constraints(rng, baskets):
    items = [item for basket in baskets for item in basket]
    constraints = {}
    if rng.random() < 0.3:
        constraints["min_len"] = int(rng.integers(1, 5))
    if rng.random() < 0.3:
        constraints["max_len"] = constraints.get("min_len", 1) + int(rng.integers(0, 4))
    if items and rng.random() < 0.3:
        constraints["include"] = rng.choice(items, rng.integers(1, 3)).tolist()
    if items and rng.random() < 0.3:
        constraints["exclude"] = set(rng.choice(items, 2).tolist()) - set(
            constraints.get("include", ())
        )
    if rng.random() < 0.3:
        constraints["top_k"] = int(rng.choice([1, 3, 20, 300]))
    return constraints


def generate_query(seed, with_constraints):
    baskets, weights = generate_baskets(seed)
    rng = np.random.default_rng([seed, 1])
    query = {"min_count": generate_min_count(rng, baskets, weights)}
    if with_constraints:
        weighted = [basket for i, basket in enumerate(baskets) if weights is None or weights[i]]
        query |= generate_constraints(rng, weighted)
    return baskets, weights, query


def get_pairs(frame):
    """Return a result as (itemset, count) pairs, after checking the invariants of its columns."""
    assert list(frame.columns[:4]) == ["itemsets", "support", "count", "length"]
    assert list(frame.dtypes[1:4]) == [np.float64, np.int64, np.int64]
    itemsets, counts = list(frame["itemsets"]), frame["count"].tolist()
    transaction_count = frame.attrs["bitmine"]["n_transactions"]
    assert frame["length"].tolist() == [len(itemset) for itemset in itemsets]
    assert frame["support"].tolist() == [count / transaction_count for count in counts]
    return list(zip(map(frozenset, itemsets), counts, strict=True))
