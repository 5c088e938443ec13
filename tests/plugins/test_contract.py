import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from kmbench.cli.verify import verify
from kmbench.methods import registry
from kmbench.plugins import contract


def failures(method):
    found = {check: contract.run_check(method, check) for check in contract.CHECKS}
    return {check: text for check, text in found.items() if text}


@pytest.mark.parametrize("name", [x for x in registry.methods() if not registry.find(x).chooses_k])
def test_every_algorithm_passes_the_checks(name):
    assert failures(registry.find(name)) == {}


@pytest.mark.parametrize("name", registry.seedings())
def test_every_seeding_passes_the_checks(name):
    assert failures(registry.find("kmeans").configure({"init": name})) == {}


def nearest_sample(X, k, rng):
    centres = X[np.linspace(0, len(X) - 1, k).astype(int)]
    return ((X[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)


def unseeded(X, k, rng):
    return np.random.default_rng().integers(k, size=len(X))


def in_single_precision(X, k, rng):
    return nearest_sample((X + 1e2 * X.min()).astype(np.float32), k, rng)


def centring_in_place(X, k, rng):
    X -= X.mean(axis=0)
    return nearest_sample(X, k, rng)


def dividing_by_the_spread(X, k, rng):
    with np.errstate(all="raise"):
        return nearest_sample(X / X.std(axis=0), k, rng)


def test_a_sound_plugin_passes(plug_in):
    assert failures(plug_in(nearest_sample, deterministic=True)) == {}


@pytest.mark.parametrize(
    ("function", "check"),
    [
        (unseeded, "gives the same labels for the same seed"),
        (in_single_precision, "handles data far from the origin"),
        (centring_in_place, "does not modify the data"),
        (dividing_by_the_spread, "handles constant features"),
        (lambda X, k, rng: nearest_sample(X, max(k, 2), rng), "handles k = 1"),
    ],
)
def test_each_fault_is_caught(plug_in, function, check):
    assert check in failures(plug_in(function))


def test_a_plugin_that_only_raises_passes_no_check(plug_in):
    assert failures(plug_in(lambda X, k, rng: 1 / 0)).keys() == contract.CHECKS.keys()


def test_verify_tests_seedings(tmp_path):
    file = tmp_path / "starts.py"
    file.write_text(
        "import kmbench\n"
        "kmbench.seeding('sound')(lambda X, k, rng: rng.choice(len(X), k, replace=False))\n"
        "kmbench.seeding('pair')(lambda X, k, rng: [0, len(X) - 1])\n"
    )
    app = typer.Typer()
    app.command()(verify)
    result = CliRunner().invoke(app, [str(file)])
    sound, pair = result.output.split("pair, as the seeding of kmeans")
    assert result.exit_code == 1
    assert sound.count("  ok  ") == len(contract.CHECKS)
    assert "FAILED  handles k = 1" in pair and "ok      handles constant features" in pair
