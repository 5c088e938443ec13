dataset: [leukemia-50, {name: blobs, n: 40, d: 2, k: 2}]
trials: 6
resamples: 6
prove: 5
algorithms: [kmeans, global-kmeans, {name: xmeans, k_max: 4}]
