"""Kernels on many itemsets at once. Set `i` is `codes[offsets[i]:offsets[i + 1]]`, ascending."""
