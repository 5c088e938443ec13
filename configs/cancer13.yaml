# Ranks the k-means variants on 13 cancer studies, with k equal to the number of classes.
# No logarithm is taken, because some studies hold intensities and others hold log ratios.
dataset: cancer-13
preprocess: [{standardize: samples}]
trials: 100
seed: 0
baseline: kmeans
algorithms:
  - kmeans
  - global-kmeans
  - efficient-kmeans
  - xmeans
  - kmeans++
  - hartigan
  - fast-global-kmeans
  - {name: global-kmeans++, trials: 30}
  - {name: swap-kmeans, trials: 30}
  - kmedoids
  - fuzzy-cmeans
  - rough-kmeans
