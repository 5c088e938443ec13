"""The tables of a benchmark's report."""
