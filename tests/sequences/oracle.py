"""Sequential patterns by brute force, from the definitions.

A sequence is a list of (time, frozenset) events, and a pattern is a tuple of frozensets.
"""

import functools
from collections import Counter
from itertools import combinations


def get_subsets(event):
    return [frozenset(c) for size in range(1, len(event) + 1) for c in combinations(event, size)]


def count_patterns(sequences, max_gap=None):
    """Return the count of every pattern that occurs, by listing every match."""
    counts = Counter()
    for sequence in sequences:

        @functools.cache
        def list_patterns_from(index, sequence=sequence):
            time, event = sequence[index]
            tails = {()}
            for later in range(index + 1, len(sequence)):
                if max_gap is None or sequence[later][0] - time <= max_gap:
                    tails |= list_patterns_from(later)
            return {(head, *tail) for head in get_subsets(event) for tail in tails}

        counts.update(set().union(*map(list_patterns_from, range(len(sequence)))))
    return counts


def list_extensions(pattern, items):
    for item in items:
        for index in range(len(pattern) + 1):
            yield (*pattern[:index], frozenset([item]), *pattern[index:])
            if index < len(pattern) and item not in pattern[index]:
                yield (*pattern[:index], pattern[index] | {item}, *pattern[index + 1 :])


def get_length(pattern):
    return sum(map(len, pattern))


def select_patterns(counts, min_count=1, closed=False, min_len=1, max_len=None, top_k=None):
    """Return (pattern, count) pairs in the documented order."""
    items = {item for pattern in counts for item in pattern[0]}
    rows = [
        (pattern, count)
        for pattern, count in counts.items()
        if count >= min_count and min_len <= get_length(pattern) <= (max_len or 10**9)
        if not closed or all(counts[other] < count for other in list_extensions(pattern, items))
    ]

    def get_sort_key(row):
        codes = [(item, rank > 0) for event in row[0] for rank, item in enumerate(sorted(event))]
        return -row[1], len(codes), codes

    return sorted(rows, key=get_sort_key)[:top_k]
