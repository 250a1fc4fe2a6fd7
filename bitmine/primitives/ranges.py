"""Division of a long loop into kernel calls, between which Python handles signals."""

from collections.abc import Iterator
from itertools import pairwise

CHUNK_COST = 1 << 22  # The array elements that one kernel call processes.


def split_range(size: int, element_cost: int = 1, multiple: int = 1) -> Iterator[tuple[int, int]]:
    """Split `range(size)` into (start, stop) pairs that cost about `CHUNK_COST` each.

    Every start is a multiple of `multiple`.
    """
    stride = max(1, CHUNK_COST // (max(1, element_cost) * multiple)) * multiple
    return pairwise((*range(0, size, stride), size))
