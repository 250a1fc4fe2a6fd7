"""The public rule miner: argument validation and the result frame."""

import sys
import time
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from bitmine.errors import ResultTooLarge
from bitmine.executors import create_executor
from bitmine.itemsets import ItemsetArray
from bitmine.itemsets.frame import build_frame
from bitmine.mining.query import UnknownItemPolicy, resolve_items
from bitmine.rules.measures import (
    COUNT_COLUMNS,
    MEASURES,
    TEST_COLUMNS,
    build_measure_columns,
    validate_measures,
    validate_option_name,
)
from bitmine.rules.query import (
    RULE_KINDS,
    BonferroniCorrection,
    RuleConstraints,
    RuleQuery,
    validate_number,
    validate_optional_number,
)
from bitmine.rules.rule_search import find_rules, get_itemset_limit
from bitmine.rules.sources import TransactionSource, create_source
from bitmine.rules.top_k_search import find_top_rules
from bitmine.runtime import DEFAULT_MAX_RESULTS, ExecutionContext
from bitmine.runtime.arguments import validate_optional_integer
from bitmine.runtime.progress import is_interactive


def association_rules(
    source: Any,
    min_support: float | None = None,
    *,
    min_count: int | None = None,
    min_confidence: float = 0.0,
    min_lift: float | None = None,
    max_lift: float | None = None,
    kind: Literal["productive", "non-redundant", "all"] = "productive",
    consequent: Any = None,
    antecedent: Any = None,
    max_len: int | None = None,
    exclude: Any = (),
    unknown: UnknownItemPolicy = "error",
    alpha: float | None = None,
    measures: str | Iterable[str] = (),
    by: str = "leverage",
    top_k: int | None = None,
    max_results: int | None = DEFAULT_MAX_RESULTS,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
    client: Any = None,
) -> pd.DataFrame:
    """Mine association rules, ordered from best to worst.

    Parameters
    ----------
    source : Transactions, data for it, or DataFrame
        Transactions, or a complete table of closed or frequent itemsets.
    min_support : float, optional
        The minimum fraction of transactions that contain both sides.
    min_count : int, optional
        The minimum number of those transactions. A table has its own threshold, which either of
        these may raise. With `top_k` in the default order, neither is required.
    min_confidence : float, default 0
        The minimum confidence.
    min_lift, max_lift : float, optional
        The inclusive bounds of the lift.
    kind : {"productive", "non-redundant", "all"}, default "productive"
        A productive rule has one consequent item, and a higher confidence than every rule with a
        subset of its antecedent. A non-redundant rule has a minimal antecedent and a maximal
        consequent for its counts. "all" gives every partition of every frequent itemset.
    consequent : item, column name or iterable of them, optional
        Each rule's consequent is exactly one of these items.
    antecedent : item, column name or iterable of them, optional
        The items that an antecedent may contain.
    max_len : int, optional
        The maximum number of items of both sides together.
    exclude : item, column name or iterable of them, optional
        Items to remove from the data.
    unknown : {"error", "absent"}, default "error"
        Whether an unknown name in the previous arguments is an error, or an item of no transaction.
    alpha : float, optional
        Keep the rules that improve on each rule with one antecedent item less, by Fisher's exact
        test at this family-wise error rate. Adds the columns `p_value` and `p_adjusted`.
    measures : str or iterable of str, optional
        Further columns, such as "conviction", "jaccard" or "fisher_p".
    by : str, default "leverage"
        The measure or count to sort by: descending, but ascending for p-values.
    top_k : int, optional
        Keep only the first `top_k` rules of that order.
    max_results, max_memory : int, optional
        The number of rules, and of bytes, above which `ResultTooLarge` is raised.
    n_jobs : int, default -1
        The number of threads; -1 is one per processor.
    progress : bool, optional
        Whether to show a progress bar. By default, only during long interactive calls.
    client : dask.distributed.Client, optional
        A cluster on which to mine the itemsets.

    Returns
    -------
    DataFrame
        The columns `antecedents`, `consequents`, `support`, `confidence`, `lift`, `leverage`,
        `count`, `antecedent_count` and `consequent_count`, and those that were requested.

    Examples
    --------
    >>> baskets = [["tea", "jam"], ["tea", "jam"], ["tea"], ["egg"]]
    >>> association_rules(baskets, min_count=2)[["antecedents", "consequents", "confidence"]]
      antecedents consequents  confidence
    0       {jam}       {tea}    1.000000
    1       {tea}       {jam}    0.666667
    """
    start_time = time.perf_counter()
    validate_option_name("kind", kind, RULE_KINDS)
    measures, test_columns = validate_measures(measures), () if alpha is None else TEST_COLUMNS
    if alpha is None and isinstance(by, str) and by in TEST_COLUMNS:
        raise ValueError(f"by={by!r} needs alpha. With alpha=1, every rule is tested and kept.")
    max_len = validate_optional_integer("max_len", max_len, minimum=2)
    options: dict[str, Any] = {
        "min_confidence": validate_number("min_confidence", min_confidence, 1),
        "min_lift": validate_optional_number("min_lift", min_lift),
        "max_lift": validate_optional_number("max_lift", max_lift),
        "alpha": validate_optional_number("alpha", alpha, 1),
        "by": validate_option_name("by", by, (*MEASURES, *COUNT_COLUMNS, *test_columns)),
        "top_k": (top_k := validate_optional_integer("top_k", top_k)),
    }
    if min_lift is not None and max_lift is not None and min_lift > max_lift:
        raise ValueError(f"min_lift={min_lift} is above max_lift={max_lift}")
    resources: dict[str, Any] = {"max_memory": max_memory, "n_jobs": n_jobs, "progress": progress}
    context = ExecutionContext(max_results=max_results, result_name="rules", **resources)

    with create_executor(source, client, max_memory, progress) as executor:
        source = create_source(source, executor)
        has_threshold = min_support is not None or min_count is not None
        has_threshold |= not isinstance(source, TransactionSource)
        is_top_leverage = top_k is not None and by == "leverage"
        if not has_threshold and not is_top_leverage:
            raise ValueError(
                'Transactions need min_support or min_count, or top_k with by="leverage".'
            )
        allows_positive_leverage = max_lift is None or max_lift > 1
        if not has_threshold and not allows_positive_leverage:
            raise ValueError(
                f'max_lift={max_lift} needs min_support or min_count, and kind="all", since only a '
                "positive leverage bounds the support. For substitutes, use find_negative_pairs."
            )
        min_count = source.resolve_min_count(min_support, min_count)
        excluded = resolve_items("exclude", exclude, source.labels, unknown)
        is_frequent = source.support_counts >= min_count
        constraints = _build_constraints(
            is_frequent & _flag_items("antecedent", antecedent, source.labels, excluded, unknown),
            is_frequent & _flag_items("consequent", consequent, source.labels, excluded, unknown),
            kind == "productive" or consequent is not None,
            max_len,
        )
        correction = None if alpha is None else BonferroniCorrection(constraints)
        query = RuleQuery(
            kind,
            constraints,
            min_count,
            correction=correction,
            parent_ids=source.parent_ids,
            **options,
        )
        if query.parent_ids is not None and query.has_maximal_consequents and max_len != 2:
            raise ValueError(
                'With a taxonomy, kind="non-redundant" needs consequent, because a maximal '
                "consequent contains the ancestors of the rule's items."
            )
        try:
            with context:
                is_bounded = is_top_leverage and allows_positive_leverage
                if top_k is not None and is_bounded and isinstance(source, TransactionSource):
                    rules = find_top_rules(source, query, top_k, context)
                else:
                    itemset_limit = get_itemset_limit(context.max_results)
                    mining_context = ExecutionContext(max_results=itemset_limit, **resources)
                    rules = find_rules(source, query, context, mining_context)
                counts = {name: rules.columns[name] for name in COUNT_COLUMNS}
                columns = build_measure_columns(counts, source.total, measures, context)
        except ResultTooLarge as error:
            # Raising outside this block drops the traceback, which refers to the search's arrays.
            message = f"{error} {_suggest_arguments(query, context.progress_fraction > 0)}"
        else:
            message = ""
    if message:
        raise ResultTooLarge(message)

    frame = build_frame(
        {
            "antecedents": ItemsetArray.from_flat(rules.antecedents, source.labels),
            "consequents": ItemsetArray.from_flat(rules.consequents, source.labels),
            **columns,
            **{name: rules.columns[name] for name in test_columns},
        }
    )
    if "why_empty" in rules.stats and progress is not False and is_interactive():
        print(f"bitmine: {rules.stats['why_empty']}", file=sys.stderr)
    frame.attrs["bitmine"] = {
        "family": "rules",
        "kind": kind,
        "n_transactions": source.total,
        "min_count": min_count,
        "min_support": None if min_support is None else float(min_support),
        "max_len": max_len,
        **options,
        "stats": {**rules.stats, "seconds": time.perf_counter() - start_time},
    }
    if source.parent_ids is not None:
        frame.attrs["bitmine"]["has_taxonomy"] = True
    return frame


