"""`cluster` and `predict`: finding clusters in unlabelled data, and assigning new samples."""
