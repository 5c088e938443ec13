# Repeats Kumar & Wasan's comparison of five algorithms on leukemia with 50 genes.
dataset: leukemia-50
k: 2
trials: 1000
seed: 0
algorithms:
  - kmeans
  - global-kmeans
  - efficient-kmeans
  - xmeans
  - kmeans++
  - {name: xmeans, k_max: 10, label: xmeans-free}
