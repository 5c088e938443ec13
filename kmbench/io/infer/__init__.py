"""Rules that infer what neither the user nor the file format specifies about a table."""
