"""The columns of the sample sheet that the user declares: batch, subject and survival."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kmbench.clustering.survival import (
    Outcome,
    Survival,
    analyse_survival,
    read_outcome,
    split_status,
)
from kmbench.core.dataset import Dataset
from kmbench.data.fitted import grouping_column
from kmbench.data.steps import holds_classes
from kmbench.errors import InputError, counted, listing, option
from kmbench.numerics.matrices import to_dense

MAX_SUBJECT_FRACTION = 0.8  # of the samples; a larger subject would fit into no subsample


@dataclass(frozen=True)
class Design:
    """The declared columns of a data set's sample sheet."""

    subject: str | None  # the column's name
    subjects: np.ndarray  # for each sample, a code from 0; a sample without a subject has its own
    outcome: Outcome | None

    @classmethod
    def read(cls, data: Dataset, subject: str | None, survival: tuple[str, str] | None) -> "Design":
        """Read the named columns. Without a subject column, each sample is its own subject."""
        outcome = read_outcome(data, *survival) if survival else None
        if subject is None:
            return cls(None, np.arange(len(data.samples)), outcome)
        column = grouping_column(data, subject)
        codes = pd.factorize(column)[0]
        codes[codes < 0] = codes.max() + 1 + np.arange(np.count_nonzero(codes < 0))
        if outcome:
            _require_one_status(outcome, column)
        return cls(str(column.name), codes, outcome)

    @property
    def n_subjects(self) -> int:
        return int(self.subjects.max()) + 1

    @property
    def columns(self) -> list[str]:
        """The names of the declared columns, which are not tested like the others."""
        survival = [self.outcome.time_column, self.outcome.status_column] if self.outcome else []
        return [self.subject, *survival] if self.subject else survival

    def require_several_subjects(self) -> None:
        """Raise InputError if one subject has too many of the samples to fit in a subsample."""
        largest, n = np.bincount(self.subjects).max(), len(self.subjects)
        if largest > MAX_SUBJECT_FRACTION * n:
            raise InputError(
                f"one subject in the column {self.subject!r} has {largest:,} of the {n:,} samples, "
                f"so whole subjects cannot be subsampled; name another column, or omit "
                f"{option('subject')}"
            )

    def survival(self, labels: np.ndarray) -> Survival | None:
        """Return the survival of these clusters, if survival columns were declared."""
        return analyse_survival(self.outcome, labels, self.subjects) if self.outcome else None

    def one_per_subject(self, seed: int) -> np.ndarray:
        """Return the sorted indices of one random sample of each subject."""
        shuffled = np.random.default_rng([seed, 3]).permutation(len(self.subjects))
        return np.sort(shuffled[np.unique(self.subjects[shuffled], return_index=True)[1]])


def _require_one_status(outcome: Outcome, subjects: pd.Series) -> None:
    """Raise InputError if the samples of a subject differ in their survival status."""
    statuses = pd.Series(outcome.events).groupby(subjects).nunique()
    if len(conflicts := statuses.index[statuses > 1]):
        raise InputError(
            f"the samples of {counted(len(conflicts), 'subject')} ({listing(conflicts, 3)}) "
            f"disagree in {outcome.status_column!r}; give every sample of a subject that "
            "subject's final status and time"
        )


def set_aside(data: Dataset, declared: Iterable[str | None], keep_classes: bool) -> Dataset:
    """Return the data with the declared columns in its sample sheet, and in no other role.

    Otherwise a numeric column of the table would be used as a feature, and the only categorical
    column of the sheet would be used as the classes."""
    for name in (split_status(data, each)[0] for each in declared if each):
        sheet = pd.DataFrame(index=data.samples) if data.annotations is None else data.annotations
        if name in data.features:
            j = data.features.index(name)
            values = pd.Series(to_dense(data.X[:, [j]])[:, 0])
            text = values.map(dict(enumerate(data.categories.get(j, ()))) or "{:.15g}".format)
            data = data.take_features(np.delete(np.arange(len(data.features)), j))
            if name not in sheet:
                sheet = sheet.assign(**{name: text.to_numpy(object)})
            data = data.with_matrix(f"not a feature: {name}", data.X, annotations=sheet)
        if not keep_classes and holds_classes(data, name):
            data = data.with_matrix(f"not used as labels: {name}", data.X, y=None)
    return data
