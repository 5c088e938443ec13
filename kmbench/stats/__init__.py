"""Measures, confidence intervals, verdicts and ranks, computed from trials."""
