"""`cluster` and `predict`: whether unlabelled data has clusters, how many, and what marks them."""
