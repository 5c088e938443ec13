# Tests Kumar & Wasan's claim that a kd-tree speeds up X-means and global k-means.
# Their data has many features, so two-dimensional data, which suits kd-trees best, is added.
dataset: [leukemia-50, leukemia-3859, colon-2000, {name: blobs, n: 2000, d: 2, k: 8}]
trials: 200
seed: 0
measure: seconds
algorithms:
  - {name: xmeans, assignment: [plain, kdtree]}
  - xmeans
  - global-kmeans
  - {name: global-kmeans, candidates: [kdtree]}
