# The H-K ensemble model against other methods, on clusters that lie in rotated subspaces.
dataset: subspaces
trials: 30
resamples: 20  # half the default, since these methods are slow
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
