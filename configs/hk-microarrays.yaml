# The H-K ensemble model against other methods, on the microarrays.
dataset: [leukemia-50, leukemia-3859, colon-2000]
k: 2
trials: 50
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
