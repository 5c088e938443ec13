"""How well `kmbench cluster` and its peers agree with the known classes of real studies.

    python -m benchmarks.studies [--data FOLDER] [--cache FOLDER] [PART ...]

It always takes the 13 bundled studies. FOLDER may hold two more folders: `studies`, with an
INDEX.tsv (`name`, `kind`, `scale`) and for each name an .npz file with X and y; and `points`, with
Fränti and Sieranoja's sets. The peers are slow, so their answers are kept in the cache.
"""

import argparse
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from kmbench.runner.execute import Execution
from sklearn.metrics import adjusted_rand_score as ari

import kmbench
from benchmarks import cluster_peers
from benchmarks.peers import FOLDER
from kmbench.benchmark.api import run_plan
from kmbench.clustering import choose_k
from kmbench.clustering.api import ClusterSettings, analyse, plan_clustering
from kmbench.clustering.null_test import NullTest, tested_points
from kmbench.clustering.sweep import sweep_of
from kmbench.core.dataset import numbered
from kmbench.data import Dataset, generators, recipes, steps
from kmbench.data.builtin import STUDIES
from kmbench.estimators import AutoCluster
from kmbench.stats.measures import score

PEERS = {"consensus": "ConsensusClusterPlus", "leiden": "Leiden", "plain": "plain"}
PEER_RESAMPLES = 100
MOST_FOR_CONSENSUS = 1000  # samples; ConsensusClusterPlus takes hours on more
# What leaving a study out chooses among: genes and components, the curve that picks k,
PIPELINES = list(product([500, 1000, 2000], [10, 30]))
CURVES = ["silhouette", "stability", "score"]
# and the thresholds of "high", which must be given to this share of the studies.
THRESHOLDS = list(product([0.25, 0.3, 0.35, 0.4], [0.8, 0.85, 0.9, 0.95]))
FEWEST_HIGH = 0.1
FEWEST_HALVED = 80  # samples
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
        for line in pd.read_csv(folder / "INDEX.tsv", sep="\t").itertuples():
            data = kmbench.load_dataset(folder / f"{line.name}.npz", samples_in="rows")
            yield Study(data, line.kind, line.scale)


def ask_the_peers(all_studies: list[Study], cache: Path) -> None:
    """Fill the cache with each peer's labels, at its own k and at the true one."""
    from anndata import AnnData

    cache.mkdir(parents=True, exist_ok=True)
    for_scanpy = []
    for study in all_studies:
        stem = cache / f"{study.data.name}.h5ad"
        if not Path(f"{stem}.leiden.npy").exists():
            facts = {"k": study.k, "logged": study.logged}
            AnnData(study.complete().astype(np.float32), uns=facts).write_h5ad(stem)
            for_scanpy.append(stem)
        if not (path := Path(f"{stem}.plain.npy")).exists():
            np.save(path, cluster_peers.plain(study.logs(), study.k))
        path = Path(f"{stem}.consensus.npy")
        if len(study.data.samples) <= MOST_FOR_CONSENSUS and not path.exists():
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


def swept(study: Study, **settings: object) -> tuple:
    plan, clustering = plan_clustering(study.data, "", ClusterSettings(**settings))
    result = run_plan(plan, None, Execution())
    return clustering, result, sweep_of(result.rows, clustering.points, clustering.draws)


def outcome(study: Study, cache: Path) -> dict:
    """Return what kmbench at its defaults, and each peer, makes of a study."""
    clustering, result, sweep = swept(study)
    facts, y = analyse(clustering, result).manifest, study.data.y
    test = NullTest(facts["p_no_clusters"], facts["config"]["alpha"], facts["null_clouds"])
    tested = tested_points(clustering.raw, clustering.preprocessed, clustering.points, 0)
    line = {
        "kind": study.kind,
        "sureness": facts["sureness"],
        "right scale": (facts["scale"] or "").startswith(study.scale),
        "own kmbench": ari(y, sweep.labels[facts["k"]]),
        "true kmbench": ari(y, AutoCluster(study.k).fit_predict(study.complete())),
    }
    for distinct, rival in THRESHOLDS:
        with patch.multiple(choose_k, DISTINCT=distinct, RIVAL=rival):
            sureness = choose_k.choose_k(sweep, test, tested).sureness
        line[f"high {distinct} {rival}"] = sureness == "high"
    for peer, name in PEERS.items():
        if (path := cache / f"{study.data.name}.h5ad.{peer}.npy").exists():
            line[f"own {name}"], line[f"true {name}"] = (ari(y, each) for each in np.load(path))
    for genes, components in PIPELINES:
        usual, shallow = (
            list(map(steps.parse_step, [{"expression": count}, {"pca": options}, "unit_length"]))
            for count, options in ((genes, components), (2 * genes, [components, True]))
        )
        with patch.multiple(recipes, RECIPES={"expression": usual}, EXPRESSION_IF_SHALLOW=shallow):
            other = swept(study, k=study.k, resamples=facts["config"]["resamples"])[2]
        line[f"design true {genes} {components}"] = ari(y, other.labels[study.k])
        for curve in CURVES:
            k = other.curves.loc[: facts["config"]["k_max_tried"], curve].idxmax()
            line[f"design own {genes} {components} {curve}"] = ari(y, other.labels[k])
    return line


