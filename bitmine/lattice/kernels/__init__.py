"""Compiled loops for the lattice: superset queries, and the edges of the Hasse diagram."""
