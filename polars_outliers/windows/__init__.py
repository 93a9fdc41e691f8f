"""The table layer of collective detection: from rows to histograms, and verdicts back."""
