"""Association rules: mining, measures, and their application to other transactions.

For a `query`, `sources` supplies an itemset `family`, `graph` links the supports, `enumeration`
generates the rules, and `collector` filters and sorts them. `rule_search` runs these stages.
"""

from bitmine.rules.association import association_rules
from bitmine.rules.evaluation import deduplicate_rules, evaluate_rules, select_rules
from bitmine.rules.negative_pairs import find_negative_pairs
from bitmine.rules.recommendation import evaluate_recommendations, recommend

__all__ = [
    "association_rules",
    "deduplicate_rules",
    "evaluate_recommendations",
    "evaluate_rules",
    "find_negative_pairs",
    "recommend",
    "select_rules",
]
