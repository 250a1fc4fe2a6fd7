"""mlxtend's `association_rules`, on a frame of supports and frozensets."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, partial
from itertools import combinations

import numpy as np
import pandas as pd

from bitmine.compat.itemsets import MissingValueCounter, read_onehot_frame
from bitmine.errors import IncompleteTable
from bitmine.itemsets import ItemsetArray, as_itemset_array
from bitmine.itemsets.flat import FlatSets, recode_items, take_sets
from bitmine.itemsets.frame import build_frame
from bitmine.itemsets.labels import get_item_ids, to_object_array
from bitmine.rules.enumeration import COUNT_FIELDS, RuleBatch, RuleEnumerator
from bitmine.rules.family import ItemsetFamily
from bitmine.rules.graph import SupportGraph
from bitmine.rules.measures import ContingencyTable, compute_measure, validate_option_name
from bitmine.rules.query import RuleConstraints, RuleQuery
from bitmine.runtime import DEFAULT_MAX_RESULTS, ExecutionContext

type Metrics = dict[str, Callable[[], np.ndarray]]

METRICS = [
    "antecedent support",
    "consequent support",
    "support",
    "confidence",
    "lift",
    "representativity",
    "leverage",
    "conviction",
    "zhangs_metric",
    "jaccard",
    "certainty",
    "kulczynski",
]
_SHARED_MEASURES = ("support", "confidence", "lift", "leverage", "jaccard", "kulczynski")
# Up to this denominator, a float64 is the nearest to only one fraction.
_MAX_DENOMINATOR = 1 << 26
_BYTES_PER_RULE = 8 * (len(METRICS) + 12)


def association_rules(
    df: pd.DataFrame,
    num_itemsets: int | None = 1,
    df_orig: pd.DataFrame | None = None,
    null_values: bool = False,
    metric: str = "confidence",
    min_threshold: float = 0.8,
    support_only: bool = False,
    return_metrics: Sequence[str] = METRICS,
) -> pd.DataFrame:
    """Generate every rule of the itemsets in `df` whose `metric` is at least `min_threshold`.

    Parameters
    ----------
    df : DataFrame
        The columns `support` and `itemsets`, with every subset of each itemset.
    num_itemsets, df_orig : int and DataFrame, optional
        With `null_values`, the number of rows of the one-hot frame, and that frame.
    null_values : bool, default False
        Compute each confidence over the rows with no missing value in the rule's items.
    metric : str, default "confidence"
        One of the default `return_metrics`.
    min_threshold : float, default 0.8
        The minimum value of `metric`.
    support_only : bool, default False
        Compute only `support`, and apply the threshold to it. The subsets are then not needed.
    return_metrics : sequence of str, optional
        The columns to return; by default, all of mlxtend's.

    Returns
    -------
    DataFrame
        The columns `antecedents` and `consequents`, of frozensets, and `return_metrics`.

    Examples
    --------
    >>> sets = pd.DataFrame({"support": [0.8, 0.6, 0.6], "itemsets": [{"a"}, {"b"}, {"a", "b"}]})
    >>> association_rules(sets, min_threshold=0.75)["confidence"].tolist()
    [0.75, 1.0]
    """
    if null_values and (df_orig is None or num_itemsets == 1):
        raise TypeError("null_values=True needs df_orig, and its number of rows as num_itemsets.")
    if df_orig is not None:
        read_onehot_frame(df_orig, null_values)
    if not len(df):
        raise ValueError("The DataFrame of frequent itemsets is empty.")
    if "support" not in df.columns or "itemsets" not in df.columns:
        raise ValueError("The DataFrame needs the columns 'support' and 'itemsets'.")
    with ExecutionContext(max_results=DEFAULT_MAX_RESULTS, result_name="rules") as context:
        itemsets = _DistinctItemsets(df, context)
        if support_only:
            columns = _build_support_columns(itemsets, min_threshold, return_metrics, context)
        else:
            generator = _RuleGenerator(itemsets, df_orig if null_values else None, context)
            nodes = generator.find_rules(
                validate_option_name("metric", metric, METRICS), min_threshold
            )
            columns = generator.build_columns(nodes, return_metrics)
    if not len(columns["antecedents"]):
        return pd.DataFrame(columns=["antecedents", "consequents", *return_metrics])
    return build_frame(columns)


class _DistinctItemsets:
    """A frame's distinct, non-empty itemsets. As in mlxtend, the last duplicate has the support."""

    def __init__(self, frame: pd.DataFrame, context: ExecutionContext) -> None:
        values = frame["itemsets"].array
        values = values if isinstance(values, ItemsetArray) else np.asarray(values)
        column = as_itemset_array(values)
        context.reserve_memory(96 * len(column) + 3 * column.flat.codes.nbytes)
        indices, distinct = column.factorize()
        rows = np.empty(len(distinct), np.int64)
        rows[indices] = np.arange(len(indices))
        rows = rows[distinct.flat.get_lengths() > 0]
        self.sets, self.labels = take_sets(column.flat, rows), column.labels
        self.supports = frame["support"].to_numpy(np.float64)[rows]
        # A rule's sides are among these itemsets, so the rules share their objects.
        if isinstance(values, ItemsetArray):
            context.reserve_memory(216 * len(column) + 64 * len(column.flat.codes))
            self.frozensets = values.to_frozensets()[rows]
        else:
            self.frozensets = to_object_array(list(map(frozenset, values[rows])))


