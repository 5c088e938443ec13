"""Running trials: the jobs, the one trial loop, and the workers of joblib and Dask."""
