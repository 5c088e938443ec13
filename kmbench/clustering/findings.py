"""From the run of `cluster` to its findings: k, the clusters, and what describes them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kmbench.clustering import associations as sheet
from kmbench.clustering import markers
from kmbench.clustering import sample_checks as checks
from kmbench.clustering.choose_k import choose_k
from kmbench.clustering.model import Model
from kmbench.clustering.null_test import gaussian_test, tested_points
from kmbench.clustering.pictured import Pictured
from kmbench.clustering.sweep import Sweep, confidence, sweep_of
from kmbench.core.dataset import Dataset
from kmbench.core.result import Result
from kmbench.data.fitted import ExpressionNormaliser
from kmbench.data.recipes import Preprocessed
from kmbench.errors import InputError, counted
from kmbench.numerics.scaling import nearest_centres

TESTED_COMPONENTS = 5
FAITHFUL = 0.9  # the share of the samples that the model should put in their own cluster
MOST_DRAWN_COLUMNS = 7  # of the sample sheet


@dataclass(frozen=True)
class Clustering:
    """The data that the analysis of a run of `cluster` needs."""

    samples: list[str]  # all those of the file
    used: np.ndarray  # the positions of those that are not empty, which all else is about
    raw: Dataset  # those samples, as they were read
    preprocessed: Preprocessed
    points: np.ndarray  # the prepared samples, on their leading components if they have many
    draws: np.ndarray  # draws x the positions of their samples


def add_findings(clustering: Clustering, result: Result) -> Result:
    """Return the result with the choice of k in its manifest, and the clusters in its tables."""
    preprocessed, config = clustering.preprocessed, result.manifest["config"]
    data = preprocessed.complete
    if len(failures := result.trials.dropna(subset="message")):
        algorithm, k, message = failures[["algorithm", "k", "message"]].iloc[0]
        raise InputError(f"{algorithm} failed on {data.name} at k = {k}: {message}")
    sweep = sweep_of(result.rows, clustering.points, clustering.draws)
    tested = tested_points(clustering.raw, preprocessed, clustering.points, config["seed"])
    test = gaussian_test(tested.points, config["k_max_tried"], config["alpha"], config["seed"])
    choice = choose_k(sweep, test, tested)
    k = config["k"] or choice.k
    labels, model = sweep.labels[k], Model.of(clustering.raw, preprocessed, sweep.labels[k])
    leading = sorted({k, *choice.runners_up}) if k > 1 else [k]
    votes = {each: sweep.votes(each) for each in leading}
    confidences = confidence(labels, votes[k])

    depths = checks.depths(preprocessed)
    columns, known_class = sheet.sheet_of(data)
    columns = depths | checks.gaps(clustering.raw) | columns
    components, explained = (each[..., :TESTED_COMPONENTS] for each in preprocessed.components)
    ties = sheet.associations(columns, labels, components)
    groups = _groups(columns, ties)
    drawn = dict(
        sorted(groups.items(), key=lambda item: item[0] != known_class)[:MOST_DRAWN_COLUMNS]
    )

    described = markers.described_rows(preprocessed, labels)
    values = markers.comparable(preprocessed, described)
    found = markers.markers(values, labels[described])
    pictured = Pictured(described, values, labels, confidences, clustering.used)
    tables = {
        "assignments": _assignments(clustering, sweep, k, confidences),
        "sweep": sweep.curves.reset_index(),
        "markers": found.reset_index(drop=True),
        "crosstabs": sheet.crosstabs(groups if k > 1 else {}, labels),
        "associations": ties,
        **pictured.tables(components, found, drawn, votes),
    }
    manifest = {
        "k": k,
        "recommended_k": choice.k,
        "sureness": choice.sureness,
        "runners_up": choice.runners_up,
        "reasons": choice.reasons,
        "warnings": _warnings(clustering, labels, depths, model),
        "p_no_clusters": test.p,
        "null_clouds": test.clouds,
        "drawn_samples": clustering.draws.shape[1],
        **_about_treatment(preprocessed),
        "depths": {name: each.quantile([0, 0.5, 1]).tolist() for name, each in depths.items()},
        "marker_scale": values.scale,
        "marker_samples": len(described),
        "explained": explained.tolist(),
        "known_class": known_class,
        "drawn_columns": {
            name: list(map(str, each.cat.categories)) for name, each in drawn.items()
        },
    }
    return replace(
        result, manifest=result.manifest | manifest, tables=tables, model=model.as_stored()
    )


def _about_treatment(preprocessed: Preprocessed) -> dict[str, Any]:
    data, profiles = preprocessed.complete, preprocessed.fitted_step(ExpressionNormaliser)
    return {
        "read": data.describe(),
        "clustered": " with ".join(map(counted, data.X.shape, ("sample", "feature"))),
        "scale": profiles.kind if profiles else None,
        "preprocess": preprocessed.name,
        "preprocessing": preprocessed.statement,
        "done": preprocessed.all_done,
        "steps": [step.as_config() for step in preprocessed.steps],
    }


def _warnings(
    clustering: Clustering, labels: np.ndarray, depths: dict[str, pd.Series], model: Model
) -> list[str]:
    preprocessed = clustering.preprocessed
    empty = np.delete(np.array(clustering.samples, object), clustering.used).tolist()
    outlying = checks.outliers(preprocessed.components[0], labels)
    warnings = checks.sample_warnings(clustering.raw.samples, empty, depths, outlying)
    nearest = nearest_centres(preprocessed.prepared.X, model.centres)
    if (share := (nearest == labels)[labels >= 0].mean()) < FAITHFUL:
        warnings.append(
            f"Only {share:.0%} of the samples are nearest to their own cluster's centre, "
            "so kmbench predict, which goes by the centres, does not suit this algorithm."
        )
    return warnings


def _assignments(
    clustering: Clustering, sweep: Sweep, k: int, confidences: np.ndarray
) -> pd.DataFrame:
    columns = {"cluster": sweep.labels[k], "confidence": confidences}
    columns |= {f"k{each}": labels for each, labels in sweep.labels.items() if each > 1}
    table = pd.DataFrame(columns, clustering.used)
    table = table.reindex(range(len(clustering.samples)), fill_value=-1)
    table["confidence"] = table["confidence"].clip(0)
    table.insert(0, "sample", clustering.samples)
    return table


def _groups(columns: dict[str, pd.Series], ties: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the columns that have few enough values to tabulate, the most associated first."""
    with_clusters_first = ties.sort_values("with", key=lambda x: x != sheet.CLUSTERS, kind="stable")
    associated = with_clusters_first[with_clusters_first["adjusted_p"] < sheet.LEVEL]
    names = dict.fromkeys([*associated["column"], *with_clusters_first["column"]])
    groups = {name: sheet.groups_of(columns[name]) for name in names}
    return {name: each for name, each in groups.items() if each.nunique() <= sheet.MOST_LEVELS}
