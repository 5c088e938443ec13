"""The built-in seedings, which choose the initial centres or partitions of a batch of trials."""
