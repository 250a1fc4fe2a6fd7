"""CHARM: its search input, its resumable worker, and the reductions that may precede it."""

from bitmine.algorithms.charm.algorithm import Charm

__all__ = ["Charm"]
