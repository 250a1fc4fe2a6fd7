"""Exact conversion between relative support and support counts."""

import math
import numbers

from bitmine.runtime.arguments import validate_optional_integer


def resolve_min_count(
    min_support: float | None, min_count: int | None, transaction_count: int
) -> int:
    """Return the stricter of the two thresholds as a count, or 1 if both are None."""
    min_count = validate_optional_integer("min_count", min_count) or 1
    if min_support is None:
        return min_count
    min_support = _validate_support(min_support)
    if not transaction_count:
        return min_count
    # The product may round either way: 0.07 * 100 is above 7, although 7 / 100 == 0.07.
    count = max(1, math.ceil(min_support * transaction_count) - 2)
    while count / transaction_count < min_support:
        count += 1
    return max(min_count, count)


def _validate_support(min_support: object) -> float:
    if isinstance(min_support, bool) or not isinstance(min_support, numbers.Real):
        raise TypeError(f"min_support must be a float in (0, 1], not {min_support!r}")
    support = float(min_support)
    if support > 1 or (support == 1 and isinstance(min_support, numbers.Integral)):
        suggestion = f"min_count={support:.0f}" if support.is_integer() else "min_count"
        raise ValueError(
            "min_support is a fraction of the transactions, a float in (0, 1], not "
            f"{min_support!r}. For a number of transactions, pass {suggestion}."
        )
    if not support > 0:
        raise ValueError(
            f"min_support must be a float in (0, 1], not {min_support!r}. "
            "For every itemset that occurs, pass min_count=1."
        )
    return support


def format_support(count: int, transaction_count: int) -> str:
    """Return a short `min_support`, of at least three digits, that resolves to exactly `count`."""
    for decimal_count in range(2 + len(str(transaction_count // count)), 19):
        support = count * 10**decimal_count // transaction_count / 10**decimal_count
        if support > 0 and resolve_min_count(support, None, transaction_count) == count:
            return repr(support)
    return repr(count / transaction_count)
