# Measures what each stage of the H-K ensemble model adds to ORCLUS.
# In each trial, all the variants start from the same ORCLUS result. Those labelled `paper` omit
# kmbench's consensus and refinement steps, and may return more than k clusters.
dataset: [breast-wisconsin, breast-ljubljana, leukemia-50, leukemia-3859, colon-2000, subspaces]
preprocess: [{impute: zero}, onehot]
trials: 10
resamples: 20  # half the default number, because these methods are slow
seed: 0
baseline: orclus
algorithms:
  - {name: hk-ensemble, label: paper, last_stage: [3, 4, 5], consensus: false, refine: false}
  - {name: hk-ensemble, label: with-consensus, refine: false}
  - {name: hk-ensemble, label: with-both, last_stage: [3, 4]}
  - hk-ensemble
  - orclus
