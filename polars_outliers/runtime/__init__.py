"""What every layer computes with: array types, grouped rows, compilation, threads, files."""
