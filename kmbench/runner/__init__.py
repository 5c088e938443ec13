"""Running trials: the jobs, the trial loop, and the workers of joblib and Dask."""
