"""Matching the features, categories and scale of a new data set with those of a model."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kmbench.clustering.model import Model, other_ids, scale_of
from kmbench.core.dataset import Dataset, default_names
from kmbench.data.expression import MAX_LOG_VALUE, Scale, are_z_scores, sample_rows
from kmbench.data.fitted import ExpressionNormaliser, Imputer, InfinityClipper, positions
from kmbench.data.recipes import MIN_GENES
from kmbench.errors import InputError, counted, listing, option
from kmbench.numerics.matrices import Matrix, is_sparse, stored_values, to_dense, with_values

MIN_SHARED_FEATURES = 20  # a model with fewer than MIN_GENES features needs them all
ENOUGH_FRACTION = 0.5  # of the used features; with fewer, the shared ones must pass a check
MAX_ZERO_PROBABILITY = 0.001  # a column of zeros that is less probable than this was not measured
# If the fractions of negative values differ by more than this, only one of the files is centred.
MAX_NEGATIVE_DIFFERENCE = 0.3
# Principal components have means and correlations within this many standard errors of zero. With
# fewer components, ordinary centred features could pass that test by chance.
COMPONENT_TOLERANCE, MIN_COMPONENTS = 0.01, 3

_ENSEMBL_VERSION = re.compile(r"^(ENS[A-Z]*\d+)\.\d+$", re.IGNORECASE)
_POSITION = re.compile(r"(column|row) \d+")
_ROW_IDS = "ids"


@dataclass(frozen=True)
class Match:
    """A new data set and a model, aligned with each other."""

    data: Dataset  # with some or all of the model's features, in the model's order
    model: Model  # adapted to the scale of the data
    n_found: int  # of the features that the model uses
    notes: list[str]  # sentences for the report


def match(data: Dataset, model: Model) -> Match:
    """Align a data set with a model. Raises InputError if they have too few features in common."""
    if _is_unnamed(data.features):
        data = _match_positions(data, model)
    matched, notes = (data, []) if data.features == model.features else _match_ids(data, model)
    is_narrow = len(model.features) < MIN_GENES
    if not is_narrow and (is_unmeasured := _unmeasured(matched, model)).any():
        notes.append(
            f"Features that were measured in {model.name} but have only zeros or missing values "
            f"here were treated as absent ({counted(is_unmeasured.sum(), 'feature')})."
        )
        is_repeat = pd.Index(matched.features).duplicated()
        matched = matched.take_features(np.flatnonzero(~is_unmeasured & ~is_repeat))

    used, present = model.used_features, set(matched.features)
    absent = [name for name in used if name not in present]
    needed = len(used) if is_narrow else np.ceil(ENOUGH_FRACTION * len(used))
    if model.reference and not is_narrow:
        needed = min(needed, MIN_SHARED_FEATURES)
    if (n_found := len(used) - len(absent)) < needed:
        raise InputError(
            f"{data.name} has {n_found:,} of the {counted(len(used), 'feature')} that the model "
            f"uses, and needs {needed:,.0f}. It lacks {listing(absent, 4)}; its own features are "
            f"{listing(data.features, 4)}. Give both files the same kind of feature ids, and "
            f"check that {option('samples_in')} is correct"
        )
    values = stored_values(matched.X)
    clips = any(isinstance(step, InfinityClipper) for step in model.steps)
    if not clips and (is_infinite := np.isinf(values)).any():
        matched = replace(matched, X=with_values(matched.X, np.where(is_infinite, np.nan, values)))
    if model.scale:
        model, matched, scale_notes = _adapt_to_scale(model, matched)
        notes += scale_notes
    if _are_own_components(matched.X) and not _is_first_cohort(matched, model):
        raise InputError(
            f"the features of {data.name} are its own principal components, which are not "
            f"comparable with those of {model.name}; cluster and predict on the original features, "
            "or compute one embedding for both cohorts"
        )
    return Match(_recode_categories(matched, model), model, n_found, notes)


def _is_unnamed(features: list[str]) -> bool:
    """Return whether the names are only the positions that the readers give to unnamed features."""
    return features == default_names(len(features)) or all(map(_POSITION.fullmatch, features))


def _match_positions(data: Dataset, model: Model) -> Dataset:
    """Return data without feature names, with the model's names unless it has other ids."""
    if other_ids(data):
        return data
    if len(data.features) != len(model.features):
        raise InputError(
            f"{data.name} has {counted(len(data.features), 'unnamed feature')}, but {model.name} "
            f"had {counted(len(model.features), 'feature')}. Give the same features in the same "
            "order, with the same orientation, or name the features in both data sets"
        )
    return replace(data, features=model.features) if _is_unnamed(model.features) else data


