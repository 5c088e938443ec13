"""A lower bound on the SSE, which can prove that a partition is optimal."""
