"""Users' algorithms, seedings and measures: how they are declared, found, called and tested."""
