"""Estimates of the size of a search, from item supports and from a sample of the transactions."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bitmine.algorithms.charm.kernels.indexing import LONG_LIST, get_first_dense_rank
from bitmine.algorithms.problem import Problem
from bitmine.primitives.hash_table import HASH_MULTIPLIER
from bitmine.primitives.sorting import argsort_integers
from bitmine.transactions.database import HorizontalDatabase, TransactionDatabase, VerticalBitmap

_SAMPLE_ENTRIES_PER_ROW = 16  # With longer rows, fewer are sampled.
_MAX_LENGTH_SAMPLE_ROWS = 1 << 12
_SKIPPED_ROW_LENGTH = 3 * LONG_LIST  # Skipping a long row costs as much as reading one of these.
_MAX_SAMPLE_ITEMS = 96
_MAX_RARE_ROW_COPIES = 2
_TYPICAL_COPIES_EXPONENT = 0.75  # Most rows have fewer copies than the mean.
_MAX_SAMPLED_TIDSETS = 1 << 13
# A sampled conditional probability is shrunk to the parent's, which counts as this many rows.
_PRIOR_ROW_COUNT = 32


class SampleSize(NamedTuple):
    node_count: int  # Per level of the search tree.
    row_count: int


PLANNING_SAMPLE = SampleSize(node_count=16, row_count=2048)


class DatabaseStatistics(NamedTuple):
    """The size of a database after its projection on the items of a problem."""

    row_count: int
    item_count: int
    entry_count: int
    pair_count: float  # Pairs of entries that share a row.
    scanned_pair_count: float  # The equivalent number that CHARM's sparse search reads.
    listed_entry_count: float  # Entries that CHARM's sparse index does not store as bits.
    plane_count: int  # Bits of the largest weight.
    bitmap_row_count: float  # Rows of CHARM's bitmap, which has one per set bit of each weight.
    min_support: float  # Relative. Under `top_k`, an estimate of the final threshold.
    level_count: int  # The most levels of the search tree whose nodes have candidates.
    # One item per stratum of similar supports, in ascending order of support:
    items: np.ndarray
    stratum_sizes: np.ndarray
    supports: np.ndarray  # Relative, like all supports in this module.
    distinct_fraction: float = 1.0  # See `estimate_distinct_fraction`, which takes longer.


class LevelSample(NamedTuple):
    """Sampled nodes of one level of the search tree. Each array has one element per node."""

    weights: np.ndarray  # How many nodes of the tree it represents.
    parents: np.ndarray  # Indices into the previous level's sample.
    supports: np.ndarray
    candidate_counts: np.ndarray  # Its later siblings.
    child_counts: np.ndarray
    candidate_supports: np.ndarray  # The mean over its candidates.
    next_candidate_count: float  # Of the whole next level, or 0 if that is negligible.


def compute_statistics(problem: Problem) -> DatabaseStatistics:
    database, row_count = problem.database, problem.database.row_count
    entry_count = int(database.occurrence_counts[problem.items].sum())
    pair_count, stride = entry_count**2 / (2 * row_count), 1 + row_count // _MAX_LENGTH_SAMPLE_ROWS
    scanned_pair_count = pair_count
    if isinstance(database, HorizontalDatabase):
        offsets = database.rows.offsets
        lengths = (offsets[1::stride] - offsets[:-1:stride]) * (entry_count / offsets[-1])
        scale = row_count / len(lengths) / 2
        pair_count = max(pair_count, lengths @ lengths * scale)
        # `filter_long_transactions` skips the long rows if too few of them contain an item.
        long_weight = (lengths @ (lengths >= LONG_LIST)) * database.total_weight / len(lengths)
        are_long_rows_skipped = long_weight < 2 * problem.min_count * len(problem.items)
        scanned_lengths = (
            lengths.clip(max=_SKIPPED_ROW_LENGTH) if are_long_rows_skipped else lengths
        )
        scanned_pair_count = max(scanned_pair_count, lengths @ scanned_lengths * scale)
    plane_count, bitmap_row_count = 1, float(row_count)
    if database.weights is not None:
        weights = database.weights[::stride]
        plane_count = int(weights.max()).bit_length()
        bitmap_row_count *= np.bitwise_count(weights).sum() / len(weights)
    items = np.setdiff1d(problem.items, problem.include) if problem.include else problem.items
    items = items[argsort_integers(database.support_counts[items])]
    supports = database.support_counts[items] / database.total_weight
    min_support = problem.min_count / database.total_weight
    if problem.include:  # Generators are counted in all rows, but pruned in those with `include`.
        min_support *= database.total_weight / database.support_counts[list(problem.include)].min()
    if _get_result_limit(problem):
        min_support = max(min_support, _estimate_top_support(problem, supports[::-1]))
    included_count = len(problem.include) * (problem.family != "generators")
    indices, stratum_sizes = _stratify_ranks(len(items))
    return DatabaseStatistics(
        row_count,
        len(problem.items),
        entry_count,
        pair_count,
        scanned_pair_count,
        row_count * supports[: get_first_dense_rank(len(items))].sum(),
        plane_count,
        bitmap_row_count,
        min_support,
        # A maximal itemset of `max_len` items has candidates too.
        problem.max_len - included_count - (problem.family != "maximal"),
        items[indices],
        stratum_sizes,
        supports[indices],
    )


def _get_result_limit(problem: Problem) -> int:
    """Return `top_k` if the threshold of the search rises with its results, or else 0."""
    return problem.top_k if problem.best_first and problem.family != "maximal" else 0


def estimate_distinct_fraction(problem: Problem) -> float:
    """Estimate the fraction of the entries that remain once equal rows are merged.

    A row repeats as often as independent items would make it. In addition, improbable rows that
    repeat in a random sample show how often the data repeats any row.
    """
    database, row_count = problem.database, problem.database.row_count
    if not isinstance(database, VerticalBitmap | HorizontalDatabase):  # It is on a cluster.
        return 1.0
    supports = np.minimum(database.occurrence_counts[problem.items] / row_count, 0.999)
    rng = np.random.default_rng(0)
    rows = rng.choice(row_count, min(row_count, 3 * math.isqrt(row_count)), False, shuffle=False)
    # With this noise, the logarithm of a row's probability also identifies the row.
    log_odds = np.log(supports / (1 - supports)) + 1e-3 * rng.random(len(supports))
    if isinstance(database, VerticalBitmap):
        flags = database.bits.view(np.uint8)[problem.items[:, None], rows >> 3]
        flags &= (1 << (rows & 7)).astype(np.uint8)
        columns, indices = np.divmod(np.flatnonzero(flags != 0), len(rows))
    else:
        indices, columns = _sample_entries(database, rows, problem.items)
    sums = np.bincount(indices, log_odds[columns], len(rows))
    _, first_rows, counts = np.unique(sums, return_index=True, return_counts=True)
    lengths = np.bincount(indices, None, len(rows))[first_rows]
    copies = 1 + row_count * np.exp(sums[first_rows] + np.log1p(-supports).sum())
    # Good-Turing: the sample's duplicates estimate the copies of its unique rows that it lacks.
    rare_lengths = lengths * (copies < _MAX_RARE_ROW_COPIES)
    unique_length, duplicate_length = rare_lengths @ (counts == 1), rare_lengths @ (counts == 2)
    unsampled_ratio = row_count / len(rows) - 1
    mean_copies = 1 + 2 * unsampled_ratio * duplicate_length / (unique_length + 1)
    copies = np.maximum(copies, mean_copies**_TYPICAL_COPIES_EXPONENT)
    copies = np.maximum(copies, (counts - 1) * unsampled_ratio)
    return lengths @ (counts / copies) / (lengths @ counts + 1e-9)


def estimate_triple_count(statistics: DatabaseStatistics) -> float:
    """Estimate the candidates of length 3 without a sample, assuming independent items."""
    supports, sizes = statistics.supports, statistics.stratum_sizes
    first_partners = supports.searchsorted(statistics.min_support / supports)
    later_counts = np.append(sizes[::-1].cumsum()[::-1], 0)
    child_counts = np.minimum(later_counts[first_partners], later_counts[1:])
    return sizes @ child_counts**2 / 2


def _estimate_top_support(problem: Problem, descending_supports: np.ndarray) -> float:
    """Estimate a lower bound on the `top_k`-th support, assuming independent items."""
    bound, item_count = 0.0, len(descending_supports)
    for length in range(problem.min_len, min(problem.max_len, problem.min_len + 3) + 1):
        # About this many items have `top_k` subsets of `length`. Take a typical rare subset.
        rank = math.exp((math.log(problem.top_k) + math.lgamma(length + 1)) / length) + length / 2
        if rank < item_count:
            ranks = (rank * np.arange(1, length + 1) / length).astype(np.int64)
            bound = max(bound, descending_supports[ranks].prod())
    return bound


def _stratify_ranks(item_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the middle of each stratum of the ranks by ascending support, and its size."""
    if item_count <= _MAX_SAMPLE_ITEMS:
        return np.arange(item_count), np.ones(item_count)
    # Strata are geometric in the rank, since the most frequent items cause most of the work.
    ranks = item_count ** (np.arange(_MAX_SAMPLE_ITEMS, -1, -1) / _MAX_SAMPLE_ITEMS)
    bounds = np.append(item_count - ranks.round().astype(np.int64), item_count)
    sizes = bounds[1:] - bounds[:-1]
    return (bounds[:-1] + sizes // 2)[sizes > 0], sizes[sizes > 0].astype(np.float64)


def sample_levels(
    problem: Problem, statistics: DatabaseStatistics, size: SampleSize = PLANNING_SAMPLE
) -> Iterator[LevelSample]:
    """Sample each level of the search tree that has candidates, starting with the single items.

    This is stochastic enumeration, Rubinstein's variant of Knuth's estimator: a few weighted
    nodes represent a level. Where a node has few sampled rows, its items are assumed to be
    conditionally independent.
    """
    row_count, item_count, node_count = statistics.row_count, len(statistics.items), size.node_count
    level_count = statistics.level_count
    if level_count < 1 or item_count < 2:
        return
    tidsets, sample_size = _sample_tidsets(problem.database, statistics.items, size.row_count)
    is_exact = sample_size == row_count
    prior_row_count = 1e-9 if is_exact else _PRIOR_ROW_COUNT
    min_row_count = max(1.0, statistics.min_support * row_count)
    mean_length = statistics.entry_count / row_count
    max_level_size = _get_result_limit(problem) or math.inf
    quantiles, ranks = (np.arange(node_count) + 0.5) / node_count, np.arange(item_count)

    # For each node and stratum: the conditional probability of an item, the support of their union,
    # and the number of the node's children in that stratum.
    probabilities = supports = statistics.supports[None]
    extensions = statistics.stratum_sizes * (supports * row_count > min_row_count - 0.5)
    weights, node_tidsets = np.ones((1, 1)), np.full((1, tidsets.shape[1]), 2**64 - 1, np.uint64)
    sibling_counts, total_candidate_count = _count_later_siblings(extensions), 0.0
    for level in range(1, level_count + 1):
        # Systematic resampling, in proportion to an upper bound on each child's own children.
        importances = np.minimum(
            sibling_counts, supports * (mean_length * row_count / min_row_count)
        )
        cumulative_importances = (weights * extensions * importances).cumsum()
        if (total_importance := cumulative_importances[-1]) <= 0:
            return
        indices = cumulative_importances.searchsorted(quantiles * total_importance)
        parents, children = np.divmod(indices, item_count)
        weights = total_importance / node_count / importances[parents, children][:, None]
        siblings = extensions[parents] * (ranks > children[:, None])
        node_supports = supports[parents, children]

        node_tidsets = node_tidsets[parents] & tidsets[children]
        sample_counts = np.bitwise_count(node_tidsets).sum(1, keepdims=True)
        joint_counts = np.bitwise_count(node_tidsets[:, None] & tidsets).sum(2, np.int32)
        priors = prior_row_count * probabilities[parents]
        probabilities = (joint_counts + priors) / (sample_counts + prior_row_count)
        node_rows = row_count * node_supports[:, None]
        expected_counts = node_rows * probabilities
        if is_exact:
            extensions = siblings * (joint_counts > min_row_count - 0.5)
        else:
            extensions = siblings * _estimate_poisson_tail(expected_counts, min_row_count)
        if problem.family != "frequent":  # A perfect extension adds no node.
            extensions *= (joint_counts < sample_counts) | (sample_counts < prior_row_count)
            extensions *= np.minimum(np.maximum(node_rows - min_row_count, 0), 1)
        # The mean support, given that it reaches the threshold.
        tail_means = min_row_count + expected_counts / (min_row_count + 1) * (not is_exact)
        supports = np.maximum(expected_counts, tail_means) / row_count

        child_counts, candidate_counts = extensions.sum(1), siblings.sum(1)
        if (level_size := weights[:, 0] @ child_counts) > max_level_size:
            extensions *= max_level_size / level_size
            child_counts *= max_level_size / level_size
        sibling_counts = _count_later_siblings(extensions)
        next_candidate_count = (weights * extensions * sibling_counts).sum()
        total_candidate_count += next_candidate_count
        is_last = level == level_count or next_candidate_count < 1 + total_candidate_count / 50
        yield LevelSample(
            weights[:, 0],
            parents,
            node_supports,
            candidate_counts,
            child_counts,
            (siblings * expected_counts).sum(1) / (row_count * candidate_counts),
            0.0 if is_last else next_candidate_count,
        )
        if is_last:
            return


def _count_later_siblings(extensions: np.ndarray) -> np.ndarray:
    cumulative_counts = extensions.cumsum(-1)
    return cumulative_counts[..., -1:] - cumulative_counts


def _sample_tidsets(
    database: TransactionDatabase, items: np.ndarray, max_row_count: int
) -> tuple[np.ndarray, int]:
    """Return the tidsets of `items` on evenly spaced rows, and the number of those rows."""
    if isinstance(database, VerticalBitmap):
        word_count = -(-database.row_count // 64)
        words = np.arange(0, word_count, -(-64 * word_count // max_row_count))
        return database.bits[items[:, None], words], min(64 * len(words), database.row_count)
    if not isinstance(database, HorizontalDatabase):  # The rows are on a cluster.
        return np.zeros((len(items), 0), np.uint64), 0
    size = max(database.row_count, len(database.rows.items) // _SAMPLE_ENTRIES_PER_ROW)
    stride = -(-size // max_row_count)
    rows = np.arange(0, database.row_count, stride)
    indices, columns = _sample_entries(database, rows, items)
    flags = np.zeros((len(items), -(-len(rows) // 64) * 64), bool)
    flags[columns, indices] = True
    return np.packbits(flags, axis=1).view(np.uint64), len(rows)


def _sample_entries(
    database: HorizontalDatabase, rows: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index in `rows` and in `items` of each entry that is in both."""
    offsets, entries = database.rows
    starts = offsets[rows]
    lengths = offsets[rows + 1] - starts
    indices = np.arange(len(rows)).repeat(lengths)
    columns = np.full(database.item_count, -1, np.int32)
    columns[items] = np.arange(len(items))
    positions = np.arange(len(indices)) + (starts + lengths - lengths.cumsum())[indices]
    columns = columns.take(entries.take(positions))
    selected = np.flatnonzero(columns >= 0)
    return indices[selected], columns[selected]


def estimate_duplicate_groups(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return one item and the size of each group of items that seem to have one tidset.

    Items are compared by a hash of their support and tidset. Long tidsets are sampled.
    """
    database, items = problem.database, problem.items
    if database.row_count > PLANNING_SAMPLE.row_count and len(items) <= _MAX_SAMPLED_TIDSETS:
        tidsets, _ = _sample_tidsets(database, items, PLANNING_SAMPLE.row_count)
    else:
        tidsets = database.to_bitsets(items)[:, : -(-database.row_count // 64)]
    tidsets ^= tidsets >> 32  # A multiplication spreads only the low bits.
    multipliers = np.full(tidsets.shape[1], HASH_MULTIPLIER % 2**64, np.uint64).cumprod()
    hashes = (tidsets @ multipliers).view(np.int64) + database.support_counts[items]
    order = hashes.argsort()
    starts = np.flatnonzero(np.diff(hashes[order], prepend=hashes[order[0]] ^ 1))
    return np.sort(items[order[starts]]), np.diff(starts, append=len(items))


def _estimate_poisson_tail(means: np.ndarray, threshold: float) -> np.ndarray:
    """Approximate P(count >= threshold) for Poisson counts, by half of the Chernoff bound."""
    deviances = threshold * np.log(threshold / (means + 1e-300)) - threshold + means
    tails = 0.5 * np.exp(-deviances)
    return np.where(means < threshold, tails, 1 - tails)


def estimate_closed_row_sets(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the closed itemsets of a short database, assuming that its items are independent.

    Return their number and their mean length, for each tidset size from 1 to `row_count`.
    """
    row_count = problem.database.row_count
    item_counts = np.bincount(
        problem.database.occurrence_counts[problem.items], None, row_count + 1
    )
    sizes, occurrences = np.arange(1, row_count + 1), item_counts.nonzero()[0]
    # The probability that an item is in all rows of a set, and so the expected intersection size.
    ratios = np.maximum(occurrences[:, None] - sizes + 1, 0) / (row_count - sizes + 1)
    lengths = item_counts[occurrences] @ ratios.cumprod(axis=1)
    # The set is closed unless another row contains the intersection.
    containment = (np.append(lengths[1:], 0) / np.maximum(lengths, 1e-300)) ** np.maximum(
        lengths, 1
    )
    subset_counts = np.array([float(math.comb(row_count, size)) for size in sizes.tolist()])
    counts = subset_counts * -np.expm1(-lengths) * (1 - containment) ** (row_count - sizes)
    return counts + item_counts[1:], np.maximum(lengths, 1)
