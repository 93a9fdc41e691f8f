"""What is usual at a time: the one causal model behind `series`, `monitor` and row counts.

docs/series.md describes it. `follow` walks along the `lanes`, and keeps its `memory` of each. At
each point it makes a `forecast` on one of the `scales`, and judges the value, or else its `zeros`.
`learning` takes in what was usual, and now and then calls `refit`. `changes` decides when what was
flagged is the new normal, and `recurring` finds what comes back.

Its constants are tuned on `benchmarks incidents`, unless they say otherwise.
"""
