"""The built-in seedings, which choose the initial centres or partition of a trial."""
