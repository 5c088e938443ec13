"""From a finished sweep to a `ClusterResult`: choosing k and describing the clusters."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

import kmbench
from kmbench.clustering import associations as sheet
from kmbench.clustering.choose_k import choose_k, with_rare_groups
from kmbench.clustering.markers import MarkerData, find_markers, heat_map_markers, marker_data
from kmbench.clustering.model import Model, fit_model
from kmbench.clustering.null_test import NullTestInput, gaussian_test
from kmbench.clustering.result import (
    ClusterPlotData,
    ClusterResult,
    DataSummary,
    PlottedSamples,
    Procedure,
)
from kmbench.clustering.sample_checks import (
    Cohort,
    depths,
    find_rare_groups,
    missing_counts,
    sample_warnings,
)
from kmbench.clustering.settings import ClusterSettings
from kmbench.clustering.sweep import Sweep, assignment_confidence, with_extra_clusters
from kmbench.core.dataset import Dataset
from kmbench.core.disclosure import rounded, z_scores_of_own_pool
from kmbench.core.method import Method
from kmbench.data.fitted import BatchCentring, ExpressionNormaliser, group_means, sheet_column
from kmbench.data.recipes import Map, Preprocessed, preprocess
from kmbench.errors import counted
from kmbench.numerics.matrices import to_dense
from kmbench.numerics.nearest import nearest_centres
from kmbench.report.figures.style import evenly_spaced
from kmbench.runner.jobs import as_stored

TESTED_COMPONENTS = 5  # principal components that the sample sheet is tested against
MIN_REPRODUCED = 0.9  # the fraction of the samples that should be nearest to their own centre
MAX_PLOTTED_COLUMNS = 7  # of the sample sheet
MAX_SCATTER_SAMPLES = 1500  # more points would hide each other
MAX_HEAT_MAP_SAMPLES = 300


def analyse(
    cohort: Cohort,
    sweep: Sweep,
    tested: NullTestInput,
    settings: ClusterSettings,
    method: Method | None,
    genes: Dataset | None,
    map_on_threads: Map,
) -> ClusterResult:
    """Choose k and describe its clusters. The result has no manifest yet.

    If the cohort is an embedding, `genes` holds the same samples' values for the markers."""
    preprocessed, design, plan = cohort.preprocessed, cohort.design, sweep.plan
    null_test = gaussian_test(tested.points, plan.k_max, settings.alpha, settings.seed)
    recommendation = choose_k(sweep, null_test, tested)
    rare_groups = find_rare_groups(preprocessed.components[0], sweep.labels[recommendation.k])
    if rare_groups and recommendation.k > 1 and method is None:
        sweep = with_extra_clusters(sweep, recommendation.k, rare_groups)
        recommendation = with_rare_groups(recommendation, list(map(len, rare_groups)))
    k = settings.k or recommendation.k
    labels = sweep.labels[k]
    measured = preprocessed if genes is None else preprocess(genes.take(cohort.nonempty))
    values = marker_data(measured, labels)
    pending_markers = map_on_threads(find_markers, [values], [labels[values.rows]])
    leading_ks = sorted({k, *recommendation.runners_up}) if k > 1 else [k]
    partitions = {each: sweep.extended_labels(each) for each in leading_ks}
    assignments = _assignments(cohort, sweep, k, assignment_confidence(labels, partitions[k]))
    model = fit_model(cohort.raw, preprocessed, labels, design.subjects)

    sample_depths = depths(preprocessed)
    columns, class_column = sheet.sample_sheet(preprocessed.complete)
    for name in set(design.columns) - {class_column}:
        columns.pop(name, None)
    independent = design.one_per_subject(settings.seed)
    warnings = sample_warnings(cohort, sample_depths, labels, rare_groups)
    warnings += _model_warnings(preprocessed, labels, model)
    warnings += sheet.subject_warnings(cohort.raw, design.subject, labels)
    if batches := preprocessed.fitted_step(BatchCentring):
        batch = sheet_column(cohort.raw, batches.column).iloc[independent]
        warnings += sheet.confounding_warnings(_take(columns, independent), batch)
    columns = sample_depths | missing_counts(cohort.raw) | columns
    components = preprocessed.components[0][independent, :TESTED_COMPONENTS]
    associations = sheet.associations(_take(columns, independent), labels[independent], components)
    continuous = [name for name, column in columns.items() if column.dtype != "category"]
    warnings += sheet.association_warnings(
        associations, class_column, batches.column if batches else None, continuous
    )
    groupings = sheet.groupings(columns, associations, class_column)
    plotted_columns = sorted(groupings, key=lambda name: name != class_column)[:MAX_PLOTTED_COLUMNS]
    plotted_groupings = {name: groupings[name] for name in plotted_columns}

    markers = next(pending_markers)
    summary = _data_summary(preprocessed, sample_depths, class_column)
    if genes is not None:
        summary = replace(
            summary, description=summary.description.replace(" features", " components", 1)
        )
    shown = heat_map_markers(markers, prefer_high=bool(summary.scale))
    return ClusterResult(
        k=k,
        recommendation=recommendation,
        null_test=null_test,
        warnings=warnings,
        data=summary,
        assignments=assignments,
        sweep=sweep.curves.reset_index(),
        markers=markers.reset_index(drop=True),
        crosstabs=sheet.crosstabs(groupings if k > 1 else {}, labels),
        associations=associations,
        procedure=_procedure(cohort, sweep, settings, method, values, genes is not None),
        plot_data=_plot_data(cohort, assignments, plotted_groupings, values, shown, partitions),
        survival=design.survival(labels),
        model=model,
    )


