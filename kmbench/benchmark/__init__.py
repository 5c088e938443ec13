"""`run` and `compare`: their functions, their result, and the order of their report."""
