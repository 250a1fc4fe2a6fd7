"""A bump allocator over an int64 array that Python owns, for kernels that cannot allocate.

Allocation never fails: it records the number of words required, and may return a pointer that is
out of bounds. So a kernel makes all the allocations of one step, and calls `has_capacity` before it
uses any of them. If that is False, it returns with its state unchanged; Python then provides an
array of at least `get_required_words` words, and calls the kernel again.

The functions also accept the array itself, when called from Python.
"""

import numpy as np

from bitmine.jit import VECTOR_WORDS, Pointer, inline_function

type Arena = Pointer | np.ndarray

# The header is one vector, so that allocations stay aligned. No allocation has the offset 0.
ARENA_HEADER_WORDS = VECTOR_WORDS
NULL_OFFSET = 0
_CAPACITY, _REQUIRED_WORDS = 0, 1


def initialize_arena(buffer: np.ndarray) -> np.ndarray:
    """Write the header of an empty arena to `buffer`, and return it."""
    buffer[_CAPACITY], buffer[_REQUIRED_WORDS] = len(buffer), ARENA_HEADER_WORDS
    return buffer


@inline_function
def pad_words(word_count: int) -> int:
    """Round `word_count` up to a multiple of `VECTOR_WORDS`."""
    return (word_count + VECTOR_WORDS - 1) & -VECTOR_WORDS


@inline_function
def allocate_words(arena: Pointer, word_count: int) -> Pointer:
    """Reserve `word_count` words and one vector of padding, and return a pointer to them."""
    offset = arena[_REQUIRED_WORDS]
    arena[_REQUIRED_WORDS] = offset + pad_words(word_count) + VECTOR_WORDS
    return arena + offset


@inline_function
def set_required_words(arena: Arena, end_offset: int) -> None:
    """Reserve the words before `end_offset`, and release all others."""
    arena[_REQUIRED_WORDS] = end_offset


@inline_function
def reset_arena(arena: Arena) -> None:
    arena[_REQUIRED_WORDS] = ARENA_HEADER_WORDS


@inline_function
def get_required_words(arena: Arena) -> int:
    return arena[_REQUIRED_WORDS]


@inline_function
def has_capacity(arena: Arena) -> bool:
    return arena[_REQUIRED_WORDS] <= arena[_CAPACITY]
