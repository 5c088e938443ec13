"""The assignment of new samples to clusters, with its warnings and its result type."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kmbench.clustering.design import Design
from kmbench.clustering.matching import ENOUGH_FRACTION, Match, match
from kmbench.clustering.model import Model
from kmbench.clustering.model_format2 import within_limits
from kmbench.clustering.reference import MIN_TYPICALITY, Reference
from kmbench.clustering.sample_checks import count_missing_and_zeros
from kmbench.clustering.shift import MIN_CENTRED_SAMPLES, Adjust, Shift, adjust_model
from kmbench.clustering.survival import Survival
from kmbench.core.dataset import Dataset, class_codes, default_names
from kmbench.core.disclosure import rounded
from kmbench.data.fitted import positions
from kmbench.data.recipes import MIN_GENES, transform_in_blocks
from kmbench.data.steps import Step
from kmbench.errors import InputError, counted
from kmbench.numerics.matrices import missing_fraction, to_dense
from kmbench.numerics.pca import pca
from kmbench.stats.measures import score

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_MISSING_FRACTION = 0.5  # a sample that lacks more would consist mostly of imputed values
NOTABLE_MISSING_FRACTION = 0.02  # of all the values; more can leave samples unassigned
# The fraction of the first cohort that stays in its cluster when only the shared features are used.
MIN_REPRODUCED = 0.75  # a lower fraction is an error, if few features are shared
GOOD_REPRODUCED = 0.9  # a lower fraction causes a warning
PRECISE_MEAN_SAMPLES = 30  # there is a warning if fewer samples are centred
MAX_UNASSIGNED = 0.25  # there is a warning if a larger fraction of the samples fits no cluster
SUBSET_SAMPLES = 1000  # random samples that are used to estimate the shift, and are plotted


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """The clusters of new samples.

    `assignments` has the columns `sample`, `cluster` (-1 for none), `confidence` and `typicality`.
    A model of format 2 gives neither `typicality` nor `first_sizes`."""

    assignments: pd.DataFrame
    name: str  # of the new data set
    clustered: str  # the name of the data set that the model came from
    k: int
    first_sizes: list[int]  # of the clusters in that data set
    features_found: int  # of those that the model uses
    features_used: int
    reproduced: float | None  # see MIN_REPRODUCED; None if no feature is absent
    shift: Shift
    classes: np.ndarray | None  # the known classes, which do not affect the assignments
    description: str  # one line that describes the data as it was read
    notes: list[str]  # sentences on how the features were matched
    warnings: list[str]
    subject: str | None  # the column of the sample sheet that identifies the subjects
    survival: Survival | None
    plotted_rows: np.ndarray  # indices into `assignments`
    components: np.ndarray  # the plotted samples and then the centres, on two principal components
    explained_variance_ratio: np.ndarray
    manifest: dict[str, Any] = field(default_factory=dict)

    @property
    def agreement(self) -> dict[str, float] | None:
        """The ARI and the accuracy against the known classes. An unassigned sample is an error."""
        if self.classes is None:
            return None
        scores = score(self.assignments["cluster"].to_numpy()[None], class_codes(self.classes))
        return {name: float(scores[name][0]) for name in ("ari", "accuracy")}

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The content of each CSV file, by the file's name without its suffix."""
        survival = {"survival": self.survival.curves} if self.survival else {}
        return {"assignments": self.assignments, **survival}

    def figure(self, name: str) -> "Figure":
        """Return a figure of the report: "pca" or "survival"."""
        from kmbench.clustering.prediction_report import prediction_figures
        from kmbench.report.figures.rendering import draw_named

        return draw_named(prediction_figures(self), name)

    def __repr__(self) -> str:
        clusters = self.assignments["cluster"]
        return (
            f"<Prediction {self.name!r}: {(clusters >= 0).sum():,} of "
            f"{counted(len(clusters), 'sample')} assigned to the clusters of {self.clustered!r}>"
        )


def classify(model: Model, data: Dataset, adjust: Adjust, design: Design) -> Prediction:
    """Assign each sample to a cluster of the model, or -1."""
    matched, n = match(data, model), len(data.samples)
    model, aligned = matched.model, matched.data
    rows = np.sort(np.random.default_rng(0).permutation(n)[:SUBSET_SAMPLES])
    missing = missing_fraction(aligned.X)
    is_imputed = missing > 0 and len(aligned.features) >= MIN_GENES
    imputed = Step("impute", {})(aligned) if is_imputed else aligned  # with this cohort's medians
    shared = model.profiles(imputed.take(rows[:1])).features
    reference = model.reference and model.reference.restricted(shared)
    reproduced = _reproduced(matched, shared)
    model, shift = adjust_model(model, reference, imputed.take(rows), adjust)

    # The first cohort's values can replace missing ones only if the cohorts are on one scale.
    source = imputed if shift.centred else aligned
    blocks = transform_in_blocks(source, model.profile_steps, densifies=shift.centred)
    table = pd.concat([_assign(model, reference, block) for block in blocks], ignore_index=True)
    if missing:
        used = np.flatnonzero(pd.Index(aligned.features).isin(model.used_features))
        counts = count_missing_and_zeros(aligned.take_features(used))[0]
        table.loc[counts > MAX_MISSING_FRACTION * len(used)] = [-1, 0, 0][: len(table.columns)]
    table.insert(0, "sample", data.samples)

    labels = table["cluster"].to_numpy()
    components = pca(np.vstack(model.project(model.profiles(source.take(rows)))), 2)
    scores = rounded(components.scores, np.ptp(components.scores, axis=0))
    padding = 2 - components.scores.shape[1]
    return Prediction(
        assignments=table,
        name=data.name,
        clustered=model.name,
        k=len(model.centres),
        first_sizes=reference.sizes.tolist() if reference else [],
        features_found=matched.n_found,
        features_used=len(model.used_features),
        reproduced=reproduced,
        shift=shift,
        classes=data.y,
        description=data.describe(),
        notes=matched.notes,
        warnings=_warnings(shift, labels, reproduced, _likely_causes(model, missing, shift)),
        subject=design.subject,
        survival=design.survival(labels),
        plotted_rows=rows,
        components=np.pad(scores, [(0, 0), (0, padding)]),
        explained_variance_ratio=np.pad(components.explained, (0, padding)),
    )


