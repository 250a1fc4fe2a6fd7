"""File input and output: readers of transaction data, and saved results."""
