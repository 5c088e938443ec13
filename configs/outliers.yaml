# Tests Kumar & Wasan's claim that rough k-means handles outliers best.
dataset: {name: blobs, outliers: 25}
trials: 200
seed: 0
algorithms: [kmeans, global-kmeans, efficient-kmeans, xmeans, kmeans++, rough-kmeans]
