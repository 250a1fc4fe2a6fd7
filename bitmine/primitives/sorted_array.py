"""Search, insertion and set operations on ascending arrays of distinct integers."""

from bitmine.jit import (
    Pointer,
    broadcast,
    count_trailing_zeros,
    get_lane_count,
    inline_function,
    insert_sorted_lane,
    load_vector,
    store_vector,
)

SEARCH_PADDING = 16  # The int32 lanes of one vector.


@inline_function
def find_sorted(values: Pointer, start: int, stop: int, key: int) -> int:
    """Return the index of `key` in the int32 `values[start:stop]`, or -1.

    `values` needs `SEARCH_PADDING` readable elements after `stop`.
    """
    length = stop - start
    while length > SEARCH_PADDING:
        half = length >> 1
        start += half * (values[start + half] <= key)
        length -= half
    lane = count_trailing_zeros(load_vector(values, start) == key)
    return start + lane if lane < length else -1


@inline_function
def find_lower_bound(values: Pointer, start: int, stop: int, key: int) -> int:
    """Return the first index in `start:stop` whose value is at least `key`, or `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] < key:
            start = middle + 1
        else:
            stop = middle
    return start


@inline_function
def find_lower_bound_padded(values: Pointer, start: int, stop: int, key: int) -> int:
    """A branchless `find_lower_bound` for non-negative int32, padded as for `find_sorted`."""
    length = stop - start
    while length > SEARCH_PADDING:
        half = length >> 1
        start += (length - half) * (values[start + half] < key)
        length = half
    return start + count_trailing_zeros((load_vector(values, start) >= key) | 1 << length)


@inline_function
def contains_sorted(values: Pointer, start: int, stop: int, key: int) -> bool:
    """Return whether the non-empty `values[start:stop]` has `key`. No padding is needed."""
    length = stop - start
    while length > 1:
        half = length >> 1
        start += half * (values[start + half] <= key)
        length -= half
    return values[start] == key


@inline_function
def count_common(left: Pointer, left_length: int, right: Pointer, right_length: int) -> int:
    """Return the size of the intersection, by a branchless merge."""
    left_index = right_index = common_count = 0
    while left_index < left_length and right_index < right_length:
        left_value, right_value = left[left_index], right[right_index]
        common_count += left_value == right_value
        left_index += left_value <= right_value
        right_index += left_value >= right_value
    return common_count


@inline_function
def merge_in_place(
    target: Pointer, target_length: int, source: Pointer, source_length: int
) -> None:
    """Merge the non-negative `source` into `target`, from the end and without branching on it."""
    while source_length:
        last = target[target_length - 1] if target_length else -1
        target[target_length + source_length - 1] = max(last, source[source_length - 1])
        takes_target = last > source[source_length - 1]
        target_length -= takes_target
        source_length -= not takes_target


@inline_function
def insert_sorted(source: Pointer, target: Pointer, length: int, value: int) -> None:
    """Copy `source[:length]` to `target` with `value` inserted. The two may be the same pointer.

    `source` must be padded by `pad_sorted`, and `target` is left padded. `target` needs two vectors
    of capacity after `length`.
    """
    previous = broadcast(source, 0)
    index = 0
    while index <= length:
        current = load_vector(source, index)
        store_vector(target, index, insert_sorted_lane(current, previous, value))
        previous = current
        index += get_lane_count(source)
    store_vector(target, index, broadcast(target, -1))


@inline_function
def pad_sorted(values: Pointer, length: int) -> None:
    """Write one vector of the maximum unsigned value after `values[:length]`."""
    store_vector(values, length, broadcast(values, -1))
