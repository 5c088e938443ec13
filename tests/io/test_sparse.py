"""Each format holds the same counts of six cells, and gives them without making them dense."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from kmbench import InputError, load_dataset

anndata = pytest.importorskip("anndata")
h5py = pytest.importorskip("h5py")

X = np.random.default_rng(0).poisson(0.6, (6, 5))
CELLS = [f"AAC{letter}-1" for letter in "ACGTNK"]
GENES = [f"ENSG{j}" for j in range(5)]
# 10x lists an antibody among the genes.
WITH_ANTIBODY = sparse.csc_array(np.vstack([X.T, np.full(6, 99)]))
FEATURES = {
    "id": [*GENES, "CD3"],
    "name": list("abcdef"),
    "feature_type": ["Gene Expression"] * 5 + ["Antibody Capture"],
}


def write_folder(path, prefix=""):
    path.mkdir()
    with gzip.open(path / f"{prefix}matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, WITH_ANTIBODY)
    for name, columns in (("features", FEATURES), ("barcodes", CELLS)):
        file = path / f"{prefix}{name}.tsv.gz"
        pd.DataFrame(columns).to_csv(file, sep="\t", header=False, index=False)


def write_h5(path):
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{name}"] = getattr(WITH_ANTIBODY, name)
        file["matrix/barcodes"] = np.array(CELLS, "S")
        for name, values in FEATURES.items():
            file[f"matrix/features/{name}"] = np.array(values, "S")


def write_h5ad(path):
    obs, var = (pd.DataFrame(index=pd.Index(names, object)) for names in (CELLS, GENES))
    data = anndata.AnnData(sparse.csc_matrix(X), obs, var)
    data.raw = data
    data = data[:, :2].copy()
    data.obsm["X_pca"] = X[:, :3] / 2
    data.write_h5ad(path)


WRITERS = {
    "folder": (write_folder, None),
    "from-geo": (lambda path: write_folder(path, "GSM1_"), None),
    "a.h5": (write_h5, None),
    "a.h5ad": (write_h5ad, "raw"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_single_cell_formats(tmp_path, name):
    write, table = WRITERS[name]
    write(tmp_path / name)
    data = load_dataset(tmp_path / name, table=table, sparse=True)
    assert data.X.format == "csr" and data.X.toarray().tolist() == X.tolist()
    assert (data.samples, data.features) == (CELLS, GENES)
    assert load_dataset(tmp_path / name, table=table).X.tolist() == X.tolist()


def test_cells_are_dropped_and_labelled_by_their_barcodes(tmp_path):
    write_folder(tmp_path / "run")
    pd.DataFrame({"barcode": CELLS, "type": list("TTBBNN")})[::-1].to_csv(tmp_path / "types.csv")
    data = load_dataset(tmp_path / "run", labels=tmp_path / "types.csv", drop=[CELLS[0], GENES[0]])
    assert (data.X.tolist(), list(data.y)) == (X[1:, 1:].tolist(), list("TBBNN"))
    assert list(data.feature_annotations.symbol) == list("bcde")
    assert "Antibody Capture" in data.describe()
    assert load_dataset(tmp_path / "run", table="Antibody Capture").features == ["CD3"]


def test_an_embedding_can_be_chosen(tmp_path):
    write_h5ad(tmp_path / "a.h5ad")
    for name in ("X_pca", "obsm/X_pca"):
        data = load_dataset(tmp_path / "a.h5ad", table=name)
        assert (data.X.tolist(), data.samples) == ((X[:, :3] / 2).tolist(), CELLS)


@pytest.mark.filterwarnings("ignore")
def test_an_h5ad_of_the_first_layout(tmp_path):
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        file["X"] = X.astype("f4")
        for name, ids in (("obs", CELLS), ("var", GENES)):
            file[name] = np.array([(each,) for each in ids], [("index", "S9")])
    data = load_dataset(tmp_path / "a.h5ad")
    assert (data.X.tolist(), data.samples, data.features) == (X.tolist(), CELLS, GENES)


@pytest.mark.parametrize("name", ["a.npz", "a.mtx", "a.mat", "a.arff"])
def test_the_limit_counts_stored_values(tmp_path, monkeypatch, name):
    matrix = sparse.eye_array(50, format="csr")
    sparse.save_npz(tmp_path / "a.npz", matrix)
    io.mmwrite(tmp_path / "a.mtx", matrix)
    io.savemat(tmp_path / "a.mat", {"X": matrix})
    lines = [f"@attribute a{j} real" for j in range(50)] + ["@data"]
    (tmp_path / "a.arff").write_text("\n".join(lines + [f"{{{j} 1}}" for j in range(50)]))
    monkeypatch.setattr("kmbench.numerics.matrices.MAX_CELLS", 100)
    with pytest.raises(InputError, match="sparse=True"):
        load_dataset(tmp_path / name, samples_in="rows")
    assert load_dataset(tmp_path / name, samples_in="rows", sparse=True).X.sum() == 50
    monkeypatch.setattr("kmbench.numerics.matrices.MAX_CELLS", 49)
    with pytest.raises(InputError, match="limit is 49"):
        load_dataset(tmp_path / name, samples_in="rows", sparse=True)


def test_a_folder_must_be_complete(tmp_path):
    with pytest.raises(InputError, match=r"no matrix\.mtx"):
        load_dataset(tmp_path)
    write_folder(tmp_path / "run")
    (tmp_path / "run" / "barcodes.tsv.gz").write_bytes(gzip.compress(b"A\nB\n"))
    with pytest.raises(InputError, match="lists 2 barcodes"):
        load_dataset(tmp_path / "run")
