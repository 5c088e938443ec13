# Compares seven seedings of k-means on synthetic data.
# To add your own seeding, see docs/tutorials/own-method.md.
# As in Fränti and Sieranoja's study, the data sets vary in overlap, dimension, k and imbalance.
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
