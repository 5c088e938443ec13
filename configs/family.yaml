# Compares twelve k-means variants on Kumar & Wasan's three data sets.
dataset: [leukemia-50, leukemia-3859, colon-2000]
k: 2
trials: 1000
seed: 0
algorithms:
  - kmeans
  - global-kmeans
  - efficient-kmeans
  - xmeans
  - kmeans++
  - hartigan
  - fast-global-kmeans
  - {name: global-kmeans++, trials: 200}
  - {name: swap-kmeans, trials: 200}
  - kmedoids
  - fuzzy-cmeans
  - rough-kmeans
