from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bitmine.jit import inline_function, kernel, pointer
from bitmine.primitives.hash_table import EMPTY_SLOT, find_slot, get_slot_count


@inline_function
def has_key(slot, key):
    return slot[0] == key


@kernel
def count_keys(keys, hash_mask, table):
    for index in range(len(keys)):
        key = pointer(keys)[index]
        slot = find_slot(pointer(table), len(table), 2, key & hash_mask, has_key, key)
        slot[0] = key
        slot[1] += 1


@given(st.lists(st.integers(0, 40) | st.integers(0, 2**62)), st.sampled_from([0, 3, -1]))
def test_counting_keys_equals_counter_however_hashes_collide(keys, hash_mask):
    table = np.tile([EMPTY_SLOT, 0], (get_slot_count(len(set(keys))), 1))
    count_keys(np.array(keys, np.int64), hash_mask, table)
    assert dict(table[table[:, 0] != EMPTY_SLOT].tolist()) == Counter(keys)
