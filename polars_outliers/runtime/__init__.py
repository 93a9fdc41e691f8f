"""What every layer computes with: array types, grouped rows, compilation and threads."""
