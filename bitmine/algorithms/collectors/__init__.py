"""Collectors, which receive a search's itemsets: all of them, the top k, or only a histogram."""

from bitmine.algorithms.collectors.buffered import (
    NO_LENGTH_LIMIT,
    BufferedCollector,
    ListCollector,
    MiningResult,
)
from bitmine.algorithms.collectors.histogram import HistogramCollector
from bitmine.algorithms.collectors.packed import BitmaskCollector, create_packed_collector
from bitmine.algorithms.collectors.scored import ScoredCollector
from bitmine.algorithms.collectors.top_k import TopKCollector

__all__ = [
    "NO_LENGTH_LIMIT",
    "BitmaskCollector",
    "BufferedCollector",
    "HistogramCollector",
    "ListCollector",
    "MiningResult",
    "ScoredCollector",
    "TopKCollector",
    "create_packed_collector",
]
