"""A-Close and Hash-Close: one level-wise search, without and with a hash filter."""

from bitmine.algorithms.levelwise.algorithm import AClose, HashClose

__all__ = ["AClose", "HashClose"]
