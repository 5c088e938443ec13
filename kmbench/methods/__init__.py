"""The built-in methods and seedings. Each module registers its own in `registry`."""
