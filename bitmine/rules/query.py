"""A validated rule query, in item ids, and its multiple testing correction."""

import math
import numbers
import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

RULE_KINDS = ("productive", "non-redundant", "all")


class RuleConstraints(NamedTuple):
    """Which frequent items each side may contain, as flags by item id, and the length limits."""

    antecedent_flags: np.ndarray
    consequent_flags: np.ndarray
    has_single_consequent: bool
    max_len: int

    def restrict_items(self, is_kept: np.ndarray) -> "RuleConstraints":
        return self._replace(
            antecedent_flags=self.antecedent_flags & is_kept,
            consequent_flags=self.consequent_flags & is_kept,
        )


class BonferroniCorrection:
    """The correction over every rule that the constraints allow, frequent or not.

    Long rules are far more numerous, so each length has its own fraction of alpha: half of that of
    the previous length.
    """

    def __init__(self, constraints: RuleConstraints) -> None:
        antecedent_flags, consequent_flags, self._has_single_consequent, max_len = constraints
        self._antecedent_item_count = int(antecedent_flags.sum())
        self._consequent_item_count = int(consequent_flags.sum())
        self._shared_item_count = int((antecedent_flags & consequent_flags).sum())
        self._fraction_sum = 1 - 0.5 ** (max(2, max_len) - 1)
        self._factors_by_length: dict[int, float] = {}

    def compute_factors(self, lengths: np.ndarray) -> np.ndarray:
        """Return the factor by which the p-value of a rule of each length is multiplied."""
        factors = np.ones(lengths.max(initial=0) + 1)
        for length in np.flatnonzero(np.bincount(lengths)).tolist():
            if length not in self._factors_by_length:
                factor = min(self._count_candidates(length) << (length - 1), sys.float_info.max)
                self._factors_by_length[length] = factor * self._fraction_sum
            factors[length] = self._factors_by_length[length]
        return factors[lengths]

    def _count_candidates(self, length: int) -> int:
        left, right = self._antecedent_item_count, self._consequent_item_count
        if self._has_single_consequent:
            shared = self._shared_item_count
            disjoint_count = (right - shared) * math.comb(left, length - 1)
            return disjoint_count + shared * math.comb(left - 1, length - 1)
        return sum(math.comb(left, k) * math.comb(right - k, length - k) for k in range(1, length))


@dataclass(frozen=True)
class RuleQuery:
    """The arguments of `association_rules`.

    The search may narrow `constraints` and raise `min_count` where that cannot change the result.
    `correction` is always that of the user's constraints.
    """

    kind: str
    constraints: RuleConstraints
    min_count: int
    min_confidence: float = 0.0
    min_lift: float | None = None
    max_lift: float | None = None
    alpha: float | None = None
    correction: BonferroniCorrection | None = None
    by: str = "leverage"
    top_k: int | None = None
    parent_ids: np.ndarray | None = None  # As in `Transactions`.

    @property
    def has_maximal_consequents(self) -> bool:
        """Whether a rule is dropped if its consequent can be extended at the same support."""
        return self.kind == "non-redundant" and not self.constraints.has_single_consequent

    @property
    def keeps_exact_pairs(self) -> bool:
        """Whether every two-item rule of confidence 1 within the constraints is a result."""
        filters = self.min_lift, self.max_lift, self.alpha, self.top_k, self.parent_ids
        return all(value is None for value in filters) and not self.has_maximal_consequents


def validate_number(name: str, value: object, maximum: float = math.inf) -> float:
    """Return the argument `name` as a float from 0 to `maximum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) <= maximum:
        allowed = "at least 0" if maximum == math.inf else f"from 0 to {maximum:g}"
        raise ValueError(f"{name} must be {allowed}, not {value!r}")
    return float(value)


def validate_optional_number(name: str, value: object, maximum: float = math.inf) -> float | None:
    return None if value is None else validate_number(name, value, maximum)
