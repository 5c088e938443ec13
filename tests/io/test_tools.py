"""Tables as other programs write them, around the same four samples of three genes."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import io, sparse

from kmbench import InputError, load_dataset

R = Path(__file__).parent / "r"
X = np.array([[1.5, 2, 0], [4, 5, 6], [7, 0, 9], [10, 11, 13]])
Y = ["A", "A", "B", "B"]
FRAME = pd.DataFrame(X, ["s1", "s2", "s3", "s4"], ["g1", "g2", "g3"])
SHEET = "id,kind\ns4,B\ns1,A\ns3,B\ns2,A\n"


def genes(others, sample="{}"):
    """Genes in rows: some other columns of numbers, and then the samples."""
    before = pd.DataFrame(dict.fromkeys(others, (0.25, 3, 1)), FRAME.columns)
    return before.join(FRAME.T.rename(columns=sample.format)).to_csv(index_label="gene")


@pytest.mark.parametrize("name", ["triplets", "by_row", "dense", "text", "logical", "pattern"])
def test_rs_kinds_of_matrix(name):
    data = load_dataset(R / "matrices.rds", table=name, samples_in="columns")
    assert data.X.tolist() == (X > 0 if name in ("logical", "pattern") else X).tolist()
    assert (data.samples, data.features) == (list(FRAME.index), list(FRAME))


@pytest.mark.parametrize(
    ("name", "table"), [("classed.rds", None), ("described.RData", "counts"), ("two_ys.rds", None)]
)
def test_r_keeps_its_numbers_and_finds_their_labels(name, table):
    data = load_dataset(R / name, table=table)
    assert (data.X.tolist(), list(data.y)) == (X.tolist(), Y)


def test_an_oversized_sequence_is_refused_before_it_is_expanded():
    with pytest.raises(InputError, match="1,000,000,000 cells"):
        load_dataset(R / "sequence.rds")


def test_pandas_stacked_indexes_are_not_features(load):
    frame = FRAME.assign(label=Y, **{"Unnamed: 0": [3, 5, 8, 9], "Unnamed: 0.1": [4, 7, 11, 20]})
    assert load(frame.to_csv(index=False)).X.tolist() == X.tolist()


def test_spectronauts_filtered_values_are_missing(load):
    content = "protein,a,b\np1,1,Filtered\np2,3,Filtered\np3,4,Filtered\np4,5,Filtered\np5,6,2\n"
    data = load(content, samples_in="columns")
    assert (data.samples, np.isnan(data.X).sum()) == (["a", "b"], 4)


def test_a_matrix_of_numeric_strings_is_numeric(tmp_path):
    np.save(tmp_path / "a.npy", X.astype(str))
    assert load_dataset(tmp_path / "a.npy", samples_in="rows").X.tolist() == X.tolist()


def test_parquets_numeric_strings_and_categories_are_numbers_only_if_kept(tmp_path):
    FRAME.astype({"g2": str, "g3": "category"}).assign(label=Y).to_parquet(tmp_path / "a.parquet")
    assert load_dataset(tmp_path / "a.parquet").features == ["g1"]
    data = load_dataset(tmp_path / "a.parquet", keep=["g2", "g3"])
    assert (data.X.tolist(), data.categories) == (X.tolist(), {})


def test_a_pickled_vector_is_named_with_its_remedy(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=np.array(Y, object))
    with pytest.raises(InputError, match=r"y holds pickled.*astype\(str\)"):
        load_dataset(tmp_path / "a.npz")


def test_a_cell_array_of_matrices_is_refused_as_such(tmp_path):
    io.savemat(tmp_path / "a.mat", {"X": np.array([X, X[:, :2], None], object)[:2]})
    with pytest.raises(InputError, match="cell array holds matrices"):
        load_dataset(tmp_path / "a.mat", samples_in="rows")


def test_a_worksheets_stray_format_and_errors(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1.5, "#REF!"], [2.5, 3]):
        book.active.append(row)
    book.active.cell(40_000, 16_384).number_format = "0.0"
    book.save(tmp_path / "a.xlsx")
    data = load_dataset(tmp_path / "a.xlsx", samples_in="rows")
    np.testing.assert_array_equal(data.X, [[1.5, np.nan], [2.5, 3]])
    for row in range(4, 100):
        book.active.cell(row, 16_384, 1)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="stray cells"):
        load_dataset(tmp_path / "a.xlsx", samples_in="rows")


def test_barcodes_name_the_cells_without_a_list_of_genes(tmp_path):
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(X.T))
    (tmp_path / "barcodes.tsv").write_text("s1\ns2\ns3\ns4\n")
    (tmp_path / "sheet.csv").write_text(SHEET)
    assert list(load_dataset(tmp_path, labels=tmp_path / "sheet.csv").y) == Y


def test_rows_below_a_mean_are_not_samples(load):
    summary = FRAME.agg(["mean", "std", "min", "max"])
    content = pd.concat([FRAME.rename({"s4": "SE"}), summary]).to_csv()
    assert load(content, samples_in="rows").samples == ["s1", "s2", "s3", "SE"]


def test_a_second_row_of_names_is_not_a_gene(load):
    header, body = genes([]).split("\n", 1)
    content = f"{header}\nComposite Element REF{',Beta_value' * 4}\n{body}"
    assert load(content, sheet=SHEET).X.tolist() == X.tolist()


@pytest.mark.parametrize(
    "others",
    [
        "baseMean log2FoldChange lfcSE stat pvalue padj",
        "logFC AveExpr t P.Value adj.P.Val B",
        "logFC logCPM F PValue FDR",
        "mz mzmin rt npeaks",
        "s1_detP s2_detP s3_detP s4_detP",
    ],
)
def test_statistics_are_not_samples(load, others):
    assert load(genes(others.split()), samples_in="columns").X.tolist() == X.tolist()


def test_a_sample_may_be_called_b(load):
    assert load("gene,length,B,T\ng1,9,1,2\ng2,8,3,5\n", samples_in="columns").samples == ["B", "T"]


@pytest.mark.parametrize(
    ("others", "sample", "pattern"),
    [
        (["N.Sequences"], "D:\\runs\\{}.raw", "*.raw"),  # DIA-NN
        (["PG.MolecularWeight"], "[1] {}.raw.PG.Quantity", "*.PG.Quantity"),  # Spectronaut
        (["MW [kDa]", "# PSMs"], "Abundance: {}", "Abundance: *"),  # Proteome Discoverer
    ],
)
def test_a_column_pattern_selects_the_samples_and_joins_their_stems(load, others, sample, pattern):
    data = load(genes(others, sample), columns=pattern, sheet=SHEET)
    assert (data.X.tolist(), list(data.y)) == (X.tolist(), Y)


@pytest.mark.parametrize(
    "names", ["TPM,pme_TPM", "FPKM,FPKM_conf_lo", "read_count,reads_per_million_miRNA_mapped"]
)
def test_one_samples_output_is_refused(load, names):
    with pytest.raises(InputError, match="for a single sample"):
        load(f"gene,{names}\ng1,1,2\ng2,3,5\n", samples_in="columns")


def test_measurements_may_have_a_quantifiers_names(load):
    data = load("length,ratio,class\n1.5,2,A\n4,5,A\n7,0,B\n10,11,B\n")
    assert data.X.tolist() == X[:, :2].tolist()


def test_htseq_counters_as_r_renames_them(load):
    data = load(",s1,s2\ng1,1,2\ng2,3,5\nX__no_feature,70,90\nX__ambiguous,40,20\n")
    assert data.features == ["g1", "g2"]
