"""Kernels of the two exact subgroup searches, and the scoring that they share."""
