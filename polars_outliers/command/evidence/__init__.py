"""What a run shows: a summary, JSON, JUnit XML, the offending rows and a report."""
