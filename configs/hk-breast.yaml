# Compares the H-K ensemble model with other methods on two breast cancer data sets.
# These are the data sets that its paper names.
dataset: [breast-wisconsin, breast-ljubljana]
preprocess: [{impute: zero}, onehot]
k: 2
trials: 20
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