def _flag_items(
    parameter: str,
    value: object,
    labels: pd.Index,
    excluded: np.ndarray,
    unknown: UnknownItemPolicy,
) -> np.ndarray:
    """Flag the items that `parameter=value` names; for None, all that are not excluded."""
    flags = np.full(len(labels), value is None)
    if value is not None:
        flags[resolve_items(parameter, value, labels, unknown)] = True
        if len(conflicts := excluded[flags[excluded]]):
            raise ValueError(
                f"{labels.tolist()[conflicts[0]]!r} is in both {parameter} and exclude"
            )
    flags[excluded] = False
    return flags


def _build_constraints(
    antecedent_flags: np.ndarray,
    consequent_flags: np.ndarray,
    has_single_consequent: bool,
    max_len: int | None,
) -> RuleConstraints:
    longest = int(antecedent_flags.sum() + 1 if has_single_consequent else consequent_flags.sum())
    max_len = min(max_len or longest, longest)
    return RuleConstraints(antecedent_flags, consequent_flags, has_single_consequent, max_len)


def _suggest_arguments(query: RuleQuery, has_itemsets: bool) -> str:
    """Until the itemsets are mined, only the arguments that prune them can help."""
    suggestions = ["a higher min_support", "a lower max_len", "consequent"]
    suggestions += ['kind="productive"'] * (query.kind != "productive")
    if has_itemsets:
        suggestions += ["a higher min_confidence"] + ["top_k"] * (query.top_k is None)
    return f"Try {', '.join(suggestions[:-1])} or {suggestions[-1]}."
