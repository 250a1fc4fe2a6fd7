"""Subgroup discovery: the conjunctions of selectors on whose rows a target is unusual."""

from bitmine.subgroups.comparison import compare_groups
from bitmine.subgroups.discovery import find_subgroups
from bitmine.subgroups.evaluation import cover_subgroups, evaluate_subgroups

__all__ = ["compare_groups", "cover_subgroups", "evaluate_subgroups", "find_subgroups"]
