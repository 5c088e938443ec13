# Does a kd-tree speed up X-means and global k-means, as Kumar & Wasan say?
# Their data is wide, so points in a plane, where such trees do best, stand beside it.
dataset: [leukemia-50, leukemia-3859, colon-2000, {name: blobs, n: 2000, d: 2, k: 8}]
trials: 200
seed: 0
measure: seconds
algorithms:
  - {name: xmeans, assignment: [plain, kdtree]}
  - xmeans
  - global-kmeans
  - {name: global-kmeans, candidates: [kdtree]}
