"""Run scanpy's standard workflow on each .h5ad file given, in scanpy's own virtual environment.

The labels are saved in FILE.leiden.npy. A file whose `uns` has `k` gets a second row of labels,
from the resolution whose number of clusters is closest to k. With --markers, each cluster's ranking
of all the genes is saved too, as `kmbench cluster` does."""

import sys

import numpy as np
import scanpy as sc

GENES = 2000
COMPONENTS = 50
BISECTION_STEPS = 12


def leiden(cells, resolution: float = 1.0) -> np.ndarray:
    sc.tl.leiden(cells, resolution=resolution, flavor="igraph", n_iterations=2)
    return cells.obs["leiden"].cat.codes.to_numpy()


def leiden_at(cells, k: int) -> np.ndarray:
    low, high, tried = 0.001, 10.0, []
    for _ in range(BISECTION_STEPS):
        middle = np.sqrt(low * high)
        tried.append(leiden(cells, middle))
        if tried[-1].max() + 1 == k:
            break
        low, high = (middle, high) if tried[-1].max() + 1 < k else (low, middle)
    return min(tried, key=lambda labels: abs(labels.max() + 1 - k))


with_markers = "--markers" in sys.argv
for path in filter(lambda argument: argument != "--markers", sys.argv[1:]):
    cells = sc.read_h5ad(path)
    if not cells.uns.get("logged"):
        sc.pp.normalize_total(cells)
        sc.pp.log1p(cells)
    if with_markers:
        cells.raw = cells
    if cells.n_vars > GENES:
        if cells.X.min() >= 0:
            sc.pp.highly_variable_genes(cells, n_top_genes=GENES, subset=True)
        else:  # scanpy's dispersions assume log-transformed, non-negative values
            cells = cells[:, np.argsort(-cells.X.var(axis=0))[:GENES]].copy()
    sc.pp.pca(cells, min(COMPONENTS, cells.n_obs - 1))
    sc.pp.neighbors(cells, transformer="sklearn")  # the default takes a minute to compile
    found = [leiden(cells), *([leiden_at(cells, cells.uns["k"])] if "k" in cells.uns else [])]
    np.save(f"{path}.leiden.npy", found)
    if with_markers:
        sc.tl.rank_genes_groups(cells, "leiden")
        sc.get.rank_genes_groups_df(cells, None).to_csv(f"{path}.markers.csv")
