# Which seeding starts k-means best? To add your own, see docs/tutorials/own-method.md.
# The data varies what Fränti and Sieranoja vary: overlap, dimension, k and balance.
dataset:
  - {name: gaussians, overlap: 0.01}
  - {name: gaussians, d: 4, overlap: [0.01, 0.2]}
  - {name: gaussians, d: 16, k: [5, 10, 20]}
  - {name: gaussians, d: 4, imbalance: [10, 50]}
measure: centroid_index
trials: 100
algorithms:
  - name: kmeans
    init: [forgy, kmeans++, greedy-kmeans++, maximin, kmeans-parallel, bradley-fayyad, pca-part]