def _are_own_components(X: Matrix) -> bool:
    """Return whether the columns are centred, uncorrelated and of decreasing variance, as they are
    only after a PCA of exactly these samples."""
    n, d = X.shape
    if is_sparse(X) or not MIN_COMPONENTS <= d < n:
        return False
    with np.errstate(all="ignore"):  # missing and extreme values make the comparisons false
        lengths = np.sqrt(np.einsum("ij,ij->j", X, X, dtype=float))
        sums = X.sum(axis=0, dtype=float) / lengths
        if not ((np.diff(lengths) < 0).all() and (abs(sums) < COMPONENT_TOLERANCE).all()):
            return False
        correlations = np.triu(np.corrcoef(X, rowvar=False), 1)
    return bool((abs(correlations) * np.sqrt(n) < COMPONENT_TOLERANCE).all())


def _is_first_cohort(data: Dataset, model: Model) -> bool:
    """Return whether the samples reproduce the sizes of the model's clusters, if it has those."""
    if model.reference is None:
        return True
    nearest = model.squared_distances(model.profiles(data)).argmin(axis=1)
    return np.array_equal(np.bincount(nearest), model.reference.sizes)


def _match_ids(data: Dataset, model: Model) -> tuple[Dataset, list[str]]:
    """Match the features on the pair of id columns that have the most ids in common.

    Features that share an id in the new data are averaged."""
    has_ids = not _is_unnamed(data.features)
    given = {_ROW_IDS: data.features if has_ids else []} | other_ids(data)
    known = {_ROW_IDS: model.features} | model.other_ids
    given_keys, known_keys = (
        {column: _keys(ids) for column, ids in each.items()} for each in (given, known)
    )
    respelled = {
        (column, model_column): _in_known_case(given_keys[column], known_keys[model_column])
        for column, model_column in product(given, known)
    }
    column, model_column = max(
        respelled, key=lambda pair: len(set(respelled[pair]) & set(known_keys[pair[1]]) - {None})
    )
    keys = respelled[column, model_column]
    wanted = pd.DataFrame({"key": known_keys[model_column], "name": model.features}, dtype=object)
    offered = pd.DataFrame({"key": keys}, dtype=object).reset_index(names="source")
    # The fitted steps find a feature by its name, so they can use only the first of equal names.
    pairs = wanted.drop_duplicates("name").dropna().merge(offered, on="key")
    targets, names = pd.factorize(pairs["name"])
    sources, repeats = pairs["source"].to_numpy(int), np.bincount(targets)

    notes = []
    if (column, model_column) != (_ROW_IDS, _ROW_IDS):
        notes.append(
            f"Features were matched on the {_id_name(column)} of {data.name} and the "
            f"{_id_name(model_column)} of {model.name}."
        )
    spellings = zip(given_keys[column], keys, strict=True)
    if changed := [old for old, new in spellings if old and old != new]:
        notes.append(
            f"Letter case was ignored to match {counted(len(changed), 'feature')} "
            f"({listing(changed, 3)})."
        )
    if len(names) == len(sources):
        return replace(data.take_features(sources), features=list(names)), notes
    notes.append(f"Duplicate entries were averaged for {counted((repeats > 1).sum(), 'feature')}.")
    shape = len(data.features), len(names)
    weights = csr_array((1 / repeats[targets], (sources, targets)), shape)
    is_observed = ~np.isnan(values := stored_values(data.X))
    X = with_values(data.X, np.where(is_observed, values, 0)) @ weights
    if not is_observed.all():  # average the observed values only
        missing = with_values(data.X, (~is_observed).astype(float)) @ weights
        with np.errstate(invalid="ignore"):
            X = to_dense(X) / (1 - to_dense(missing)).round(9)
    return replace(data, X=X, features=list(names), categories={}), notes


def _keys(ids: list[str]) -> list[str | None]:
    """Return the ids without Ensembl versions, and None for a placeholder such as "---"."""
    return [_ENSEMBL_VERSION.sub(r"\1", each) if each.strip("-") else None for each in ids]


def _in_known_case(keys: list[str | None], known: list[str | None]) -> list[str | None]:
    """Return the keys, with the known spelling for those that differ from it only in letter case.

    Case can distinguish genes, as `dl` and `Dl` in Drosophila, so an ambiguous key is unchanged."""
    unmatched, absent = (
        _by_folded_case(set(these) - set(those)) for these, those in [(keys, known), (known, keys)]
    )
    spellings: dict[str | None, str] = {
        unmatched[folded]: absent[folded] for folded in unmatched.keys() & absent.keys()
    }
    return [spellings.get(key, key) for key in keys]


