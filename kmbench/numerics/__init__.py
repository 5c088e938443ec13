"""Linear algebra on dense and sparse matrices, shared by the higher layers."""
