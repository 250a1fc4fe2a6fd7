"""The sorts and sorted-array operations, against Python's own."""

import bisect

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from bitmine.jit import kernel, pointer
from bitmine.primitives import sorted_array, sorting

PADDING = 32
distinct_integers = st.lists(st.integers(0, 9000), unique=True, max_size=300)


@kernel
def sort_three_ways(values, length, bitmap_set, out):
    capacity = out.shape[1]
    for index in range(length):
        pointer(out)[index] = pointer(values)[index]
        sorting.insert_value(bitmap_set, pointer(values)[index])
    sorting.shell_sort(pointer(out), length)
    sorting.extract_sorted_values(bitmap_set, pointer(out) + capacity)
    sorting.sort_distinct(pointer(values), pointer(out) + 2 * capacity, length)


@kernel
def search_sorted(left, left_length, right, right_length, key):
    return (
        sorted_array.find_sorted(pointer(left), 0, left_length, key),
        sorted_array.find_lower_bound(pointer(left), 0, left_length, key),
        sorted_array.count_common(pointer(left), left_length, pointer(right), right_length),
    )


def pad_values(values):
    return np.array([*values, *[0] * PADDING], np.int32)


@given(distinct_integers)
@example(list(range(500)))
@example(list(range(500, 0, -1)))
@example(np.random.default_rng(0).permutation(1000).tolist())
def test_every_sort_equals_sorted(values):
    out = np.zeros((3, len(values) + PADDING), np.int32)
    bitmap_set = sorting.allocate_bitmap_set(9001)
    sort_three_ways(pad_values(values), len(values), bitmap_set, out)
    assert out[:, : len(values)].tolist() == [sorted(values)] * 3
    assert not bitmap_set.any()


@given(distinct_integers.map(sorted), distinct_integers.map(sorted))
def test_searches_equal_their_definitions(left, right):
    right = sorted({*right, *left[::3]})
    for key in [0, *right[:20], *right[-2:]]:
        index = left.index(key) if key in left else -1
        expected = index, bisect.bisect_left(left, key), len({*left} & {*right})
        assert (
            search_sorted(pad_values(left), len(left), pad_values(right), len(right), key)
            == expected
        )


@kernel
def search_without_branches(values, length, key):
    return (
        sorted_array.find_lower_bound_padded(pointer(values), 0, length, key),
        sorted_array.contains_sorted(pointer(values), 0, length, key),
    )


@given(distinct_integers.filter(bool))
@example(list(range(0, 300, 3)))
def test_branchless_searches_equal_searchsorted(values):
    values = sorted(values)
    for key in {abs(value + offset) for value in values for offset in (-1, 0, 1)}:
        actual = search_without_branches(pad_values(values), len(values), key)
        assert actual == (np.searchsorted(values, key), key in values)