def _build_support_columns(
    itemsets: _DistinctItemsets, threshold: float, metrics: Sequence[str], context: ExecutionContext
) -> dict[str, np.ndarray]:
    is_kept = itemsets.supports >= threshold
    unions = itemsets.frozensets[is_kept]
    rule_counts = [2 ** len(union) - 2 for union in unions]
    context.add_results(sum(rule_counts))
    for rule_count, union in zip(rule_counts, unions, strict=True):
        context.reserve_memory(rule_count * (2 * union.__sizeof__() + _BYTES_PER_RULE))
    antecedents = to_object_array(
        [
            frozenset(antecedent)
            for union in unions
            for length in range(len(union) - 1, 0, -1)
            for antecedent in combinations(union, length)
        ]
    )
    return {
        "antecedents": antecedents,
        "consequents": np.repeat(unions, rule_counts) - antecedents,
        **{name: np.full(len(antecedents), np.nan) for name in metrics},
        "support": np.repeat(itemsets.supports[is_kept], rule_counts),
    }


class _RuleGenerator:
    """Rules are three rows of graph nodes: their unions, antecedents and consequents."""

    def __init__(
        self, itemsets: _DistinctItemsets, onehot: pd.DataFrame | None, context: ExecutionContext
    ) -> None:
        """`onehot` is the mined frame, if it may have missing values."""
        self._context, supports = context, itemsets.supports
        self._total = _find_common_denominator(supports) if onehot is None else None
        counts = np.full(len(supports), np.rint(supports * self._total) if self._total else 1, "i8")
        flags = np.ones(len(itemsets.labels), bool)
        self._constraints = RuleConstraints(flags, flags, False, max(2, len(flags)))
        family, query = ItemsetFamily(itemsets.sets, counts), RuleQuery("all", self._constraints, 1)
        try:
            self._graph = SupportGraph(family, self._total or 1, query, context)
        except IncompleteTable as error:
            raise KeyError(f"{error} Pass them all, or support_only=True.") from None
        self._rows = np.concatenate(([0], self._graph.family_indices))  # Node 0 is in no rule.
        self._frozensets = itemsets.frozensets[self._rows]
        self._node_values = self._graph.nodes.counts if self._total else supports[self._rows]
        self._counter = None if onehot is None else MissingValueCounter(onehot, context)
        if self._counter is not None and onehot is not None:
            indices = _find_column_indices(itemsets, onehot.columns, self._counter)
            self._column_sets = recode_items(self._graph.sets, indices, onehot.shape[1])

    def find_rules(self, metric: str, threshold: float) -> np.ndarray:
        """Return the rules by their itemset's row, and then by descending antecedent length."""
        graph, parts = self._graph, [np.empty((3, 0), np.int32)]
        counts, lengths = graph.nodes.counts, graph.lengths
        # Edited supports may not be anti-monotone, and confidence cannot prune then.
        can_prune = metric == "confidence" and self._total is not None
        self._context.reserve_memory(17 * len(graph.nodes.parents))
        can_prune = can_prune and (counts[graph.nodes.parents] >= counts.repeat(lengths)).all()

        def filter_batch(batch: RuleBatch) -> None:
            nodes = batch.records.T[COUNT_FIELDS]
            nodes = nodes[:, self._compute_metrics(nodes, [metric])[metric] >= threshold]
            self._context.add_results(nodes.shape[1])
            self._context.reserve_memory(nodes.shape[1] * _BYTES_PER_RULE)
            parts.append(nodes)

        query = RuleQuery("all", self._constraints, 1, float(threshold) if can_prune else 0.0)
        RuleEnumerator(graph, query, self._context).emit_rules(filter_batch, 1.0)
        nodes = np.concatenate(parts, axis=1)
        longer_counts = len(lengths) - lengths.searchsorted(lengths, "right")
        ranks = longer_counts + np.arange(len(lengths)) - lengths.searchsorted(lengths)
        return nodes.take(np.argsort(self._rows[nodes[0]] << 32 | ranks[nodes[1]]), axis=1)

    def build_columns(self, nodes: np.ndarray, metrics: Sequence[str]) -> dict[str, np.ndarray]:
        antecedents, consequents = self._frozensets[nodes[1]], self._frozensets[nodes[2]]
        sides = {"antecedents": antecedents, "consequents": consequents}
        return sides | self._compute_metrics(nodes, metrics)

    def _compute_metrics(self, nodes: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        both, antecedent, consequent = self._node_values.take(nodes)
        table = ContingencyTable(both, antecedent, consequent, self._total or 1)
        metrics = _define_metrics(table)
        if self._counter is not None:
            sets = [take_sets(self._column_sets, row, self._context) for row in nodes]
            metrics |= _define_missing_value_metrics(self._counter, sets, table.consequent)
        with np.errstate(divide="ignore", invalid="ignore"):
            return {name: metrics[name]() for name in names}


def _define_metrics(table: ContingencyTable) -> Metrics:
    """Return mlxtend's metrics, with its names and its values for 0/0."""

    def compute_finite(name: str) -> np.ndarray:
        return np.nan_to_num(compute_measure(name, table), copy=False, posinf=0, neginf=0)

    return {
        **{name: partial(compute_measure, name, table) for name in _SHARED_MEASURES},
        "antecedent support": lambda: table.antecedent / table.total,
        "consequent support": lambda: table.consequent / table.total,
        "representativity": lambda: np.ones(len(table.both)),
        # Edited supports can give a confidence above 1.
        "conviction": lambda: np.where(
            table.antecedent_only > 0, compute_measure("conviction", table), np.inf
        ),
        "zhangs_metric": partial(compute_finite, "zhang"),
        "certainty": partial(compute_finite, "certainty"),
    }


def _define_missing_value_metrics(
    counter: MissingValueCounter, sets: list[FlatSets], base_rates: np.ndarray
) -> Metrics:
    """Return the metrics that depend on the confidence over the rows with no missing value."""
    unions, antecedents, consequents = sets
    count = cache(lambda: counter.count_present(unions))
    confidence = cache(lambda: count() / counter.count_present(antecedents, consequents))
    return {
        "confidence": confidence,
        "lift": lambda: confidence() / base_rates,
        "representativity": lambda: counter.count_observed(unions) / counter.row_count,
        "conviction": lambda: np.where(
            confidence() < 1, (1 - base_rates) / (1 - confidence()), np.inf
        ),
        "certainty": lambda: np.where(
            base_rates == 1, 0, (confidence() - base_rates) / (1 - base_rates)
        ),
        "kulczynski": lambda: (
            (confidence() + count() / counter.count_present(consequents, antecedents)) / 2
        ),
    }


def _find_common_denominator(supports: np.ndarray) -> int | None:
    """Return the minimum row count for which each support is an integer count, or None."""
    if not ((supports > 0) & (supports <= 1)).all():
        return None
    total = 1
    while len(inexact := supports[np.rint(supports * total) / total != supports]):
        fraction = Fraction(inexact[0]).limit_denominator(_MAX_DENOMINATOR)
        total = math.lcm(total, fraction.denominator)
        if float(fraction) != inexact[0] or total > _MAX_DENOMINATOR:
            return None
    return total


def _find_column_indices(
    itemsets: _DistinctItemsets, columns: pd.Index, counter: MissingValueCounter
) -> np.ndarray:
    """Return the column of each label. The supports decide if integers are indices or names."""
    labels = itemsets.labels
    if labels.inferred_type != "integer" or labels.min() < 0 or labels.max() >= len(columns):
        return get_item_ids(labels, columns)
    candidates = [labels.to_numpy(np.int64), get_item_ids(labels, columns, ignore_unknown=True)]
    if len(candidates[1]) < len(labels) or (candidates[0] == candidates[1]).all():
        return candidates[0]

    def compute_error(indices: np.ndarray) -> float:
        sets = recode_items(itemsets.sets, indices, len(columns))
        return np.abs(counter.compute_supports(sets) - itemsets.supports).sum()

    return min(candidates, key=compute_error)
