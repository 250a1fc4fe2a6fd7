"""Kernels that encode input, convert between the two representations, and count support.

A kernel with `start` and `stop` processes that range of rows, so that Python can handle Ctrl-C.
"""
