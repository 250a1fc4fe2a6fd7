"""The compiled PrefixSpan search."""
