# Compares the H-K ensemble model with other methods on clusters in rotated subspaces.
dataset: subspaces
trials: 30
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
