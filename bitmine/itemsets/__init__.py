"""The itemset column for pandas: its array, its element and its `.sets` accessor."""

from bitmine.itemsets.accessor import SetsAccessor
from bitmine.itemsets.array import ItemsetArray, ItemsetDtype, as_itemset_array
from bitmine.itemsets.element import Itemset

__all__ = ["Itemset", "ItemsetArray", "ItemsetDtype", "SetsAccessor", "as_itemset_array"]
