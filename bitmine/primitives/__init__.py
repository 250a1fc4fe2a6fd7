"""Data structures and array operations that any kernel may import. They have no mining logic."""
