"""Generated scenes and measures of accuracy, which the tests and the benchmarks share."""
