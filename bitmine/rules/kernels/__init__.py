"""Compiled loops for rules: itemset expansion, the support graph, enumeration and matching."""
