"""Generated data for the benchmarks. Every function uses a fixed seed."""

from pathlib import Path

import numpy as np
from anndata import AnnData
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

CELL_TYPES = 8


def blobs(n: int, d: int, k: int, sd: float) -> np.ndarray:
    """Return (n, d) samples from k Gaussians whose centres are uniform in [-10, 10]."""
    rng = np.random.default_rng(0)
    return rng.normal(rng.uniform(-10, 10, (k, d))[rng.integers(k, size=n)], sd)


def overlapping(n: int, d: int, k: int, radius: float) -> np.ndarray:
    """Return (n, d) samples of Student's t noise around k centres whose norm is about `radius`."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(k, d)) * radius / np.sqrt(d)
    return centres[rng.integers(k, size=n)] + rng.standard_t(5, (n, d))


def tfidf(documents: int, terms: int, topics: int) -> sparse.csr_matrix:
    """Return the TF-IDF matrix of documents of 150 words, whose frequencies follow Zipf's law.

    A fifth of a document's words come from its topic's own ranking of the terms.
    """
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, terms + 1)
    ranks = rng.choice(terms, (documents, 150), p=frequencies / frequencies.sum())
    rankings = np.array([rng.permutation(terms) for _ in range(topics)])
    topical = rankings[rng.integers(topics, size=(documents, 1)), ranks]
    words = np.where(rng.random(ranks.shape) < 0.2, topical, ranks)
    cells = np.arange(documents).repeat(150), words.ravel()
    counts = sparse.csr_matrix((np.ones(words.size), cells), (documents, terms))
    return TfidfTransformer().fit_transform(counts)


def write_expression_table(path: Path, samples: int, genes: int) -> None:
    """Write a TSV file of linear-scale expression values, with one column for each sample."""
    values = np.exp(blobs(samples, genes, 4, 40) / 40 + 6)
    header = "\t".join(["id", *(f"s{i}" for i in range(samples))])
    rows = np.column_stack([np.arange(genes), values.T])
    np.savetxt(path, rows, "g%d" + "\t%.3f" * samples, header=header, comments="")


def write_cells(path: Path, cells: int, genes: int) -> None:
    """Write an .h5ad file of sparse counts, with cell types of unequal size and varying depth."""
    rng = np.random.default_rng(0)
    markers = rng.random((CELL_TYPES, genes)) < 0.02
    profiles = rng.lognormal(0, 1.5, genes) * np.where(markers, 4, 1)
    shares = 0.75 ** np.arange(CELL_TYPES)
    types = rng.choice(CELL_TYPES, cells, p=shares / shares.sum())
    # Uniform sampling from a pool that holds each gene in proportion is faster than weighted
    # sampling of every read.
    pools = np.array([rng.choice(genes, 10**6, p=each / each.sum()) for each in profiles], "i4")
    blocks = []
    for block_types in np.array_split(types, cells // 2000 + 1):
        depths = rng.lognormal(np.log(1500), 0.4, len(block_types)).astype(int)
        reads = pools[np.repeat(block_types, depths), rng.integers(10**6, size=depths.sum())]
        row_starts = np.r_[0, depths.cumsum()]
        block = sparse.csr_matrix(
            (np.ones(len(reads), "f4"), reads, row_starts), (len(block_types), genes)
        )
        block.sum_duplicates()
        blocks.append(block)
    classes = [f"type {each}" for each in types]
    AnnData(sparse.vstack(blocks), obs={"class": classes}).write_h5ad(path)
