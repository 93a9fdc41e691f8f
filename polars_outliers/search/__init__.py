"""Exact neighbour search, shared by every detector."""
