"""Plots of data and results. They require the `plot` extra, which is imported on first use.

Each function draws on `ax`, or on a new figure, and returns the Axes. The title states what was
omitted.
"""

from bitmine.plot.bar_charts import groups, subgroups, values
from bitmine.plot.hasse_diagram import lattice
from bitmine.plot.itemset_plots import items, itemsets, lift_heatmap
from bitmine.plot.rule_graph import graph
from bitmine.plot.rule_scatter import rules
from bitmine.plot.threshold_curves import thresholds

__all__ = [
    "graph",
    "groups",
    "items",
    "itemsets",
    "lattice",
    "lift_heatmap",
    "rules",
    "subgroups",
    "thresholds",
    "values",
]
