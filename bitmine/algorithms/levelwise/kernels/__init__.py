"""The kernels of the level-wise search.

An item is an int32 rank, in ascending order of frequency, and an itemset lists its items in
ascending order. A kernel whose running time depends on the data returns once its estimated cost
exceeds `TIME_SLICE_COST`, with the index at which to continue.
"""