def _assign(model: Model, reference: Reference | None, profiles: Dataset) -> pd.DataFrame:
    squared = model.squared_distances(profiles)
    table = pd.DataFrame(
        {"cluster": squared.argmin(axis=1), "confidence": model.posterior(squared)}
    )
    if reference:
        table["typicality"] = reference.typicality(to_dense(profiles.X))
        fits = table["typicality"].to_numpy() >= MIN_TYPICALITY
    else:
        fits = within_limits(model, profiles, squared)
    table.loc[~fits, ["cluster", "confidence"]] = -1, 0
    return table


def _reproduced(matched: Match, shared: list[str]) -> float | None:
    """Return the fraction of simulated samples that keep their cluster on the shared features.

    Raises InputError if the shared features are few and that fraction is low."""
    model, reference = matched.model, matched.model.reference
    if reference is None or len(shared) == len(reference.features):
        return None
    X = reference.simulate()
    simulated = Dataset(model.name, X, None, default_names(len(X)), reference.features)
    reduced = simulated.take_features(positions(shared, reference.features))
    before, after = (model.squared_distances(each).argmin(axis=1) for each in (simulated, reduced))
    fraction, n_used = float(np.mean(before == after)), len(model.used_features)
    if fraction < MIN_REPRODUCED and matched.n_found < ENOUGH_FRACTION * n_used:
        raise InputError(
            f"{matched.data.name} has only {matched.n_found:,} of the {counted(n_used, 'feature')} "
            f"that the model uses. With these, only about {fraction:.0%} of the samples of "
            f"{model.name} would stay in the same cluster, and {MIN_REPRODUCED:.0%} are needed. "
            f"Cluster {model.name} again with only the features that both files have"
        )
    return fraction


def _likely_causes(model: Model, missing: float, shift: Shift) -> str:
    """Return sentences on what could have left many samples unassigned.

    `missing` is the fraction of the new values that are missing."""
    if model.batch and not shift.batch and shift.adjust != "none":
        return (
            f"The first cohort was corrected for {model.batch!r}, but the new samples were not. "
            "If they come from several batches, predict them together, and give a sample sheet "
            "that has this column with --labels."
        )
    if missing > NOTABLE_MISSING_FRACTION:
        return (
            f"The cause may be the missing values ({missing:.0%} of all), whose imputation makes a "
            "sample less typical, or samples from another tissue."
        )
    if shift.centred:
        return (
            "The cohort may come from another tissue, or have different proportions of the "
            "subtypes. In that case centring is not valid, and all the assignments are unreliable."
        )
    if shift.detected:
        return "The cause may be the uncorrected shift, or samples from another tissue."
    if shift.ratio is None:
        return (
            "They may come from another population, or be measured in other units. If the cohorts "
            "differ only by an offset in each feature, use --adjust center."
        )
    return "They may come from another tissue, or the feature ids may not match the values."


def _warnings(shift: Shift, labels: np.ndarray, reproduced: float | None, causes: str) -> list[str]:
    n, unassigned = len(labels), np.count_nonzero(labels < 0)
    is_uncorrected = shift.detected and not shift.centred and shift.adjust == "auto"
    warnings = {
        f"Centring needs at least {MIN_CENTRED_SAMPLES} samples, so the shift was not corrected "
        "and the assignments are unreliable. Run predict on the whole cohort at once.": (
            is_uncorrected and n < MIN_CENTRED_SAMPLES
        ),
        "The shift was not corrected, because the samples would correlate poorly with the cluster "
        "centres even after centring. They may belong to a single subtype or to another tissue. "
        "To centre them anyway, use --adjust center.": is_uncorrected and n >= MIN_CENTRED_SAMPLES,
        "The shift was not corrected, so the assignments are unreliable. To correct it, use "
        "--adjust auto.": shift.detected and shift.adjust == "none",
        f"Feature means from only {n} samples are imprecise, so centring may have put some samples "
        "in the wrong cluster.": shift.centred and n < PRECISE_MEAN_SAMPLES,
        f"Unusually many samples ({unassigned:,} of {n:,}) fit no cluster. {causes}": (
            unassigned > max(MAX_UNASSIGNED * n, 1)
        ),
        "The new data lacks features that help to distinguish the clusters, so some samples may be "
        "in the wrong cluster.": reproduced is not None and reproduced < GOOD_REPRODUCED,
    }
    return [warning for warning, applies in warnings.items() if applies]
