# Compares a plug-in with built-in methods and Ward's method. Run it with --plugin examples/macqueen.py
dataset: leukemia-50
trials: 100
algorithms:
  - kmeans
  - kmeans++
  - {name: AgglomerativeClustering, label: ward}
  - {name: macqueen, passes: [1, 10]}
