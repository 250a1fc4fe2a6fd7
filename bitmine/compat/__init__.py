"""mlxtend's frequent pattern functions and its encoder, on bitmine's engine.

>>> import pandas as pd
>>> from bitmine.compat import TransactionEncoder, association_rules, fpgrowth
>>> encoder = TransactionEncoder()
>>> flags = encoder.fit_transform([["tea", "jam"], ["tea", "jam"], ["tea"], ["egg"]])
>>> frequent = fpgrowth(pd.DataFrame(flags, columns=encoder.columns_), 0.5, use_colnames=True)
>>> association_rules(frequent)[["antecedents", "consequents", "confidence"]].values.tolist()
[[frozenset({'jam'}), frozenset({'tea'}), 1.0]]
"""

from typing import TYPE_CHECKING, Any

from bitmine.compat.itemsets import apriori, fpgrowth, fpmax, hmine
from bitmine.compat.rules import association_rules

if TYPE_CHECKING:
    from bitmine.compat.encoder import TransactionEncoder

__all__ = ["TransactionEncoder", "apriori", "association_rules", "fpgrowth", "fpmax", "hmine"]


def __getattr__(name: str) -> Any:
    if name == "TransactionEncoder":  # It imports scikit-learn, which is slow.
        from bitmine.compat.encoder import TransactionEncoder

        return TransactionEncoder
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
