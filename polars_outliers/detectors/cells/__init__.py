"""Judge each cell against the rest of its row, in a context that is chosen from the data.

docs/detect.md describes the model. Its constants are tuned on `benchmarks cell_errors`, against the
false alarms of `benchmarks flag_rates`, unless they say otherwise.
"""