def left_out(designs: pd.DataFrame) -> np.ndarray:
    """Return each study's score under the design that does best on all the others."""
    scores = designs.to_numpy()
    return scores[range(len(scores)), (scores.sum(axis=0) - scores).argmax(axis=1)]


def high_when_left_out(table: pd.DataFrame) -> list[bool]:
    """Return whether each study is "high" by the thresholds that do best on all the others."""
    high, answers = table.filter(regex="^high "), []
    for name in table.index:
        others = high.drop(name)
        worth = others.mul(table["own kmbench"].drop(name), axis=0).sum() / others.sum()
        best = worth.where(others.mean() >= FEWEST_HIGH).fillna(0).idxmax()
        answers.append(high.loc[name, best])
    return answers


def agreement(all_studies: list[Study], options: argparse.Namespace) -> None:
    ask_the_peers(all_studies, options.cache)
    table = pd.DataFrame([outcome(study, options.cache) for study in all_studies])
    for k in "own", "true":
        scores = table.filter(regex=f"^{k} ").rename(columns=lambda name: name.split()[1])
        scores.insert(1, "left out", left_out(table.filter(regex=f"^design {k} ")))
        by_kind = scores.groupby(table["kind"]).mean().assign(studies=table["kind"].value_counts())
        lines = pd.concat([by_kind, scores.agg(["mean", "sem", "count"])])
        print(f"\nMean ARI at the {k} k\n{lines.round(3).to_string(na_rep='')}")
    levels = table.groupby("sureness")["own kmbench"].agg(["count", "mean", "min", "max"])
    high = table["own kmbench"][high_when_left_out(table)]
    levels.loc["high, left out"] = high.agg(list(levels))
    print(f"\nARI by sureness\n{levels.round(3).to_string()}")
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


def prediction(all_studies: list[Study], options: argparse.Namespace) -> None:
    """Cluster half of each study, and predict the rest without a fifth of its genes."""
    lines, rng = [], np.random.default_rng(1)
    for data in (study.data for study in all_studies if len(study.data.y) >= FEWEST_HALVED):
        first, second = map(data.take, np.array_split(rng.permutation(len(data.y)), 2))
        genes = rng.permutation(len(data.features))
        second = second.take_features(genes[len(genes) // 5 :])
        result = kmbench.cluster(first)
        real = kmbench.predict(result, second)
        permuted = kmbench.predict(result, replace(second, X=rng.permuted(second.X, axis=1)))
        lines.append(
            {
                "ARI of the first half": ari(first.y, result.tables["assignments"]["cluster"]),
                "ARI of the second half": real.agreement["ari"],
                "real samples that fit none": (real.assignments["cluster"] < 0).mean(),
                "permuted samples that fit none": (permuted.assignments["cluster"] < 0).mean(),
            }
        )
    means = pd.DataFrame(lines).mean().round(3).to_string()
    print(f"\nMeans over {len(lines)} studies, cut in two\n{means}")


def gaussian(rng: np.random.Generator) -> np.ndarray:
    """Of 2 to 3,000 features; three in four are correlated."""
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
    for name, (count, draw) in cases.items():
        answers: Counter[int] = Counter()
        for X in (draw(np.random.default_rng([1, seed])) for seed in range(count)):
            data = Dataset(name, X, None, numbered(len(X)), numbered(X.shape[1]))
            answers[kmbench.cluster(data).manifest["k"]] += 1
        found = ", ".join(f"k = {k} in {times}" for k, times in answers.most_common())
        print(f"{name}: {found} of {count}", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (agreement, prediction, known_answers)}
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
