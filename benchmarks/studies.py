"""How well `kmbench cluster` and its peers agree with the known classes of real studies.

    python -m benchmarks.studies [--data FOLDER] [--cache FOLDER] [PART ...]

It always takes the 13 bundled studies. FOLDER may hold two more folders: `studies`, with an
INDEX.tsv (`name`, `kind`, `scale`) and for each name an .npz file with X and y; and `points`, with
Fränti and Sieranoja's sets. The peers are slow, so their labels are cached.
"""

import argparse
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score as ari

import kmbench
from benchmarks import cluster_peers
from benchmarks.peers import FOLDER
from kmbench.clustering.result import ClusterResult
from kmbench.core.dataset import default_names
from kmbench.data import Dataset, generators, recipes, steps
from kmbench.data.builtin import STUDIES
from kmbench.estimators import AutoCluster
from kmbench.stats.measures import score

PEERS = {"consensus": "ConsensusClusterPlus", "leiden": "Leiden", "plain": "plain"}
PEER_RESAMPLES = 100
MAX_CONSENSUS_SAMPLES = 1000  # samples; ConsensusClusterPlus takes hours on more
# The designs that leave-one-study-out validation chooses among: the numbers of genes and
# components, and the curve that selects k.
PIPELINES = list(product([500, 1000, 2000], [10, 30]))
CURVES = ["silhouette", "stability", "score"]
TRUE_K = {"s1": 15, "s2": 15, "s3": 15, "s4": 15, "a1": 20, "a2": 35, "a3": 50, "unbalance": 8}


@dataclass(frozen=True)
class Study:
    data: Dataset
    kind: str
    scale: str  # counts, linear, log or standardised

    @property
    def k(self) -> int:
        return len(set(self.data.y))

    @property
    def logged(self) -> bool:
        return self.scale in ("log", "standardised")

    def complete(self) -> np.ndarray:
        return steps.apply(self.data, steps.cleaning_steps(self.data)).X

    def logs(self) -> np.ndarray:
        return self.complete() if self.logged else cluster_peers.logarithms(self.complete())


def studies(folder: Path | None) -> Iterator[Study]:
    for name in STUDIES:
        data = kmbench.load_dataset(name)
        yield Study(data, "microarray", "log" if data.X.min() < 0 else "linear")
    if folder:
        folder = folder / "studies"
        for row in pd.read_csv(folder / "INDEX.tsv", sep="\t").itertuples():
            data = kmbench.load_dataset(folder / f"{row.name}.npz", samples_in="rows")
            yield Study(data, row.kind, row.scale)


def run_peers(all_studies: list[Study], cache: Path) -> None:
    """Fill the cache with each peer's labels, at its own k and at the true one."""
    from anndata import AnnData

    cache.mkdir(parents=True, exist_ok=True)
    for_scanpy = []
    for study in all_studies:
        stem = cache / f"{study.data.name}.h5ad"
        if not Path(f"{stem}.leiden.npy").exists():
            metadata = {"k": study.k, "logged": study.logged}
            AnnData(study.complete().astype(np.float32), uns=metadata).write_h5ad(stem)
            for_scanpy.append(stem)
        if not (path := Path(f"{stem}.plain.npy")).exists():
            np.save(path, cluster_peers.plain(study.logs(), study.k))
        path = Path(f"{stem}.consensus.npy")
        if len(study.data.samples) <= MAX_CONSENSUS_SAMPLES and not path.exists():
            k_max = max(study.k, 10)
            _, pac, labels = cluster_peers.consensus_cluster_plus(
                study.logs(), k_max, PEER_RESAMPLES
            )
            np.save(path, labels[[pac[:9].argmin(), study.k - 2]])
    if for_scanpy:
        python = cluster_peers.scanpy_python()
        subprocess.run([python, cluster_peers.SCANPY_SCRIPT, *for_scanpy], check=True)
    for path in for_scanpy:
        path.unlink()


def labels_at(result: ClusterResult, k: int) -> pd.Series:
    return result.tables["assignments"][f"k{k}"]


def evaluate_study(study: Study, cache: Path) -> dict:
    """Return the scores of kmbench at its defaults, of its variants, and of each peer."""
    result = kmbench.cluster(study.data)
    y, config = study.data.y, result.manifest["config"]
    row = {
        "kind": study.kind,
        "confidence": result.manifest["sureness"],
        "right scale": (result.manifest["scale"] or "").startswith(study.scale),
        "own kmbench": ari(y, result.tables["assignments"]["cluster"]),
        "true kmbench": ari(y, AutoCluster(study.k).fit_predict(study.complete())),
    }
    for peer, name in PEERS.items():
        if (path := cache / f"{study.data.name}.h5ad.{peer}.npy").exists():
            row[f"own {name}"], row[f"true {name}"] = (ari(y, each) for each in np.load(path))
    for genes, components in PIPELINES:
        usual, shallow = (
            list(map(steps.parse_step, [{"expression": count}, {"pca": options}, "unit_length"]))
            for count, options in ((genes, components), (2 * genes, [components, True]))
        )
        with patch.multiple(recipes, RECIPES={"expression": usual}, SHALLOW_EXPRESSION=shallow):
            variant = kmbench.cluster(study.data, k=study.k, resamples=config["resamples"])
        row[f"design true {genes} {components}"] = ari(y, labels_at(variant, study.k))
        curves = variant.tables["sweep"].set_index("k").loc[: config["k_max_tried"]]
        for curve in CURVES:
            labels = labels_at(variant, curves[curve].idxmax())
            row[f"design own {genes} {components} {curve}"] = ari(y, labels)
    return row


