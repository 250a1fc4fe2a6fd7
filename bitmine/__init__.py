"""Closed itemsets and association rules for pandas, on compiled bit columns."""

from bitmine import algorithms, datasets, plot
from bitmine.errors import FileFormatError, IncompleteTable, ResultTooLarge
from bitmine.executors.dask import DaskTransactions
from bitmine.explorer import explore_patterns, save_report
from bitmine.io.readers import read_sequences, read_transactions
from bitmine.io.results import load, save
from bitmine.itemsets import Itemset, ItemsetArray, ItemsetDtype
from bitmine.lattice import Lattice
from bitmine.mining import (
    closed_itemsets,
    count_itemsets,
    frequent_itemsets,
    generators,
    maximal_itemsets,
)
from bitmine.rules import (
    association_rules,
    deduplicate_rules,
    evaluate_recommendations,
    evaluate_rules,
    find_negative_pairs,
    recommend,
    select_rules,
)
from bitmine.sequences import (
    Sequences,
    SequentialPattern,
    find_sequential_patterns,
    find_sequential_rules,
)
from bitmine.subgroups import compare_groups, cover_subgroups, evaluate_subgroups, find_subgroups
from bitmine.transactions import Transactions

__version__ = "0.2.0"

__all__ = [
    "DaskTransactions",
    "FileFormatError",
    "IncompleteTable",
    "Itemset",
    "ItemsetArray",
    "ItemsetDtype",
    "Lattice",
    "ResultTooLarge",
    "Sequences",
    "SequentialPattern",
    "Transactions",
    "algorithms",
    "association_rules",
    "closed_itemsets",
    "compare_groups",
    "count_itemsets",
    "cover_subgroups",
    "datasets",
    "deduplicate_rules",
    "evaluate_recommendations",
    "evaluate_rules",
    "evaluate_subgroups",
    "explore_patterns",
    "find_negative_pairs",
    "find_sequential_patterns",
    "find_sequential_rules",
    "find_subgroups",
    "frequent_itemsets",
    "generators",
    "load",
    "maximal_itemsets",
    "plot",
    "read_sequences",
    "read_transactions",
    "recommend",
    "save",
    "save_report",
    "select_rules",
]
