"""Every method gives the labels that version 0.1.0 gave, or that CHANGELOG.md announced."""

import json
from pathlib import Path

import numpy as np
import pytest

import kmbench
from kmbench.core.problem import Problem
from kmbench.engine.seeds import trial_seeds
from kmbench.methods.registry import find

LINES = Path(__file__).with_name("labels.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]


def title(case):
    return "-".join(map(str, [case["dataset"]["name"], *case["algorithm"].values()]))


@pytest.mark.parametrize("case", CASES, ids=title)
def test_labels_are_those_of_the_release(case):
    options, given = dict(case["dataset"]), dict(case["algorithm"])
    problem = Problem(kmbench.load_dataset(options.pop("name"), **options).X)
    method = find(given.pop("name")).configure(given)
    method.check(problem, case["k"])
    trials = method.fit(problem, case["k"], trial_seeds(7, 0, 1 if method.deterministic else 4))
    # A base-36 digit for each sample, or "-" for an outlier.
    expected = [[-1 if digit == "-" else int(digit, 36) for digit in row] for row in case["labels"]]
    np.testing.assert_array_equal(trials.labels, expected)
