"""The worked example of the Hash-Close paper: Table I at min_count=2, with 7 buckets."""

from unittest import mock

import numpy as np

import bitmine as bm
from bitmine.algorithms import AClose, HashClose
from bitmine.algorithms.levelwise.backends import VerticalBackend
from bitmine.algorithms.levelwise.candidates import HashFilter, count_buckets
from bitmine.algorithms.levelwise.ranked_database import RankedDatabase
from bitmine.datasets import hash_close_example
from bitmine.runtime import ExecutionContext
from tests.levelwise.helpers import get_level_stats


def mine_and_record_candidates(algorithm):
    counted_sets, count_candidates = [], VerticalBackend.count_candidates

    def record_candidates(backend, candidates):
        labels = np.array(list("ABCDE"))[backend._database.positions]
        prefixes = np.repeat(candidates.prefixes, np.diff(candidates.offsets), axis=0)
        counted_sets.extend(map("".join, labels[np.column_stack([prefixes, candidates.items])]))
        return count_candidates(backend, candidates)

    with mock.patch.object(VerticalBackend, "count_candidates", record_candidates):
        result = bm.closed_itemsets(hash_close_example(), min_count=2, algorithm=algorithm)
    return result, counted_sets


def test_buckets_count_every_pair_of_every_row():
    source = bm.Transactions(hash_close_example()).database
    database = RankedDatabase(source, np.arange(5), ExecutionContext())
    buckets = count_buckets(database, np.ones(5, bool), 2, 7, np.array([3.0, 3.0, 6.0, 1.0]))
    assert buckets.values.tolist() == [3, 1, 2, 0, 3, 1, 3]


def test_bit_vector_marks_the_frequent_buckets():
    vectors, find_frequent_buckets = [], HashFilter.find_frequent_buckets

    def record_vector(*arguments):
        vectors.append(find_frequent_buckets(*arguments))
        return vectors[-1]

    with mock.patch.object(HashFilter, "find_frequent_buckets", record_vector):
        mine_and_record_candidates(HashClose(buckets=7))
    assert vectors[0].values.tolist() == [1, 0, 1, 0, 1, 0, 1]


def test_hash_close_counts_four_pairs_where_a_close_counts_six():
    unhashed, unhashed_pairs = mine_and_record_candidates(AClose())
    hashed, hashed_pairs = mine_and_record_candidates(HashClose(buckets=7))
    assert unhashed_pairs == ["AB", "AC", "AE", "BC", "BE", "CE"]
    assert hashed_pairs == ["AC", "BC", "BE", "CE"]
    assert get_level_stats(hashed, "buckets") == [0, 7]
    assert get_level_stats(hashed, "filtered") == [0, 2]
    assert get_level_stats(hashed, "candidates") == [4, 4]
    assert get_level_stats(hashed, "kept") == get_level_stats(unhashed, "kept") == [4, 2]
    assert list(map("".join, hashed["itemsets"])) == ["C", "BE", "AC", "BCE"]
    assert hashed.equals(unhashed)
