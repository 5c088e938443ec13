# Compares six preprocessing pipelines on the leukemia and colon data sets.
dataset: [golub, colon-2000]
k: 2
trials: 200
seed: 0
algorithms: [kmeans, kmeans++, global-kmeans, hartigan]
preprocess:
  none: []
  log: [{clip: [20, 16000]}, log2]
  filter-log: [{clip: [20, 16000]}, {variation_filter: [5, 500]}, log2]
  log-top50: [{clip: [20, 16000]}, log2, {top_variance: 50}]
  log-genes: [{clip: [20, 16000]}, log2, {standardize: features}]
  log-samples: [{clip: [20, 16000]}, log2, {standardize: samples}]
