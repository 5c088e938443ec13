"""Numba kernels, which take and return arrays. docs/engine.md is the guide.

Throughout, X has n samples and d features, and there are k clusters. X is read-only, C-ordered and
float64, although k-means and its most common seedings also accept float32. The index i runs over
samples, j over clusters and t over features.
"""
