dataset: {name: iris, k: [2, 3], best_sse: [222.362, 139.82]}
preprocess: [standardize]
trials: 5
resamples: 5
algorithms: [kmeans, hartigan]
