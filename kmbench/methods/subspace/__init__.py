"""Subspace clustering: ORCLUS, PROCLUS and their projections."""
