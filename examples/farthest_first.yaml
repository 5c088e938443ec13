# A plug-in seeding against built-in ones; needs --plugin examples/farthest_first.py
dataset: {name: blobs, k: 8, outliers: 10}
trials: 100
algorithms:
  - {name: kmeans, init: [forgy, kmeans++]}
  - {name: kmeans, init: farthest-first, quantile: [0.95, 1]}