def _take(columns: Mapping[str, pd.Series], rows: np.ndarray) -> dict[str, pd.Series]:
    return {name: column.iloc[rows] for name, column in columns.items()}


def _assignments(cohort: Cohort, sweep: Sweep, k: int, confidence: np.ndarray) -> pd.DataFrame:
    """Return a row for each sample of the file. An empty sample is in the cluster -1."""
    columns = {"cluster": sweep.labels[k], "confidence": confidence}
    columns |= {f"k{each}": labels for each, labels in sweep.labels.items() if each > 1}
    table = pd.DataFrame(columns, cohort.nonempty)
    table = table.reindex(range(len(cohort.all_samples)), fill_value=-1)
    table["confidence"] = table["confidence"].clip(0)
    table.insert(0, "sample", cohort.all_samples)
    return table


def _model_warnings(
    preprocessed: Preprocessed, labels: np.ndarray, model: Model | None
) -> list[str]:
    warnings, X = [], preprocessed.prepared.X
    nearest = nearest_centres(X, group_means(X, labels, labels.max() + 1))
    if (reproduced := (nearest == labels)[labels >= 0].mean()) < MIN_REPRODUCED:
        warnings.append(
            f"Only {reproduced:.0%} of the samples are nearest to their own cluster's centre, "
            "so kmbench predict, which assigns samples to the nearest centre, is unreliable for "
            "this algorithm."
        )
    if omitted := labels.max() + 1 - (len(model.centres) if model else 0):
        warnings.append(
            f"The model for kmbench predict omits {counted(omitted, 'cluster')} with only one "
            "sample, because the centre would disclose that sample's values."
        )
    return warnings


def _data_summary(
    preprocessed: Preprocessed, sample_depths: Mapping[str, pd.Series], class_column: str | None
) -> DataSummary:
    normaliser = preprocessed.fitted_step(ExpressionNormaliser)
    return DataSummary(
        name=preprocessed.complete.name,
        description=preprocessed.complete.describe(),
        scale=normaliser.kind if normaliser else None,
        depths={name: each.quantile([0, 0.5, 1]).tolist() for name, each in sample_depths.items()},
        class_column=class_column,
        recipe=preprocessed.name,
        steps=[step.as_config() for step in preprocessed.steps],
        preprocessing=preprocessed.statement,
    )


