"""Copy, fill and comparison of short arrays.

The copies and the fill access up to one vector past `length`, so their buffers need that padding.
"""

from bitmine.jit import (
    Pointer,
    broadcast,
    copy_half_vector,
    get_lane_count,
    inline_function,
    load_vector,
    store_vector,
)


@inline_function
def copy_elements(source: Pointer, target: Pointer, length: int) -> None:
    index = 0
    while True:
        store_vector(target, index, load_vector(source, index))
        index += get_lane_count(source)
        if index >= length:
            return


@inline_function
def copy_short_elements(source: Pointer, target: Pointer, length: int) -> None:
    """Copy half a vector per iteration, which halves the stores for most itemsets."""
    copy_half_vector(source, target)
    for index in range(get_lane_count(source) >> 1, length, get_lane_count(source) >> 1):
        copy_half_vector(source + index, target + index)


@inline_function
def fill_elements(target: Pointer, length: int, value: int) -> None:
    index = 0
    while True:
        store_vector(target, index, broadcast(target, value))
        index += get_lane_count(target)
        if index >= length:
            return


@inline_function
def are_elements_equal(left: Pointer, right: Pointer, length: int) -> bool:
    """Compare `length` elements without an early exit. No padding is needed."""
    difference = 0
    for index in range(length):
        difference |= left[index] ^ right[index]
    return difference == 0


@inline_function
def get_lane_mask(dtype_pointer: Pointer, remaining_count: int) -> int:
    """Return a bit mask of the first `remaining_count` lanes of the vector that a pointer loads."""
    return ~(-1 << min(remaining_count, get_lane_count(dtype_pointer)))
