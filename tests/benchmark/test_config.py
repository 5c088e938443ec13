import json

import numpy as np
import pytest

import kmbench
from kmbench.benchmark.config import load_config, shipped_configs
from kmbench.yaml_document import YamlDocument

BASE = "dataset: iris\nalgorithm: kmeans\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 10)
)


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        return tmp_path / "c.yaml"

    return write


def test_scalars_hold_no_surprises(file):
    text = "a: 1e-4\nb: 010\nc: no\nd: '7'\ne: 1:30\nf: 2020-01-02\ng: TRUE\nlabel: 1.10\nh:"
    assert YamlDocument.read(file(text)).content == {
        **{"a": 0.0001, "b": 10, "c": "no", "d": "7", "e": "1:30"},
        **{"f": "2020-01-02", "g": True, "label": "1.10", "h": None},
    }


def test_a_column_may_be_called_no(file, tmp_path):
    (tmp_path / "t.csv").write_text("x,y,no\n0,0,a\n0,1,a\n9,9,b\n9,8,b\n")
    config = file("dataset: {path: t.csv, label_column: no}\nalgorithm: kmeans++\ntrials: 1e1")
    assert kmbench.run(config).trials["correct"].tolist() == [4] * 10


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(file, encoding):
    text = f"# Größe\n{BASE}seed: 010\n".replace("\n", "\r\n")
    assert load_config(file(text, encoding)).settings.seed == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "k: 2\nk: 3", "line 4: 'k' is given twice"),
        (BASE + "trails: 5", "line 3: unknown key 'trails'; did you mean 'trials'"),
        ("dataset: iris\nalgorithms:\n- kmeans\n- globl-kmeans", "line 4: .*'global-kmeans'"),
        ("dataset: iris\nalgorithm: kmean", "did you mean 'kmeans'"),
        ("dataset: iris\nalgorithm:\n  name: kmeans\n  innit: forgy", "line 4: .*mean 'init'"),
        ("dataset: iris\nalgorithm:\n  name: kmeans\n  init: [forgy, x]", "line 4: kmeans: init"),
        ("dataset: iris\nalgorithm: {name: kmeans, init: [[[1], [2]]]}", "only in Python"),
        ("dataset: iris\nalgorithm: {name: kmeans, init: []}", "the list is empty"),
        ("dataset: iris\nalgorithms: [kmeans, kmeans]", "its own label"),
        ("algorithm: kmeans\ndataset: leukemia50", "line 2: .*did you mean 'leukemia-50'"),
        (BASE + "preprocess:\n- log2\n- standardze", "line 5: .*'standardize'"),
        (BASE + "preprocess: {top_variance: 50}", "steps must be in a list"),
        (BASE + "preprocess: {none: [log2]}", "without steps"),
        (BASE + "algorithms: [xmeans]", "not both"),
        (BASE + "baseline: kmean", "line 3: unknown baseline .*did you mean 'kmeans'"),
        (BASE + "k: [2, 0]", "line 3: k should be greater than or equal to 1, not 0"),
        (BASE + "trials: 1,000", "line 3: trials should be a valid integer"),
        (BASE + "trials: true", "line 3: trials should be a valid integer"),
        (BASE + "measure: acuracy", "line 3: .*did you mean 'accuracy'"),
        (BASE + "resamples: -1", "line 3: resamples"),
        (BASE + "timeout: 0", "line 3: timeout"),
        (BASE + "\tk: 2", "line 3: .*use spaces"),
        (BASE + "k: !!python/object/apply:os.getcwd []", "line 3: .*not allowed"),
        ("dataset: iris", "'algorithms' is required"),
        ("", "a config must consist of"),
        pytest.param("#" * 300_000, "at most 256 KB", id="size"),
        pytest.param("k: " + "[" * 5000, "levels deep", id="nesting"),
        pytest.param(BOMB, "aliases are expanded", id="aliases"),
        ("k: &loop [*loop]", "levels deep"),
        (BASE + "trials: 10000000\nk: [2, 3, 4]", "30,000,000 trials in total"),
        pytest.param(
            f"dataset: iris\nalgorithm: {{name: kmeans++, max_iter: {[*range(1, 200)]}, "
            f"n_local_trials: {[*range(1, 200)]}}}",
            "39,601 combinations",
            id="sweep",
        ),
    ],
)
def test_faults_are_named_with_their_place(file, text, message):
    with pytest.raises(kmbench.InputError, match=rf"c\.yaml.*{message}"):
        load_config(file(text))


