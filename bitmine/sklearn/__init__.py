"""Itemsets as features for scikit-learn. Requires the `sklearn` extra."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "bitmine.sklearn requires scikit-learn: pip install scikit-learn, or the sklearn extra."
    )

from bitmine.sklearn.transformer import ItemsetFeatures

__all__ = ["ItemsetFeatures"]
