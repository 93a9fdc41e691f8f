"""Collective detection: windows whose distribution, size of values or row count is strange."""
