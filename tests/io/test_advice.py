"""The advice in each error message works as written, in Python, in a config and in a command."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import yaml

from kmbench import InputError, load_dataset
from kmbench.cli import invoke
from kmbench.data.sources import resolve

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)).round(2), columns=list("abc"))
LABELLED = FRAME.assign(label=["A", "B"] * 10)
GENES = FRAME.assign(gene=[f"g{i}" for i in range(20)])
ROWS, COLUMNS = {"samples_in": "rows"}, {"samples_in": "columns"}


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


# name: the file, a sheet or None, and the options that are given already
REFUSED = {
    "orientation": ("gene,s1,s2\ng1,1,2\ng2,3,5\n", None, {}),
    "header": ("country,1990,2000\ng1,0.5,1.5\ng2,3.5,4.5\n", None, ROWS),
    "decimal": ("a;b\n1,234;5\n2;6\n", None, ROWS),
    "hidden ids": (csv(FRAME.assign(a=range(500, 520))), None, ROWS),
    "ids without a header": (csv(FRAME.assign(a=range(500, 520)), header=False), None, ROWS),
    "hidden classes": (csv(FRAME.assign(**{"12e3": [2, 4] * 10})), None, ROWS),
    "row numbers": (csv(LABELLED.assign(q=range(20), r=range(1, 21))), None, {}),
    "coded classes": (csv(LABELLED.assign(**{"it's": [0, 1] * 10})), None, {}),
    "two labels": (csv(LABELLED.assign(target=["x", "y"] * 10)), None, {}),
    "no label": ("id,a,class\n1,5,?\n2,6,\n", None, ROWS | {"label_column": "class"}),
    "no id matches": ("gene,s1,s2\ng1,1,2\n", "id,kind\nt1,A\nt2,B\n", COLUMNS),
    "no ids to match": ("1.5,2\n3,4\n5,7\n", "id,kind\nt1,A\nt2,B\nt3,B\n", ROWS),
    "shared prefix": ("gene,p1-a,p1-b,p2-a\ng1,1,2,3\n", "id,kind\np1,A\np2,B\n", {}),
    "unlike the samples": (csv(GENES.assign(**{"it's big": range(900, 940, 2)})), None, COLUMNS),
    "several quantities": ("gene,A_TPM,B_TPM,A_FPKM,B_FPKM\ng1,1,2,3,4\ng2,5,6,7,9\n", None, {}),
}


@pytest.fixture(params=REFUSED)
def refused(request, tmp_path):
    content, sheet, options = REFUSED[request.param]
    (tmp_path / "a.csv").write_text(content)
    if sheet:
        (tmp_path / "sheet.csv").write_text(sheet)
        options = options | {"labels": str(tmp_path / "sheet.csv")}
    return str(tmp_path / "a.csv"), options


def advice_in(message, with_value):
    pieces = [piece for piece in re.findall("`(.*?)`", message) if re.search(with_value, piece)]
    assert pieces, message
    return pieces


def test_in_python(refused):
    path, options = refused
    with pytest.raises(InputError) as error:
        load_dataset(path, **options)
    for advice in advice_in(str(error.value), "="):
        assert load_dataset(path, **options | eval(f"dict({advice})")).X.size


def test_in_a_config(refused, tmp_path):
    path, options = refused
    with pytest.raises(InputError) as error:
        resolve({"path": path, **options}, tmp_path)[0].load()
    for advice in advice_in(str(error.value), ": "):
        entry = {"path": path, **options, **yaml.safe_load(advice)}
        assert resolve(entry, tmp_path)[0].load().X.size


def test_on_the_command_line(refused, capsys):
    path, options = refused
    command = ["inspect", path, *(f"--{k.replace('_', '-')}={v}" for k, v in options.items())]
    assert invoke(command) == 2
    for advice in advice_in(capsys.readouterr().err, " |header"):
        assert invoke([*command, *shlex.split(advice)]) == 0
