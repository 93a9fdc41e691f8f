"""What past runs saw. It holds counts, hashes and column names, and none of the data."""
