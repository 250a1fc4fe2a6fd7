"""The options of a search, the read-only data that its workers share, and its tasks."""

from dataclasses import dataclass
from itertools import pairwise
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from bitmine.algorithms.charm.kernels import closed, frequent, hashed, maximal
from bitmine.algorithms.charm.kernels.database import get_bitmap_words
from bitmine.algorithms.charm.kernels.frames import allocate_class, get_itemset_words
from bitmine.algorithms.charm.kernels.indexing import TransactionIndex
from bitmine.algorithms.charm.kernels.records import (
    CLASS_FRAME_DTYPE,
    DECREASING,
    INCREASING,
    LEXICOGRAPHIC,
    PARAMETERS_DTYPE,
    ROOT_DATABASE_OFFSET,
)
from bitmine.algorithms.charm.root_database import (
    EMPTY_ARRAY,
    build_root_database,
    build_transaction_index,
    create_empty_index,
)
from bitmine.algorithms.problem import Problem, Representation
from bitmine.itemsets.flat import get_code_dtype
from bitmine.primitives.arena import ARENA_HEADER_WORDS
from bitmine.primitives.sorting import argsort_integers
from bitmine.runtime import ExecutionContext

POLICIES: dict[str, ModuleType] = {
    "closed": closed,
    "hashed": hashed,
    "frequent": frequent,
    "maximal": maximal,
}
_ORDERS = {"decreasing": DECREASING, "lexicographic": LEXICOGRAPHIC}
# A small output buffer lets a `top_k` threshold rise sooner.
_BEST_FIRST_OUTPUT_SETS = 1024
_CODES_PER_SET = 16
_BUDGET_BYTES_PER_SET = 2048  # So that output buffers take at most 5% of the memory budget.


@dataclass(frozen=True)
class SearchTuning:
    """The switches and sizes that only tests and benchmarks change. None affects the result."""

    use_zeta_transform: bool = True
    use_compressed_classes: bool = True
    use_small_classes: bool = True
    # Time slices start short, so that threads soon share the work, and double up to the maximum.
    min_slice_cycles: int = 2_000_000
    max_slice_cycles: int = 64_000_000
    max_output_sets: int = 1 << 16  # The capacity of the output buffer.
    initial_frame_count: int = 256
    initial_arena_words: int = 1 << 14
    overallocates: bool = True  # Whether buffers grow to more than their required size.
    entries_per_batch: int = 1 << 17  # While the transaction index is built.
    max_pre_set_bits_per_entry: int = 128  # See `SearchParameters`.


DEFAULT_TUNING = SearchTuning()


@dataclass(frozen=True)
class SearchOptions:
    """The strategy of one search, which the planner chooses. No field affects the result."""

    representation: Representation
    use_diffsets: bool = False
    use_hash_subsumption: bool = False  # Applies to closed itemsets only.
    order: str = "increasing"  # As in `Charm`.
    tuning: SearchTuning = DEFAULT_TUNING


class ItemRangeTask(NamedTuple):
    """Sparse input: all itemsets whose lowest rank is in `start:stop`."""

    start: int
    stop: int

    def select_range(self, start: int, stop: int) -> "ItemRangeTask":
        return ItemRangeTask(start, stop)


class SubtreeTask(NamedTuple):
    """Some extensions of one class with their subtrees, or the stack of a suspended search."""

    frames: np.ndarray
    arena_words: np.ndarray  # The part of the arena that the frames refer to,
    arena_offset: int  # and where it starts.

    def select_range(self, start: int, stop: int) -> "SubtreeTask":
        """Return the task for the extensions `start:stop` of this task's only class."""
        frames = self.frames.copy()
        frames["start_index"], frames["stop_index"] = start, stop
        frames["is_subsumption_checked"] = False  # The skipped extensions join the pre-set.
        return self._replace(frames=frames)


type SearchTask = ItemRangeTask | SubtreeTask


class SearchInput(NamedTuple):
    """The read-only data that all workers of one search share, and its initial tasks."""

    policy_name: str  # A key of `POLICIES`.
    parameters: np.ndarray  # One `SearchParameters` record.
    tuning: SearchTuning
    item_count: int
    root_prefix: np.ndarray  # The codes of the included items, as arena words.
    root_database: np.ndarray  # Empty for sparse input.
    transaction_index: TransactionIndex  # Empty for dense input.
    tasks: list[SearchTask]

    def drop_database(self) -> "SearchInput":
        """Return what a scheduler needs if it runs no worker itself."""
        index = create_empty_index(self.transaction_index.codes)
        return self._replace(root_database=EMPTY_ARRAY, transaction_index=index)


def get_coded_items(problem: Problem) -> np.ndarray:
    """Return the item id of each code. Codes are the ids, unless those exceed 16 bits."""
    item_count = problem.database.item_count
    return np.arange(item_count) if get_code_dtype(item_count) == np.uint16 else problem.items


