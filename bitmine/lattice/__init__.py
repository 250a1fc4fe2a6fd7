"""Queries on a complete table of closed itemsets, without the transactions."""

from bitmine.lattice.lattice import Lattice

__all__ = ["Lattice"]
