"""What is usual at a time: the one causal model behind `series`, `monitor` and row counts.

docs/series.md describes it. Its constants are tuned on `benchmarks incidents`, unless they say
otherwise.
"""
