# Proves which partition has the lowest SSE on Kumar & Wasan's data sets (needs the extra `prove`).
dataset: [leukemia-50, leukemia-3859, colon-2000]
k: 2
trials: 200
seed: 0
prove: 30
measure: gap
algorithms: [kmeans, global-kmeans, efficient-kmeans, xmeans, kmeans++]