def _by_folded_case(keys: set[str | None]) -> dict[str, str]:
    """Return the keys by their case-folded form, except those that share it with another key."""
    counts = Counter(key.casefold() for key in keys if key)
    return {key.casefold(): key for key in keys if key and counts[key.casefold()] == 1}


def _id_name(column: str) -> str:
    return "feature names" if column == _ROW_IDS else f"column {column!r}"


def _unmeasured(data: Dataset, model: Model) -> np.ndarray:
    """Return a mask of the features that are always missing, or improbably always zero."""
    if model.zero_probabilities is None:
        return np.zeros(len(data.features), bool)
    n, values = len(data.samples), stored_values(data.X)
    missing = with_values(data.X, np.isnan(values)).sum(axis=0)
    nonzero = with_values(data.X, values != 0).sum(axis=0)  # this includes the missing values
    probabilities = model.zero_probabilities[positions(data.features, model.features)]
    is_used = pd.Index(data.features).isin(model.used_features)
    is_improbable = (nonzero == missing) & (probabilities ** (n - missing) < MAX_ZERO_PROBABILITY)
    return is_improbable | (is_used & (missing == n))


def _adapt_to_scale(model: Model, data: Dataset) -> tuple[Model, Dataset, list[str]]:
    """Return the model and the data, adapted to each other's scale, and a note on any change.

    Raises InputError if the scales differ and the model's steps cannot be adapted."""
    kind, negative = scale_of(data)
    expected, given = Scale(model.scale), Scale(kind)  # type: ignore[arg-type]
    mismatch = f"{data.name} holds {given.name}, but {model.name} held {expected.name}"
    first = next((s for s in model.steps if not isinstance(s, Imputer | InfinityClipper)), None)
    if not (model.reference and isinstance(first, ExpressionNormaliser)):
        if expected.is_linear != given.is_linear:
            raise InputError(f"{mismatch}; supply both cohorts on the same scale")
        difference = abs(negative - model.negative_fraction)
        if not (model.reference or expected.is_linear) and difference > MAX_NEGATIVE_DIFFERENCE:
            raise InputError(
                f"{data.name} has {negative:.0%} negative values and {model.name} had "
                f"{model.negative_fraction:.0%}, so only one of them is centred or standardised; "
                "run 'kmbench cluster' again to get a model that can adjust for that"
            )
        return model, data, []

    subset = np.nan_to_num(sample_rows(data.X), posinf=0, neginf=0)
    if expected.kind != "standardised" and are_z_scores(subset):
        deviations = np.sqrt(first.variances[positions(data.features, first.features)])
        data, adapted = replace(data, X=data.X * deviations), replace(first, kind="log")
        change = "each gene was rescaled to its variance in the first cohort"
    elif expected.is_linear == given.is_linear:
        return model, data, []
    elif expected.is_linear:
        # The model's own pseudocount can then damp the noise of weakly expressed genes.
        data, adapted = replace(data, X=_antilogarithms(data.X)), first
        change = "the new values were converted to the linear scale"
    else:
        equal = np.ones(len(first.features))
        adapted = replace(first, **vars(Scale.of(subset)), relative_abundances=equal)
        change = "they were compared on the log scale"
    steps = [adapted if step is first else step for step in model.steps]
    return replace(model, steps=steps), data, [f"{mismatch}, so {change}."]


def _antilogarithms(X: Matrix) -> Matrix:
    """Invert log2(x + 1) or, for a dense matrix with negative values, log2(x).

    Another base changes only the dynamic range, which the centring of the cohort restores."""
    logs = stored_values(X).astype(float)
    values = np.exp2(logs.clip(max=MAX_LOG_VALUE))
    return with_values(X, values if (logs < 0).any() and not is_sparse(X) else values - 1)


def _recode_categories(data: Dataset, model: Model) -> Dataset:
    """Return the data with the model's codes for its categories. A new category is missing."""
    known = {model.features[j]: levels for j, levels in model.categories}
    if not (known or data.categories):
        return data
    X, categories = data.dense().X.copy(), {}
    for j, name in enumerate(data.features):
        if (name in known) != (j in data.categories):
            was = "categories" if name in known else "numbers"
            raise InputError(
                f"{data.name}: the feature {name!r} must hold {was}, as it did in {model.name}"
            )
        if name in known:
            indices = {level: code for code, level in enumerate(known[name])}
            codes = np.array(
                [*(indices.get(level, np.nan) for level in data.categories[j]), np.nan]
            )
            X[:, j], categories[j] = codes[np.nan_to_num(X[:, j], nan=-1).astype(int)], known[name]
    return replace(data, X=X, categories=categories)