def get_root_order(
    problem: Problem, order: str, pair_weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the extensions of the root class in search order, as indices into `problem.items`."""
    keys = problem.database.support_counts[problem.items] if pair_weights is None else pair_weights
    if order in ("decreasing", "lexicographic"):
        keys = -keys if order == "decreasing" else problem.items
    indices = argsort_integers(keys)
    if problem.include:
        return indices[~np.isin(problem.items[indices], problem.include)]
    return indices


def build_search_input(
    problem: Problem,
    options: SearchOptions,
    context: ExecutionContext,
    pair_weights: np.ndarray | None = None,
) -> SearchInput:
    """Line 1 of Figure 5: build the root class. `pair_weights` is required for that item order."""
    is_hashed = options.use_hash_subsumption and problem.family == "closed"
    database, coded_items = problem.database, get_coded_items(problem)
    order = get_root_order(problem, options.order, pair_weights)
    items = problem.items[order]
    codes = coded_items.searchsorted(problem.items)[order].astype(get_code_dtype(len(coded_items)))
    root_prefix = np.full(get_itemset_words(len(problem.include)), -1, np.int64)
    included_codes = coded_items.searchsorted(problem.include)
    root_prefix.view(get_code_dtype(len(coded_items)))[: len(included_codes)] = included_codes

    root_database, index = EMPTY_ARRAY, create_empty_index(codes)
    tasks: list[SearchTask] = []
    if len(items) and options.representation == "dense":
        root_database = build_root_database(database, items, codes, is_hashed, context)
        tasks = [_create_root_task(problem, items, int(root_database[0]), root_prefix, context)]
    elif len(items):
        batch_size = options.tuning.entries_per_batch
        index = build_transaction_index(database, items, codes, batch_size, context)
        tasks = [ItemRangeTask(0, len(items))]
    if tasks and problem.best_first:
        tasks = _split_most_frequent_first(tasks[0], len(items))
    return SearchInput(
        "hashed" if is_hashed else problem.family,
        _build_parameters(problem, options, is_hashed, context),
        options.tuning,
        len(problem.items),
        root_prefix,
        root_database,
        index,
        tasks,
    )


def _build_parameters(
    problem: Problem, options: SearchOptions, is_hashed: bool, context: ExecutionContext
) -> np.ndarray:
    # A candidate that is too long may subsume a short one, so the hash table needs them all.
    max_len = len(problem.items) if is_hashed else problem.max_len
    # Each flush holds the GIL for a moment, so many threads get larger buffers.
    set_count = options.tuning.max_output_sets * (2 if context.thread_count > 2 else 1)
    set_count = min(set_count, 1 << min(len(problem.items), 30))
    bytes_per_set = _BUDGET_BYTES_PER_SET * context.thread_count
    if context.has_memory_limit_below(bytes_per_set * set_count):
        set_count = 1 + context.max_memory // bytes_per_set
    is_sparse_maximal = problem.family == "maximal" and options.representation == "sparse"
    fields = {
        "min_count": problem.min_count,
        "min_len": problem.min_len,
        "max_len": max_len,
        "max_len_at_min_count": max_len,
        "top_k": min(problem.top_k, 1 << 62),
        "included_count": len(problem.include),
        "order": _ORDERS.get(options.order, INCREASING),
        "support_shift": max(0, problem.database.total_weight.bit_length() - 31),
        "max_projection_words": 0,  # Each worker sets this from its own budget.
        "max_pre_set_bits_per_entry": options.tuning.max_pre_set_bits_per_entry,
        "max_output_sets": min(set_count, _BEST_FIRST_OUTPUT_SETS)
        if problem.best_first
        else set_count,
        "max_output_codes": _CODES_PER_SET * set_count,
        "stores_tid_sums": is_hashed or is_sparse_maximal,
        "use_diffsets": options.use_diffsets,
        "use_zeta_transform": options.tuning.use_zeta_transform,
        "use_compressed_classes": options.tuning.use_compressed_classes
        and not options.use_diffsets,
        "use_small_classes": options.tuning.use_small_classes,
    }
    return _create_record(PARAMETERS_DTYPE, fields)


def _create_record(dtype: np.dtype, fields: dict[str, Any]) -> np.ndarray:
    return np.array([tuple(fields[name] for name in dtype.names or ())], dtype)


def _create_root_task(
    problem: Problem,
    items: np.ndarray,
    word_count: int,
    root_prefix: np.ndarray,
    context: ExecutionContext,
) -> SubtreeTask:
    item_count, bitmap_words = len(items), get_bitmap_words(len(items))
    frame: Any = SimpleNamespace(**dict.fromkeys(CLASS_FRAME_DTYPE.names or (), 0))
    frame.prefix_offset = frame.perfect_offset = ARENA_HEADER_WORDS
    frame.body_offset = ARENA_HEADER_WORDS + len(root_prefix)
    frame.database_offset, frame.may_project = ROOT_DATABASE_OFFSET, True
    frame.prefix_length, frame.support = len(problem.include), problem.database.total_weight
    frame.extension_count = frame.stop_index = item_count
    frame.row_count, frame.progress_fraction = 64 * word_count, 1 / item_count
    sizes: Any = SimpleNamespace(
        word_count=word_count, bitmap_words=bitmap_words, extension_column_count=item_count
    )
    allocate_class(frame, sizes, item_count, frame.body_offset)
    arena = context.allocate_zeros(frame.end_offset, np.int64)
    arena[frame.prefix_offset : frame.body_offset] = root_prefix
    arena[frame.tidset_offset :][:word_count] = -1
    arena[frame.post_set_offset :][:bitmap_words] = -1
    arena[frame.post_set_offset + bitmap_words - 1] = ~(-1 << (item_count % 64)) or -1
    arena[frame.supports_offset :][:item_count] = problem.database.support_counts[items]
    arena[frame.extensions_offset :][:item_count] = np.arange(item_count)
    frames = _create_record(CLASS_FRAME_DTYPE, vars(frame))
    return SubtreeTask(frames, arena[ARENA_HEADER_WORDS:], ARENA_HEADER_WORDS)


def _split_most_frequent_first(root: SearchTask, item_count: int) -> list[SearchTask]:
    """Return growing ranges from the end of the root class, where supports are highest."""
    bounds, size = [item_count], 9
    while bounds[-1]:
        bounds.append(max(0, item_count - size))
        size += 1 + size // 5 if size < 24 else size // 2
    return [root.select_range(start, stop) for stop, start in pairwise(bounds)]
