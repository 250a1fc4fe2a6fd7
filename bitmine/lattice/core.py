"""The migration of `Lattice` pickles of version 0.1.0, which name this module first.

A lattice that had answered a query was pickled with its index, whose classes are in two modules
that no longer exist. `Lattice.__setstate__` discards that index.
"""

import sys

from bitmine.lattice.lattice import Lattice

__all__ = ["ClosureIndex", "Holders", "Lattice"]


class _DiscardedObject:
    def __new__(cls, *fields: object) -> "_DiscardedObject":
        return super().__new__(cls)


ClosureIndex = Holders = _DiscardedObject
for _module_name in ("bitmine.lattice.closures", "bitmine.kernels.lattice.supersets"):
    sys.modules[_module_name] = sys.modules[__name__]