def leave_one_out_scores(designs: pd.DataFrame) -> np.ndarray:
    """Return each study's score under the design that does best on all the others."""
    scores = designs.to_numpy()
    return scores[range(len(scores)), (scores.sum(axis=0) - scores).argmax(axis=1)]


def agreement(all_studies: list[Study], options: argparse.Namespace) -> None:
    run_peers(all_studies, options.cache)
    table = pd.DataFrame([evaluate_study(study, options.cache) for study in all_studies])
    for k in "own", "true":
        scores = table.filter(regex=f"^{k} ").rename(columns=lambda name: name.split()[1])
        scores.insert(1, "left out", leave_one_out_scores(table.filter(regex=f"^design {k} ")))
        by_kind = scores.groupby(table["kind"]).mean().assign(studies=table["kind"].value_counts())
        rows = pd.concat([by_kind, scores.agg(["mean", "sem", "count"])])
        print(f"\nMean ARI at the {k} k\n{rows.round(3).to_string(na_rep='')}")
    levels = table.groupby("confidence")["own kmbench"].agg(["count", "mean", "min", "max"])
    print(f"\nARI by confidence in k\n{levels.round(3).to_string()}")
    print(f"\nThe scale is right on {table['right scale'].sum()} of {len(table)}.")
    for name in "leukemia-50", "leukemia-3859", "colon-2000":
        data = kmbench.load_dataset(name)
        result = kmbench.cluster(data)
        found = result.tables["assignments"]
        correct = score(found[["k2"]].to_numpy().T, pd.factorize(data.y)[0])["correct"][0]
        print(
            f"{name}: k = {result.manifest['k']} ({result.manifest['sureness']}), ARI "
            f"{ari(data.y, found['cluster']):.2f}; at k = 2, {correct} of {len(found)} are right"
        )


def gaussian(rng: np.random.Generator) -> np.ndarray:
    """Return one Gaussian of 2 to 3,000 features, which are correlated in three cases of four."""
    n, d = rng.choice([(200, 2), (100, 10), (300, 30), (60, 500), (40, 3000)])
    factors = rng.choice([0, 1, 3, 10])
    return rng.normal(size=(n, d)) + rng.normal(size=(n, factors)) @ rng.normal(size=(factors, d))


def known_answers(all_studies: list[Study], options: argparse.Namespace) -> None:
    print()
    for name, k in TRUE_K.items() if options.data else ():
        found = kmbench.cluster(options.data / "points" / f"{name}.csv.gz", k_max=k + 10).manifest
        print(f"{name}: true k = {k}, found {found['k']} ({found['sureness']})", flush=True)
    marks = np.arange(2000) // 50 == np.arange(60)[:, None] % 3
    cases = {
        "one Gaussian": (100, gaussian),
        "one uniform square": (20, lambda rng: rng.random((300, 2))),
        "one skewed cloud": (20, lambda rng: rng.exponential(size=(300, 3))),
        "counts, one class": (20, lambda rng: generators.counts(k=1, seed=rng.integers(10**9))[0]),
        "counts, four": (20, lambda rng: generators.counts(k=4, seed=rng.integers(10**9))[0]),
        "60 x 2,000, three groups": (20, lambda rng: rng.normal(size=marks.shape) + 1.5 * marks),
    }
    for name, (count, generate) in cases.items():
        answers: Counter[int] = Counter()
        for X in (generate(np.random.default_rng([1, seed])) for seed in range(count)):
            data = Dataset(name, X, None, default_names(len(X)), default_names(X.shape[1]))
            answers[kmbench.cluster(data).manifest["k"]] += 1
        found = ", ".join(f"k = {k} in {times}" for k, times in answers.most_common())
        print(f"{name}: {found} of {count}", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (agreement, known_answers)}
    parser = argparse.ArgumentParser("python -m benchmarks.studies", description=__doc__)
    parser.add_argument("part", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--cache", type=Path, default=FOLDER / "answers")
    options = parser.parse_args()
    all_studies = list(studies(options.data))
    for name in options.part or parts:
        parts[name](all_studies, options)


if __name__ == "__main__":
    main()
