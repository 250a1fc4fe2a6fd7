"""Sequential patterns and rules: what happens next."""

from bitmine.sequences.array import SequentialPattern
from bitmine.sequences.database import Sequences
from bitmine.sequences.miners import find_sequential_patterns, find_sequential_rules

__all__ = [
    "Sequences",
    "SequentialPattern",
    "find_sequential_patterns",
    "find_sequential_rules",
]
