"""The hash table of all kernels: open addressing with linear probing.

A table is a flat integer array of `slot_count` slots of `slot_size` elements. `slot_count` is a
power of two, at least 2, and greater than the number of entries. A slot is empty if its first
element is `EMPTY_SLOT`. What a slot stores is up to the caller: usually the index of a key in
another array, or the key itself followed by its value.
"""

from collections.abc import Callable

from bitmine.jit import Pointer, bit_length, inline_function, prefetch, shift_right

EMPTY_SLOT = -1
# 2**64 divided by the golden ratio, as int64. Multiplication by it mixes a word into its high bits.
HASH_MULTIPLIER = -7046029254386353131


@inline_function
def mix_hash(word: int) -> int:
    """Mix the bits of `word`. The digests in saved files depend on these values."""
    word = (word ^ shift_right(word, 32)) * HASH_MULTIPLIER
    return word ^ shift_right(word, 29)


@inline_function
def get_slot_count(entry_count: int) -> int:
    """Return the smallest valid `slot_count` whose load factor is at most 1/2."""
    slot_count = 2
    while slot_count < 2 * entry_count:
        slot_count *= 2
    return slot_count


@inline_function
def get_home_index(hash_value: int, slot_count: int) -> int:
    """Return the index of the first slot to probe, by Fibonacci hashing."""
    return shift_right(hash_value * HASH_MULTIPLIER, 65 - bit_length(slot_count))


@inline_function
def prefetch_slot(table: Pointer, slot_count: int, slot_size: int, hash_value: int) -> None:
    prefetch(table, slot_size * get_home_index(hash_value, slot_count))


@inline_function
def find_slot[Key](
    table: Pointer,
    slot_count: int,
    slot_size: int,
    hash_value: int,
    is_match: Callable[[Pointer, Key], bool],
    key: Key,
) -> Pointer:
    """Return the slot for which `is_match(slot, key)` holds, or else the empty slot for `key`.

    `is_match` is an `inline_function`, and `key` is any value or tuple that it needs.
    """
    index = get_home_index(hash_value, slot_count)
    while True:
        slot = table + slot_size * index
        if slot[0] == EMPTY_SLOT or is_match(slot, key):
            return slot
        index = (index + 1) & (slot_count - 1)


@inline_function
def find_empty_slot(table: Pointer, slot_count: int, slot_size: int, hash_value: int) -> Pointer:
    """Return the slot for a key that is known to be absent, as when rehashing."""
    return find_slot(table, slot_count, slot_size, hash_value, _match_nothing, 0)


@inline_function
def _match_nothing(slot: Pointer, key: int) -> bool:
    return False