def test_lists_sweep_and_entries_keep_their_own_trials(file):
    path = file("""
dataset: iris
trials: 7
algorithms:
  - &short {name: kmeans, init: [partition, forgy], trials: 3}
  - {<<: *short, init: forgy, label: f}
  - kmeans++
  - global-kmeans
""")
    entries = load_config(path).algorithms
    assert [(each.label, each.trials, each.method.uses_defaults) for each in entries] == [
        ("kmeans[init=partition]", 3, True),
        ("kmeans[init=forgy]", 3, False),
        ("f", 3, False),
        ("kmeans++", 7, True),
        ("global-kmeans", 1, True),
    ]
    assert [each.trials for each in load_config(path, trials=2).algorithms] == [2, 2, 2, 2, 1]


def test_python_may_give_centres():
    centres = kmbench.load_dataset("iris").X[[0, 50, 100]]
    result = kmbench.run({"dataset": "iris", "algorithm": {"name": "kmeans", "init": centres}})
    assert result.trials["correct"].tolist() == [134]
    assert np.array_equal(result.manifest["config"]["algorithms"][0]["init"], centres)


@pytest.mark.parametrize("name", shipped_configs())
def test_a_resolved_config_is_the_same_config(name):
    resolved = load_config(name).as_config()
    assert load_config(resolved).as_config() == resolved


def test_a_name_cannot_lead_out_of_the_results_folder(tmp_path):
    (tmp_path / "...yaml").write_text(BASE)
    assert load_config(tmp_path / "...yaml").name in ("config", "yaml")  # by Python's version


def test_no_break_spaces_and_a_quoted_timeout_change_nothing(tmp_path):
    clean = "dataset: iris\ntimeout: 2.5\nk: [2, 3]\nalgorithms:\n  - kmeans\n"
    pasted = clean.replace(" ", "\N{NO-BREAK SPACE}").replace("2.5", '"2.5"')
    configs = []
    for text in clean, pasted:
        (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
        configs.append(load_config(tmp_path / "c.yaml").as_config())
    assert configs[0] == configs[1]


@pytest.mark.parametrize("config", [np.eye(3), [[1, 2], [3, 4]], None])
def test_data_in_place_of_a_config_is_refused_with_an_example(config):
    with pytest.raises(kmbench.InputError, match='"dataset": X'):
        kmbench.run(config)


@pytest.mark.parametrize(
    "values", [(2, 3), range(2, 4), np.arange(2, 4), [np.int64(2), np.uint8(3)]], ids=repr
)
def test_python_sequences_count_as_lists(values):
    def loaded(values, names, number):
        algorithms = {"name": names, "n_init": values, "max_iter": number, "trials": number}
        datasets = [{"name": "blobs", "d": values, "k": number}, {"name": "iris", "k": values}]
        config = {"dataset": datasets, "k": values, "algorithms": algorithms, "seed": number}
        return json.dumps(load_config(config).as_config())

    names = ["kmeans", "hartigan"]
    assert loaded(values, np.array(names), np.int32(5)) == loaded([2, 3], names, 5)


@pytest.mark.parametrize("k, message", [(range(0), "empty"), (range(1, 10**30), "at most")])
def test_an_empty_or_huge_range_is_refused(k, message):
    with pytest.raises(kmbench.InputError, match=message):
        load_config({"dataset": "iris", "algorithm": "kmeans", "k": k})
