# Compares the H-K ensemble model with other methods on three microarray data sets.
dataset: [leukemia-50, leukemia-3859, colon-2000]
k: 2
trials: 50
resamples: 20  # half the default number, because these methods are slow
seed: 0
baseline: hk-divisive
algorithms:
  - hk-ensemble
  - hk-divisive
  - hk-agglomerative
  - epcahk
  - consensus
  - orclus
  - proclus
  - {name: kmeans++, trials: 200}
