"""The public functions that mine sequences."""

import numbers
import time
from typing import Any

import numpy as np
import pandas as pd

from bitmine.errors import ResultTooLarge
from bitmine.itemsets.flat import FlatSets, take_sets
from bitmine.itemsets.frame import build_frame
from bitmine.itemsets.matching import SetIndex
from bitmine.mining.thresholds import resolve_min_count
from bitmine.runtime import DEFAULT_MAX_RESULTS, ExecutionContext
from bitmine.runtime.arguments import validate_integer, validate_optional_integer
from bitmine.runtime.chunks import allocate_array
from bitmine.sequences.array import SequentialPatternArray
from bitmine.sequences.database import MAX_DATABASE_SIZE, Sequences
from bitmine.sequences.prefixspan import PatternBatch, PatternMiner, PatternQuery

_RULE_BYTES = 160  # The columns of one rule and their temporary copies, without its codes.


def find_sequential_patterns(
    sequences: Any,
    min_support: float | None = None,
    *,
    min_count: int | None = None,
    top_k: int | None = None,
    closed: bool = False,
    max_gap: Any = None,
    min_len: int = 1,
    max_len: int | None = None,
    max_results: int | None = DEFAULT_MAX_RESULTS,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Find the sequences of itemsets that many sequences contain.

    Parameters
    ----------
    sequences : Sequences, or data for one
    min_support : float, optional
        The minimum fraction of the sequences, in (0, 1].
    min_count : int, optional
        The minimum number of sequences. The stricter threshold applies.
    top_k : int, optional
        Return only the first k patterns of the result order. It needs no threshold.
    closed : bool, default False
        Keep only the patterns to which no item can be added without lowering the count.
    max_gap : int, str or timedelta, optional
        The greatest distance between consecutive events of a match: a number of events, where 1 is
        contiguous, or a duration such as "30D". By default there is no limit.
    min_len, max_len : int, optional
        Bounds on a pattern's number of items.
    max_results, max_memory : int, optional
        Raise `ResultTooLarge` beyond this many patterns or bytes.
    n_jobs : int, default -1
        The number of threads; -1 uses all cores.
    progress : bool, optional
        Show a progress bar. By default, long interactive runs do.

    Returns
    -------
    pandas.DataFrame
        `patterns`, `support`, `count` and `length`, by descending count, then length, then items.

    Examples
    --------
    >>> find_sequential_patterns([["a", "b"], [{"a", "c"}, "b"], ["b"]], min_count=2)
         patterns   support  count  length
    0         {b}  1.000000      3       1
    1         {a}  0.666667      2       1
    2  {a} -> {b}  0.666667      2       2
    """
    top_k = validate_optional_integer("top_k", top_k)
    if min_support is None and min_count is None and top_k is None:
        raise ValueError("At least one of min_support, min_count or top_k is required.")
    if not isinstance(closed, bool | np.bool_):
        raise TypeError(f"closed must be True or False, not {closed!r}")
    sequences = Sequences(sequences)
    query = _parse_query(sequences, min_support, min_count, min_len, max_len, max_gap)
    query = query._replace(is_closed=bool(closed), top_k=top_k)
    limits: Any = {"max_results": max_results, "max_memory": max_memory, "n_jobs": n_jobs}
    with ExecutionContext(**limits, progress=progress, result_name="patterns") as context:
        (patterns, counts, _), metadata = _run_query(sequences, query, max_gap, context)
        support = allocate_array(len(counts), np.float64, context)
        frame = build_frame(
            {
                "patterns": SequentialPatternArray(patterns, sequences.items),
                "support": np.divide(counts, len(sequences), out=support),
                "count": counts,
                "length": patterns.get_lengths(),
            }
        )
    frame.attrs["bitmine"] = {"family": "sequential patterns", **metadata}
    return frame


def find_sequential_rules(
    sequences: Any,
    min_support: float | None = None,
    *,
    min_count: int | None = None,
    min_confidence: float = 0.0,
    max_gap: Any = None,
    max_len: int | None = None,
    max_results: int | None = DEFAULT_MAX_RESULTS,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Find what follows a pattern: each frequent pattern, split before its last event.

    Parameters
    ----------
    sequences : Sequences, or data for one
    min_support, min_count, max_gap, max_len
        As in `find_sequential_patterns`. They apply to the whole pattern.
    min_confidence : float, default 0.0
        The minimum of `count / antecedent_count`.
    max_results, max_memory, n_jobs, progress
        As in `find_sequential_patterns`.

    Returns
    -------
    pandas.DataFrame
        `antecedents` (patterns), `consequents` (itemsets), `support`, `confidence`, `lift`,
        `count`, `antecedent_count` and `consequent_count`, by descending confidence and count.

    Examples
    --------
    >>> rules = find_sequential_rules([["a", "b"], ["a", "b"], ["a"], ["c"]], min_count=2)
    >>> rules[["antecedents", "consequents", "confidence", "lift"]]
      antecedents consequents  confidence      lift
    0         {a}         {b}    0.666667  1.333333
    """
    if min_support is None and min_count is None:
        raise ValueError("At least one of min_support or min_count is required.")
    if isinstance(min_confidence, bool) or not isinstance(min_confidence, numbers.Real):
        raise TypeError(f"min_confidence must be a float in [0, 1], not {min_confidence!r}")
    if not 0 <= min_confidence <= 1:
        raise ValueError(f"min_confidence must be in [0, 1], not {min_confidence!r}")
    sequences = Sequences(sequences)
    query = _parse_query(sequences, min_support, min_count, 1, max_len, max_gap)
    query = query._replace(min_confidence=float(min_confidence))
    limits: Any = {"max_results": max_results, "max_memory": max_memory, "n_jobs": n_jobs}
    with ExecutionContext(**limits, progress=progress, result_name="rules") as context:
        batch, metadata = _run_query(sequences, query, max_gap, context)
        context.reserve_memory(_RULE_BYTES * len(batch.counts) + 12 * len(batch.patterns.codes))
        rows = np.flatnonzero(batch.prefix_counts)
        confidence = batch.counts[rows] / batch.prefix_counts[rows]
        order = np.argsort(-confidence, kind="stable")
        patterns, counts, antecedent_counts = batch.take_rows(rows[order], context)
        antecedents, consequents = _split_last_events(patterns, context)
        consequent_counts = batch.counts[SetIndex(batch.patterns, context).find(consequents)]
        frame = build_frame(
            {
                "antecedents": SequentialPatternArray(antecedents, sequences.items),
                "consequents": SequentialPatternArray(consequents, sequences.items).get_events()[1],
                "support": counts / max(1, len(sequences)),
                "confidence": confidence[order],
                "lift": counts * len(sequences) / (antecedent_counts * consequent_counts),
                "count": counts,
                "antecedent_count": antecedent_counts,
                "consequent_count": consequent_counts,
            }
        )
    frame.attrs["bitmine"] = {"family": "sequential rules", **metadata}
    return frame


def _split_last_events(patterns: FlatSets, context: ExecutionContext) -> tuple[FlatSets, FlatSets]:
    """Return the patterns without their last events, and those events."""
    event_starts = np.flatnonzero(patterns.codes & 1 == 0)
    split_offsets = event_starts[event_starts.searchsorted(patterns.offsets[1:]) - 1]
    halves = FlatSets(
        np.append(0, np.column_stack([split_offsets, patterns.offsets[1:]])), patterns.codes
    )
    rows = np.arange(0, halves.set_count, 2)
    return take_sets(halves, rows, context), take_sets(halves, rows + 1, context)


def _parse_query(
    sequences: Sequences,
    min_support: float | None,
    min_count: int | None,
    min_len: int,
    max_len: int | None,
    max_gap: Any,
) -> PatternQuery:
    min_count = resolve_min_count(min_support, min_count, len(sequences))
    min_len = validate_integer("min_len", min_len)
    if (max_len := validate_optional_integer("max_len", max_len)) and min_len > max_len:
        raise ValueError(f"min_len={min_len} is greater than max_len={max_len}")
    # The clipping changes no result, and makes the values fit int64.
    min_count, min_len = min(min_count, MAX_DATABASE_SIZE), min(min_len, MAX_DATABASE_SIZE)
    max_len = min(max_len or MAX_DATABASE_SIZE, MAX_DATABASE_SIZE)
    return PatternQuery(min_count, min_len, max_len, sequences.database.parse_max_gap(max_gap))


def _run_query(
    sequences: Sequences, query: PatternQuery, max_gap: Any, context: ExecutionContext
) -> tuple[PatternBatch, dict[str, Any]]:
    """Return the patterns and the result's metadata. `max_gap` is the argument as it was given."""
    start_time, miner = time.perf_counter(), PatternMiner(sequences.database, context)
    try:
        batch = miner.mine_patterns(query)
    except ResultTooLarge as error:
        options = ["a higher min_support", "a lower max_len or max_gap"]
        if query.min_confidence is None and not query.top_k:
            # With `max_gap`, a closed search stores all frequent patterns too.
            can_close = not query.is_closed and query.max_gap is None
            options.append("top_k or closed=True" if can_close else "top_k")
        raise ResultTooLarge(f"{error} Try {'; '.join(options)}; or a higher limit.") from None
    return batch, {
        "n_sequences": len(sequences),
        "min_count": query.min_count,
        "min_confidence": query.min_confidence,
        "top_k": query.top_k,
        "closed": query.is_closed,
        "max_gap": query.max_gap and (str if query.max_gap.is_duration else int)(max_gap),
        "min_len": query.min_len,
        "max_len": query.max_len if query.max_len < MAX_DATABASE_SIZE else None,
        "stats": {"nodes": miner.visited_count, "seconds": time.perf_counter() - start_time},
    }
