"""Brute force from the definitions. A result is a dict from frozenset to count."""

from collections import Counter
from itertools import combinations


def find_frequent(baskets, min_count, weights=None):
    counts = Counter()
    rows = Counter()
    for basket, weight in zip(
        baskets, [1] * len(baskets) if weights is None else weights, strict=True
    ):
        rows[frozenset(basket)] += int(weight)
    for row, weight in rows.items():
        for length in range(1, len(row) + 1):
            for itemset in combinations(row, length):
                counts[frozenset(itemset)] += weight
    return {itemset: count for itemset, count in counts.items() if count >= min_count}


def _pair_with_immediate_subsets(sets):
    return ((itemset, itemset - {item}) for itemset in sets if len(itemset) > 1 for item in itemset)


def _remove_itemsets(sets, removed):
    return {itemset: count for itemset, count in sets.items() if itemset not in removed}


def _find_equal_count_pairs(sets):
    pairs = _pair_with_immediate_subsets(sets)
    return [(superset, subset) for superset, subset in pairs if sets[subset] == sets[superset]]


def find_closed(baskets, min_count, weights=None):
    sets = find_frequent(baskets, min_count, weights)
    return _remove_itemsets(sets, {subset for _, subset in _find_equal_count_pairs(sets)})


def find_maximal(baskets, min_count, weights=None):
    sets = find_frequent(baskets, min_count, weights)
    return _remove_itemsets(sets, {subset for _, subset in _pair_with_immediate_subsets(sets)})


def find_generators(baskets, min_count, weights=None):
    sets = find_frequent(baskets, min_count, weights)
    return _remove_itemsets(sets, {superset for superset, _ in _find_equal_count_pairs(sets)})


def find_intersections(baskets, min_count, weights=None):
    """Return the closed sets as intersections of rows, which is feasible for long rows."""
    rows = list(map(frozenset, baskets))
    sets = set()
    for row in set(rows):
        sets |= {row, *(row & itemset for itemset in sets)}
    weighted = list(zip(rows, [1] * len(rows) if weights is None else weights, strict=True))
    counts = {s: sum(int(weight) for row, weight in weighted if s <= row) for s in sets if s}
    return {itemset: count for itemset, count in counts.items() if count >= min_count}


FAMILIES = {
    "frequent": find_frequent,
    "closed": find_closed,
    "maximal": find_maximal,
    "generators": find_generators,
}


def sort_itemsets(sets):
    """Return (itemset, count) pairs in result order, where items are positioned by sorted label."""
    return sorted(sets.items(), key=lambda pair: (-pair[1], len(pair[0]), sorted(pair[0])))


def mine_itemsets(
    family,
    baskets,
    min_count=1,
    *,
    weights=None,
    min_len=1,
    max_len=None,
    include=(),
    exclude=(),
    top_k=None,
):
    """Return the (itemset, count) pairs that a miner should return for a query, in order."""
    baskets = [set(basket) - set(exclude) for basket in baskets]
    selected = {
        itemset: count
        for itemset, count in FAMILIES[family](baskets, min_count, weights).items()
        if min_len <= len(itemset) <= (max_len or len(itemset)) and itemset >= set(include)
    }
    return sort_itemsets(selected)[:top_k]
