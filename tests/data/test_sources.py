import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kmbench import InputError, load_dataset
from kmbench.data.sources import resolve
from kmbench.shipped_files import DATASETS


@pytest.mark.parametrize(
    ("name", "shape", "total", "classes"),
    [
        ("golub", (72, 5327), 343502092, [25, 47]),
        ("leukemia-50", (72, 50), 5912090, [25, 47]),
        ("leukemia-3859", (72, 3859), 218756734, [25, 47]),
        ("colon-2000", (62, 2000), 50069500.3061, [22, 40]),
        ("breast-wisconsin", (699, 9), 19670, [241, 458]),
        ("iris", (150, 4), 2078.7, [50, 50, 50]),
    ],
)
def test_builtin_sets(name, shape, total, classes):
    data = load_dataset(name)
    assert (data.X.shape, sorted(Counter(data.y).values())) == (shape, classes)
    assert np.nansum(data.X) == pytest.approx(total, abs=1e-3)
    assert data.builtin and data.X.flags.c_contiguous
    assert data.study == ("golub" if shape[0] == 72 else name)


def test_wisconsin_keeps_its_repeated_ids():
    ids = pd.read_csv(DATASETS / "breast-wisconsin.csv", dtype=str)["sample"].tolist()
    assert load_dataset("breast-wisconsin").samples == ids
    assert len(set(ids)) < len(ids)


def test_the_studies_read_the_same_as_files():
    studies = resolve("cancer-13", Path())
    assert len(studies) == 13
    for study in studies:
        data, file = study.load(), load_dataset(DATASETS / "cancer" / f"{study.name}.csv.gz")
        assert np.array_equal(data.X, file.X) and np.array_equal(data.y, file.y)
        assert (data.samples, data.features) == (file.samples, file.features)


def test_bundled_sets_need_no_heavy_import():
    code = (
        "import sys, kmbench.data.steps; kmbench.load_dataset('leukemia-3859');"
        "sys.exit(bool({'sklearn', 'scipy', 'numba', 'pyarrow.csv', 'bs4'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", ["blobs", "subspaces", "counts"])
def test_generators_are_seeded(name):
    first, again, other = (load_dataset(name, n=30, d=6, k=3, seed=seed) for seed in (1, 1, 2))
    assert first.X.shape == (30, 6) and Counter(first.y) == dict.fromkeys("123", 10)
    assert np.array_equal(first.X, again.X) and not np.array_equal(first.X, other.X)


def test_generators_have_their_stated_shape():
    flat = load_dataset("subspaces")
    spreads = np.sqrt(np.linalg.eigvalsh(np.cov(flat.X[flat.y == "1"].T)))
    assert spreads == pytest.approx([0.05] * 4 + [1] * 6, rel=0.3)
    clean, dirty = load_dataset("blobs"), load_dataset("blobs", outliers=5)
    assert (clean.X != dirty.X).any(axis=1).sum() == 5 and set(clean.y) == set(dirty.y)
    counts = load_dataset("counts").X
    assert (counts == counts.round()).all() and counts.sum(1).max() > 5 * counts.sum(1).min()


def test_a_source_survives_its_config(tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).touch()
    for entry in ("iris", {"name": "blobs", "n": 9}, {"path": "a.csv", "labels": "b.csv"}):
        [source] = resolve(entry, tmp_path)
        assert resolve(json.loads(json.dumps(source.as_config())), Path()) == [source]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("lukemia-50", "did you mean 'leukemia-50'"),
        ("absent.csv", "no such file"),
        (3, "a name, a path or a mapping"),
        ({"name": "iris", "drop": "a"}, "do not apply: drop"),
        ({"name": "blobs", "n": 0}, "greater than 0"),
        ({"name": "blobs", "outlier": 1}, "did you mean 'outliers'"),
        ({"path": __file__, "samples_in": "cols"}, "'rows' or 'columns'"),
        ({"path": __file__, "label_col": "a"}, "did you mean 'label_column'"),
    ],
)
def test_bad_entries(entry, message):
    with pytest.raises(InputError, match=message):
        resolve(entry, Path())
