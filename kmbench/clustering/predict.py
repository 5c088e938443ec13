"""`predict`: the clusters of new samples, by the model that `cluster` stored."""

import os
from collections.abc import Mapping
from pathlib import Path

import kmbench
from kmbench.clustering.model import Model
from kmbench.clustering.prediction import Prediction, classify
from kmbench.core.dataset import Dataset
from kmbench.core.result import Result
from kmbench.data.sources import one_source
from kmbench.errors import InputError, advice_for
from kmbench.store.archive import Damaged, as_damage
from kmbench.store.folder import Content, OutputFolder
from kmbench.store.results import manifest_file, read_model


@advice_for("python")
def predict(model: str | os.PathLike | Result, data: str | os.PathLike | Dataset) -> Prediction:
    """Give each new sample one of the clusters that `cluster` found, or -1 if it fits none.

    `model` is what `cluster` returned, its folder, or the model.npz in that. `data` is a path, or
    what `kmbench.load_dataset` returned. Features are matched by id, in any order."""
    opened = open_model(model)
    return classify(opened, data if isinstance(data, Dataset) else one_source(data).load())


def open_model(source: str | os.PathLike | Result) -> Model:
    place = "this result" if isinstance(source, Result) else source
    try:
        if stored := source.model if isinstance(source, Result) else read_model(Path(source)):
            with as_damage():
                return Model.from_stored(stored)
    except Damaged:
        raise InputError(f"the model in {place} is damaged; run 'kmbench cluster' again") from None
    raise InputError(
        f"{place} holds no model; make one from the first cohort with "
        "'kmbench cluster FILE --out DIR', and give that DIR"
    )


def save(prediction: Prediction, folder: OutputFolder, files: Mapping[str, Content]) -> None:
    """Write the files, with a manifest that says where they came from."""
    facts = {
        "command": "predict",
        "clustered": prediction.clustered,
        "k": prediction.k,
        "features_found": prediction.features_found,
        "features_used": prediction.features_used,
        "agreement": prediction.agreement,
        "versions": {"kmbench": kmbench.__version__},
    }
    with folder:
        folder.write({**files, **manifest_file(facts)}, clear=True)
