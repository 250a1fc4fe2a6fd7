"""Rules by brute force from the definitions, in exact fractions."""

from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

from tests import oracle


class Rule(NamedTuple):
    antecedent: frozenset
    consequent: frozenset
    count: int
    antecedent_count: int
    consequent_count: int

    @property
    def confidence(self):
        return Fraction(self.count, self.antecedent_count)

    def lift(self, total):
        return self.confidence * total / self.consequent_count

    def leverage(self, total):
        return Fraction(
            self.count * total - self.antecedent_count * self.consequent_count, total**2
        )


def list_proper_subsets(items):
    return [frozenset(c) for size in range(len(items)) for c in combinations(items, size)]


def count_itemsets(baskets, min_count, weights=None):
    total = len(baskets) if weights is None else sum(weights)
    return {**oracle.find_frequent(baskets, min_count, weights), frozenset(): total}


def is_productive(rule, counts):
    general_confidences = (
        Fraction(counts[s | rule.consequent], counts[s])
        for s in list_proper_subsets(rule.antecedent)
    )
    return len(rule.consequent) == 1 and all(
        rule.confidence > rival for rival in general_confidences
    )


def is_redundant(rule, others):
    return any(
        other != rule
        and (other.count, other.antecedent_count) == (rule.count, rule.antecedent_count)
        and other.antecedent <= rule.antecedent
        and other.consequent >= rule.consequent
        for other in others
    )


def mine_rules(
    baskets,
    min_count,
    *,
    weights=None,
    kind="productive",
    min_confidence=0.0,
    min_lift=None,
    max_lift=None,
    consequent=None,
    antecedent=None,
    max_len=None,
    exclude=(),
    by="leverage",
    top_k=None,
):
    """Return the expected rules of a query, in order."""
    counts = count_itemsets([set(basket) - set(exclude) for basket in baskets], min_count, weights)
    total = counts[frozenset()]
    rules = [
        Rule(subset, union - subset, count, counts[subset], counts[union - subset])
        for union, count in counts.items()
        for subset in list_proper_subsets(union)
        if subset
        and len(union) <= (max_len or len(union))
        and (antecedent is None or subset <= set(antecedent))
        and (consequent is None or union - subset in [{item} for item in consequent])
    ]
    rules = [
        rule
        for rule in rules
        if float(rule.confidence) >= min_confidence and float(rule.lift(total)) >= (min_lift or 0)
    ]
    if kind == "productive":
        rules = [rule for rule in rules if is_productive(rule, counts)]
    if kind == "non-redundant":
        rules = [rule for rule in rules if not is_redundant(rule, rules)]
    rules = [rule for rule in rules if max_lift is None or float(rule.lift(total)) <= max_lift]

    def get_sort_key(rule):
        score = getattr(rule, by)
        score = score(total) if callable(score) else score
        sides = [(len(side), sorted(side)) for side in (rule.antecedent, rule.consequent)]
        return -float(score), -float(rule.confidence), -rule.count, sides

    return sorted(rules, key=get_sort_key)[:top_k]


def list_rules(frame):
    columns = ["antecedents", "consequents", "count", "antecedent_count", "consequent_count"]
    return [Rule(*row) for row in zip(*(frame[name] for name in columns), strict=True)]


def format_rules(frame):
    """Return rules of one-letter items as {"ab>c", ...}."""
    return {
        f"{''.join(sorted(r.antecedent))}>{''.join(sorted(r.consequent))}"
        for r in list_rules(frame)
    }
