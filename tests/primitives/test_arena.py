"""Allocation in an arena, and the record types that kernels keep beside one."""

import numpy as np

from bitmine.jit import create_record_dtype, kernel, pointer
from bitmine.primitives.arena import (
    allocate_words,
    get_required_words,
    has_capacity,
    initialize_arena,
    reset_arena,
)


@kernel
def fill_allocations(buffer, sizes):
    arena = pointer(buffer)
    reset_arena(arena)
    first, second = allocate_words(arena, sizes[0]), allocate_words(arena, sizes[1])
    if has_capacity(arena):
        for index in range(sizes[0]):
            first[index] = -1
        for index in range(sizes[1]):
            second[index] = -2


def test_a_kernel_succeeds_when_retried_with_the_required_size():
    sizes, small = np.array([3, 17]), initialize_arena(np.zeros(32, np.int64))
    fill_allocations(small, sizes)
    assert not has_capacity(small)
    assert small.min() == 0
    large = initialize_arena(np.zeros(get_required_words(small), np.int64))
    fill_allocations(large, sizes)
    assert has_capacity(large)
    assert np.flatnonzero(large == -1).tolist() == [8, 9, 10]
    assert np.flatnonzero(large == -2).tolist() == list(range(24, 41))
    assert len(large) == 56


def test_record_fields_are_aligned_in_declaration_order():
    class Record:
        is_set: bool
        size: int
        fraction: float

    fields = create_record_dtype(Record).fields
    assert fields == {"is_set": (np.bool_, 0), "size": (np.int64, 8), "fraction": (np.float64, 16)}
