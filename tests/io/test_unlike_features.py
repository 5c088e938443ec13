"""A feature far outside a log-like scale stops the run, and a dominant gene does not."""

import numpy as np
import pandas as pd
import pytest

from kmbench import InputError, load_dataset
from kmbench.data.builtin import BUILTIN
from kmbench.io.infer.unlike_features import unlike_features
from tests.external import EXTERNAL

RNG = np.random.default_rng(0)
N_SAMPLES = 12
COUNTS = RNG.poisson(RNG.lognormal(4, 1.5, 300) * RNG.uniform(0.5, 2, (N_SAMPLES, 300)))
LOGS = np.log2(COUNTS + 1).round(3)
SCALES = {
    "log": LOGS,
    "log with zeros": LOGS * (RNG.random(LOGS.shape) < 0.2),
    "log with missing values": np.where(RNG.random(LOGS.shape) < 0.2, np.nan, LOGS),
    "standardised": RNG.normal(size=LOGS.shape).round(3),
}
METADATA = {"depth": RNG.integers(2e7, 5e7, N_SAMPLES), "years": RNG.integers(40, 80, N_SAMPLES)}


def frame(values, **others):
    return pd.DataFrame(values).rename(index="S{}".format, columns="g{}".format).assign(**others)


@pytest.mark.parametrize("samples_in", ["rows", "columns"])
@pytest.mark.parametrize("scale", SCALES)
def test_sample_metadata_is_named_and_can_be_dropped_or_kept(load, scale, samples_in):
    table = frame(SCALES[scale], **METADATA)
    content = (table if samples_in == "rows" else table.T).to_csv()
    with pytest.raises(InputError, match="values of 'depth', 'years' are far larger"):
        load(content, samples_in=samples_in)
    assert len(load(content, samples_in=samples_in, drop=list(METADATA)).features) == 300
    assert len(load(content, samples_in=samples_in, keep=list(METADATA)).features) == 302


def test_an_unnamed_row_can_be_kept(load):
    content = frame(LOGS, depth=METADATA["depth"]).T.to_csv(index=False)
    with pytest.raises(InputError, match="'row 302'"):
        load(content, samples_in="columns")
    assert len(load(content, samples_in="columns", keep="row 302").features) == 301


def test_a_data_frame_is_checked_but_an_array_is_not(tmp_path):
    table = frame(LOGS, **METADATA)
    with pytest.raises(InputError, match="'depth'"):
        load_dataset(table)
    np.save(tmp_path / "a.npy", table.to_numpy())
    assert load_dataset(table.to_numpy()).X.shape == table.shape
    assert load_dataset(tmp_path / "a.npy", samples_in="rows").X.shape == table.shape


@pytest.mark.parametrize("total", [None, 100, 10**4, 10**6])
@pytest.mark.parametrize("counts", [COUNTS, RNG.binomial(COUNTS, 0.005)], ids=["deep", "shallow"])
def test_a_dominant_gene_is_accepted(counts, total):
    X = np.column_stack([counts, 20 * counts.sum(axis=1)]).astype(float)
    X = X * total / X.sum(axis=1, keepdims=True) if total else X
    assert not unlike_features(X).any() and not unlike_features(np.log2(X + 1)).any()


def test_read_totals_are_found_among_skewed_values():
    X = np.column_stack([RNG.exponential(size=LOGS.shape), METADATA["depth"]])
    assert np.flatnonzero(unlike_features(X)).tolist() == [300]


def test_a_narrow_table_may_mix_units():
    assert len(load_dataset(frame(LOGS[:, :20], **METADATA)).features) == 22


@pytest.mark.parametrize("name", BUILTIN)
def test_no_bundled_data_set_is_stopped(name):
    assert not unlike_features(load_dataset(name).X).any()


@pytest.mark.parametrize("path", sorted(EXTERNAL.glob("studies/*.npz")), ids=lambda p: p.stem)
def test_no_real_study_is_stopped(path):
    with np.load(path) as study:
        assert not unlike_features(study["X"]).any()
