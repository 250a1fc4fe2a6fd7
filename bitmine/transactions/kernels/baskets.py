"""Encode Python lists in place: any conversion through NumPy or Arrow takes several times as long.

A Python mapping assigns the codes, so items are equal exactly as in a set. Most ints and short
strings bypass the mapping through two direct-mapped caches that are keyed by the whole value.
"""

import numpy as np

from bitmine.jit import Pointer, inline_function, kernel, pointer
from bitmine.jit.cpython import (
    acquire_gil,
    clear_error,
    convert_to_int,
    decrement_refcount,
    get_address,
    get_element,
    get_item,
    get_length,
    get_small_int,
    get_type,
    get_utf8,
    increment_refcount,
    load_int64,
    load_uint8,
    load_uint32,
    propagate_error,
    release_gil,
)
from bitmine.primitives.csr import ArrayPair, get_csr_pointers
from bitmine.primitives.hash_table import HASH_MULTIPLIER

# Passed as an argument, because addresses differ between processes and kernels are cached.
_EXAMPLE_INT = 1000
TYPE_ADDRESSES = id(list), id(tuple), id(_EXAMPLE_INT), id(str)
type TypeAddresses = tuple[int, int, int, int]

# A cache slot is three words of key, then `code << 8 | tag`. The tag of a string is its length in
# bytes, and tag 0 marks an empty slot or an item that cannot be cached.
SLOT_WORDS = 4
_MAX_STRING_BYTES = 24
_INT_TAG = 255
type CacheKey = tuple[int, int, int, int, int]  # The three words, the tag, and a hash.


@kernel
def compute_basket_offsets(baskets: int, types: TypeAddresses, offsets: np.ndarray) -> bool:
    """Write `offsets[1:]` for the tuple `baskets`. Return False if a basket is no list or tuple."""
    list_type, tuple_type, _, _ = types
    gil, are_sequences = acquire_gil(), True
    for row in range(len(offsets) - 1):
        basket = get_element(baskets, False, row)
        if get_type(basket) != list_type and get_type(basket) != tuple_type:
            are_sequences = False
            break
        pointer(offsets)[row + 1] = pointer(offsets)[row] + get_length(basket)
    release_gil(gil)
    return are_sequences


@inline_function
def _compute_string_key(item: int, size_buffer: Pointer) -> CacheKey:
    text = get_utf8(item, get_address(size_buffer))
    size = size_buffer[0]
    if text == 0:  # A lone surrogate.
        clear_error()
    if text == 0 or not 0 < size <= _MAX_STRING_BYTES:
        return 0, 0, 0, 0, 0
    # Three overlapping loads cover every byte, and no byte beyond the string.
    if size >= 8:
        head, middle = load_int64(text), load_int64(text + ((size - 8) >> 1))
        tail = load_int64(text + size - 8)
    elif size >= 4:
        head, middle, tail = load_uint32(text), 0, load_uint32(text + size - 4)
    else:
        head, middle = load_uint8(text), load_uint8(text + (size >> 1))
        tail = load_uint8(text + size - 1)
    mixed = ((head * HASH_MULTIPLIER) ^ tail) * HASH_MULTIPLIER + middle + size
    return head, middle, tail, size, ((mixed ^ (mixed >> 32)) * HASH_MULTIPLIER) >> 40


@inline_function
def _lookup_code(codes: int, item: int) -> int:
    """Return `codes[item]`, or -1 with an exception set."""
    increment_refcount(item)
    result = get_item(codes, item)
    decrement_refcount(item)
    code = convert_to_int(result) if result else -1
    decrement_refcount(result)
    return code


@inline_function
def _lookup_cached_code(codes: int, item: int, key: CacheKey, slots: np.ndarray) -> int:
    """Apply `_lookup_code` unless the slot of `key` has the code."""
    head, middle, tail, tag, hash_value = key
    slot = pointer(slots) + SLOT_WORDS * (hash_value & (len(slots) - 2))
    is_miss = (slot[0] ^ head) | (slot[1] ^ middle) | (slot[2] ^ tail) | ((slot[3] & 255) ^ tag)
    if is_miss or tag == 0:
        slot[0], slot[1], slot[2] = head, middle, tail
        slot[3] = (_lookup_code(codes, item) << 8) | tag
    return slot[3] >> 8


@inline_function
def _encode_item(codes: int, item: int, types: TypeAddresses, slots: np.ndarray) -> int:
    _, _, example_int, str_type = types
    key = 0, 0, 0, 0, 0
    if get_type(item) == get_type(example_int):
        value = convert_to_int(item)
        if value == -1:  # Also the result for an int that overflows.
            clear_error()
        else:
            key = value, 0, 0, _INT_TAG, value + (value >> 17) * 40503
    elif get_type(item) == str_type:
        key = _compute_string_key(item, pointer(slots) + SLOT_WORDS * (len(slots) - 1))
    return _lookup_cached_code(codes, item, key, slots)


@kernel
def encode_baskets(
    baskets: int,
    codes: int,
    types: TypeAddresses,
    caches: ArrayPair,
    out: ArrayPair,
    start: int,
    stop: int,
) -> None:
    """Write `codes[item]` for each item of `baskets` to the entries of the CSR arrays `out`.

    The offsets of `out` come from `compute_basket_offsets`. Both `caches` are initially zero: a
    power of two of slots plus one of scratch, and the code plus 1 of each small positive int.
    """
    offsets, entries = get_csr_pointers(out)
    slots, small_int_codes = caches
    gil, code = acquire_gil(), 0
    for row in range(start, stop):
        basket = get_element(baskets, False, row)
        is_list, row_offset = get_type(basket) == types[0], offsets[row]
        for index in range(offsets[row + 1] - row_offset):
            # Hashing can run any Python code, which may have shortened the list.
            if code < 0 or index >= get_length(basket):
                entries[row_offset + index] = -1
                continue
            item = get_element(basket, is_list, index)
            value = get_small_int(item, types[2])
            value = value if value < len(small_int_codes) else 0
            code = pointer(small_int_codes)[value] - 1
            if code < 0:
                code = _encode_item(codes, item, types, slots)
                if value:
                    pointer(small_int_codes)[value] = code + 1
            entries[row_offset + index] = code
    release_gil(gil)
    propagate_error(code < 0)
