"""The two papers' published results and claims, and the regression check."""
