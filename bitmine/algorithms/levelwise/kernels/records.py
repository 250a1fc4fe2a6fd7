"""The groups of arrays that the level-wise kernels take as arguments."""

from typing import NamedTuple

import numpy as np

from bitmine.primitives.csr import CsrArrays

TIME_SLICE_COST = 4_000_000  # All costs are estimated nanoseconds.


class LevelItemsets(NamedTuple):
    """Itemsets of one length, in lexicographic order."""

    sets: np.ndarray  # int32 (n, length)
    # int32 (n, length): the index, in the previous level, of the itemset without each item
    subset_indices: np.ndarray
    counts: np.ndarray  # int64 (n,)
    # uint64 (n, mask_words): a bitset of the items that are known to be in the closure
    closure_masks: np.ndarray


class Level(NamedTuple):
    """The extensible itemsets of one length. Siblings differ only in their last item."""

    itemsets: LevelItemsets
    last_items: np.ndarray  # int32 (n + SEARCH_PADDING,)
    # int32 (size of the previous level, 2): the index range of the siblings that extend an itemset
    child_ranges: np.ndarray


class Candidates(NamedTuple):
    """Each prefix `p`, extended by each of `items[offsets[p]:offsets[p + 1]]`."""

    prefixes: np.ndarray  # int32 (n, length - 1)
    offsets: np.ndarray  # int64 (n + 1,)
    items: np.ndarray  # int32


class RankedTidsets(NamedTuple):
    """A vertical database, with one padded bitset of transactions per item."""

    words: np.ndarray  # uint64, two-dimensional
    starts: np.ndarray  # int64: the offset of each item's tidset in the flattened `words`
    # uint64 (n, words per tidset): plane `p` is the transactions whose weight has bit `p`
    weight_planes: np.ndarray


class RankedTransactions(NamedTuple):
    """A horizontal database and its transpose, both with ascending lists."""

    rows: CsrArrays  # The items of each transaction, followed by `SEARCH_PADDING` elements.
    occurrences: CsrArrays  # The transactions of each item, followed by `OCCURRENCE_PADDING` zeros.
    weights: np.ndarray  # int64; empty if all are 1


class HashBuckets(NamedTuple):
    """Hash-Close's table. An itemset's bucket is its keys, read as digits, modulo `len(values)`."""

    keys: np.ndarray  # int64 per item, below `len(values)`; -1 if the item is in no candidate
    radix: int
    values: np.ndarray  # uint32 counts, or the bit vector of frequent buckets as Booleans
