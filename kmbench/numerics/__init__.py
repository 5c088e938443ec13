"""Linear algebra on dense and sparse matrices, which every later layer shares."""
