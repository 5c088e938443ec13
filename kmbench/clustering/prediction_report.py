"""The report of `kmbench predict`."""

import pandas as pd

from kmbench.clustering.associations import MOST_LEVELS
from kmbench.clustering.prediction import Prediction
from kmbench.errors import counted
from kmbench.report.blocks import Block, Table, Text, decimals, nonempty, whole

MANY_UNPLACED = 0.25  # a share of the samples that calls for an explanation


def report_of(prediction: Prediction, read: str) -> list[Block]:
    table = prediction.assignments
    unplaced = int((table["cluster"] < 0).sum())
    answer = (
        f"{len(table) - unplaced:,} of {counted(len(table), 'sample')} joined a cluster of "
        f"{prediction.clustered} (k = {prediction.k})."
    )
    if unplaced:
        answer += f" The cluster -1 marks the {unplaced:,} that did not fit."
    found = (
        f"Found {prediction.features_found:,} of the "
        f"{counted(prediction.features_used, 'feature')} that the model uses."
    )
    doubt = (
        "Warning: many samples fit no cluster. They may be of another tissue, platform or unit, "
        "or the features' ids may be out of step with their values."
    )
    confidences = table.groupby("cluster")["confidence"]
    columns = {
        "Cluster": map(str, confidences.groups),
        "Samples": map(whole, confidences.size()),
        "Mean confidence": map(decimals, confidences.mean()),
    }
    return nonempty(
        Text(answer, lead=True),
        Text(doubt if unplaced > MANY_UNPLACED * len(table) else ""),
        Text(read),
        Text(found),
        Table.of("Clusters", columns),
        *_agreement(prediction),
    )


def _agreement(prediction: Prediction) -> list[Block]:
    if not (scores := prediction.agreement):
        return []
    counts = pd.crosstab(prediction.classes, prediction.assignments["cluster"].to_numpy())
    rows = [[str(name), *map(whole, line)] for name, line in counts.iterrows()]
    headings = ["Class", *(f"Cluster {cluster}" for cluster in counts)]
    return [
        Table("Clusters by known class", headings, rows if len(rows) <= MOST_LEVELS else []),
        Text(
            f"Agreement with the known classes: ARI {scores['ari']:z.2f}; "
            f"{scores['accuracy']:.1%} right when clusters are matched to classes one to one."
        ),
    ]
