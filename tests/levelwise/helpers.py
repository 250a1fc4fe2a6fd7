"""Test data, forced search options, and comparison with brute force."""

import dataclasses

import numpy as np

import bitmine as bm
from tests import oracle

MINERS = {
    "closed": bm.closed_itemsets,
    "generators": bm.generators,
    "frequent": bm.frequent_itemsets,
}
REPRESENTATIONS = ["dense", "sparse"]


def force_options(algorithm, **options):
    """Return a copy of `algorithm` whose `search` always receives the keyword `options`."""

    class ForcedAlgorithm(type(algorithm)):
        def search(self, *arguments, **keywords):
            return super().search(*arguments, **keywords | options)

    return ForcedAlgorithm(**dataclasses.asdict(algorithm))


def get_stats(frame):
    return frame.attrs["bitmine"]["stats"]


def get_level_stats(frame, key):
    return [level[key] for level in get_stats(frame)["levels"]]


def to_pairs(frame):
    return list(zip(map(frozenset, frame["itemsets"]), frame["count"].tolist(), strict=True))


def make_onehot(row_count, item_count, density, seed=0):
    """Return a table in which some items imply others, one of them in all rows but the last."""
    table = np.random.default_rng(seed).random((row_count, item_count)) < density
    table[:, 1] |= table[:, 0]
    table[:, -1] |= table[:, 2] & table[:, 3]
    table[:, 5] |= table[:, 4]
    table[-1, 4:6] = True, False
    return table


def assert_equals_brute_force(algorithms, baskets, weights, **query):
    """Compare every family, and the generators' closures. Return the number of itemsets."""
    data, set_count = bm.Transactions(baskets, weights=weights), 0
    rows = [basket for row, basket in enumerate(baskets) if weights is None or weights[row]]
    rows = [set(row) - set(query.get("exclude", ())) for row in rows]
    for thread_count, (family, mine) in enumerate(MINERS.items(), 1):
        expected = oracle.mine_itemsets(family, baskets, weights=weights, **query)
        closures = [set.intersection(*filter(each.issubset, rows)) for each, _ in expected[-40:]]
        set_count += len(expected)
        for algorithm in algorithms:
            result = mine(data, algorithm=algorithm, n_jobs=thread_count, **query)
            assert to_pairs(result) == expected
            assert family != "generators" or list(result["closure"][-40:]) == closures
    return set_count
