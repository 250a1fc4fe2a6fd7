"""The algorithms and their settings."""

from bitmine.algorithms.charm import Charm
from bitmine.algorithms.levelwise import AClose, HashClose

__all__ = ["AClose", "Charm", "HashClose"]
