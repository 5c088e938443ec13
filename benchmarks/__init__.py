"""Benchmarks of kmbench against other implementations, its peers. `make bench` runs them."""
