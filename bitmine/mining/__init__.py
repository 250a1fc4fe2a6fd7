"""The public miners: from their arguments, through a planned search, to the result frame."""

from bitmine.mining.miners import (
    closed_itemsets,
    count_itemsets,
    frequent_itemsets,
    generators,
    maximal_itemsets,
)

__all__ = [
    "closed_itemsets",
    "count_itemsets",
    "frequent_itemsets",
    "generators",
    "maximal_itemsets",
]
