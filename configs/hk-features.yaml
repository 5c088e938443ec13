# Measures how the cost of divisive H-K grows with the number of features.
dataset: {name: subspaces, n: 1000, d: [10, 40, 160, 640]}
measure: distances
seed: 0
algorithms: [hk-divisive]