def _procedure(
    cohort: Cohort,
    sweep: Sweep,
    settings: ClusterSettings,
    method: Method | None,
    values: MarkerData,
    is_embedding: bool,
) -> Procedure:
    preprocessed, design = cohort.preprocessed, cohort.design
    n, d = preprocessed.complete.X.shape
    noun = "component" if is_embedding else "feature"
    n_subsamples, subsample_size = sweep.plan.subsamples.shape
    return Procedure(
        version=kmbench.__version__,
        seed=settings.seed,
        shape=f"{counted(n, 'sample')} with {counted(d, noun)}",
        preprocessing=preprocessed.full_description,
        algorithm=method.name if method else None,
        parameters=as_stored(method.parameters) if method and not method.uses_defaults else {},
        k_max=sweep.plan.k_max,
        n_subsamples=n_subsamples,
        subsample_size=subsample_size,
        marker_scale=values.scale,
        n_marker_samples=len(values.rows),
        subject=design.subject,
        n_subjects=design.n_subjects if design.subject else None,
    )


def _plot_data(
    cohort: Cohort,
    assignments: pd.DataFrame,
    groupings: Mapping[str, pd.Series],
    values: MarkerData,
    shown: pd.Series,
    partitions: Mapping[int, np.ndarray],
) -> ClusterPlotData:
    """Return the data of the figures, for some of the samples that have marker values.

    `shown` holds the names of the heat map's markers, by their column in `values`. `partitions`
    holds the subsamples' extended labels, for each k that gets a consensus matrix."""
    candidates = assignments.iloc[cohort.nonempty[values.rows]]
    by_cluster = np.lexsort((-candidates["confidence"], candidates["cluster"]))
    in_heat_map = by_cluster[evenly_spaced(len(by_cluster), MAX_HEAT_MAP_SAMPLES)]
    heat_map_rows = values.rows[in_heat_map]
    in_scatter = by_cluster[evenly_spaced(len(by_cluster), MAX_SCATTER_SAMPLES)]

    codes = np.empty((len(cohort.nonempty), len(groupings)), int)
    for position, grouping in enumerate(groupings.values()):
        codes[:, position] = grouping.cat.codes
    components, explained = cohort.preprocessed.components
    clusters = candidates["cluster"].to_numpy()
    marker_values = to_dense(values.data.X[in_heat_map][:, shown.index])
    # Nearly as many components as features would be the data itself, in rotated coordinates.
    n_plotted = np.clip(len(cohort.raw.features) // 2, 2, TESTED_COMPONENTS)
    scores = components[values.rows[in_scatter], :n_plotted]
    # A point is stored with the first row of its cluster, and in order of position, so that it
    # cannot be traced to its sample.
    order = np.lexsort((scores[:, 0], clusters[in_scatter]))
    first_of_cluster = np.searchsorted(clusters[in_scatter], clusters[in_scatter])
    scatter_rows = values.rows[in_scatter]
    return ClusterPlotData(
        categories={name: list(map(str, each.cat.categories)) for name, each in groupings.items()},
        scatter_samples=PlottedSamples(
            cohort.nonempty[scatter_rows[first_of_cluster]], codes[scatter_rows[order]]
        ),
        components=rounded(scores[order], np.ptp(scores, axis=0)),
        explained_variance_ratio=explained[:TESTED_COMPONENTS],
        heat_map_samples=PlottedSamples(cohort.nonempty[heat_map_rows], codes[heat_map_rows]),
        marker_names=shown.tolist(),
        marker_values=z_scores_of_own_pool(marker_values, clusters[in_heat_map]),
        consensus={k: _consensus(each[:, heat_map_rows]) for k, each in partitions.items()},
    )


def _consensus(partitions: np.ndarray) -> np.ndarray:
    """Return, for each pair of samples, the fraction of the partitions that put them together."""
    return (partitions[:, :, None] == partitions[:, None]).mean(axis=0)
