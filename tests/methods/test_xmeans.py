import numpy as np
import pytest
from scipy.stats import norm

from kmbench import InputError
from kmbench.estimators import XMeans
from kmbench.methods.xmeans import Criterion, information_criterion

SQUARE = np.array([[0, 0], [0, 2], [2, 0], [2, 2]])


def blobs(centres, size=40):
    centres = np.repeat(centres, size, axis=0)
    return centres + np.random.default_rng(0).normal(size=centres.shape)


@pytest.mark.parametrize(
    "aic, whole, halves", [(False, -23.841476, -16.282980), (True, -24.762034, -18.124097)]
)
def test_criteria_by_hand(aic, whole, halves):
    rule = Criterion(2, aic, 0.0)
    assert information_criterion(np.array([4]), 104.0, rule) == pytest.approx(whole)
    assert information_criterion(np.array([2, 2]), 4.0, rule) == pytest.approx(halves)
    assert information_criterion(np.array([1, 1]), 0.0, rule) == -np.inf


@pytest.mark.parametrize("k_max, bic", [(1, -51.9552), (4, -34.7880)])
def test_bic_of_two_squares(k_max, bic):
    fitted = XMeans(k_min=1, k_max=k_max, random_state=0).fit(np.vstack([SQUARE, SQUARE + 10]))
    assert fitted.bic_ == pytest.approx(bic, abs=1e-4)


@pytest.mark.parametrize("d, scale", [(3, 1), (200, 1), (3, 1e-30)])
def test_bic_is_the_penalised_gaussian_likelihood_in_the_original_features(d, scale):
    X = blobs(np.eye(2, d) * 30, 15) * scale
    fitted = XMeans(k_min=2, k_max=2, random_state=0).fit(X)
    sd = np.sqrt(fitted.inertia_ / (d * 28))
    likelihood = norm.logpdf(X, fitted.cluster_centers_[fitted.labels_], sd).sum()
    likelihood += np.log(np.bincount(fitted.labels_)[fitted.labels_] / 30).sum()
    assert fitted.bic_ == pytest.approx(likelihood - (1 + 2 * d + 1) / 2 * np.log(30))


def test_noise_stays_whole():
    X = np.random.default_rng(0).normal(size=(200, 2))
    fitted = XMeans(k_min=1, k_max=10, random_state=0).fit(X)
    assert len(fitted.cluster_centers_) == 1 and not fitted.notes_


def test_finds_k_and_says_when_the_limit_stopped_it(run_trials):
    X = blobs(np.eye(6) * 30)
    assert (run_trials("xmeans", X, 2, 20, k_max=12).labels.max(axis=1) == 5).all()
    capped = run_trials("xmeans", X, 2, 20, k_max=3)
    assert (capped.labels.max(axis=1) == 2).all()
    assert "k_max = 3" in capped.fits[0].notes[0]


def test_a_fixed_k_forces_splits():
    noise = XMeans(4, random_state=0).fit(blobs([[0, 0]], 200))
    assert len(set(noise.labels_)) == 4 and noise.forced_ == 3
    assert XMeans(2, random_state=0).fit(blobs([[0, 0], [20, 0]])).forced_ == 0


def test_constant_data_is_one_cluster():
    assert not XMeans(k_max=5).fit(np.ones((9, 2))).labels_.any()


def test_crossed_limits():
    with pytest.raises(InputError, match="exceeds"):
        XMeans(k_min=3, k_max=2).fit(SQUARE)


def test_a_cluster_of_equal_rows_is_soon_found_indivisible():
    assert XMeans(3, random_state=0).fit(np.c_[[0, 5, 9]].repeat(10, axis=0)).total_iter_ < 30


def test_aic_differs_from_bic_by_its_penalty():
    X = np.vstack([SQUARE, SQUARE + 10])
    fitted = XMeans(k_min=2, k_max=2, criterion="aic", random_state=0).fit(X)
    assert fitted.aic_ == pytest.approx(-34.7880 + 3 * np.log(8) - 6, abs=1e-4)


def test_the_best_model_seen_is_returned_and_ranks_the_trials(run_trials):
    # Splitting the narrow pair improves the criterion on its own samples, but not on all the data.
    X = np.vstack([blobs([[0, 0], [20, 0]]) / 1000, blobs([[50, 0]], 200)])
    fit = run_trials("xmeans", X, 2, k_max=3).fits[0]
    assert "k_max = 3" in fit.notes[0] and fit.labels.max() == 1
    assert fit.objective == -fit.details["bic"]


def test_the_split_that_gains_most_comes_first():
    X = blobs([[0, 0], [0, 10], [1000, 0], [1000, 60]])
    labels = XMeans(3, random_state=0).fit_predict(X)
    assert len(set(labels[:80])) == 1 and len(set(labels[80:])) == 2


def test_a_lone_outlier_is_not_split_off():
    X = np.vstack([blobs([[0, 0]]), [100, 0]])
    assert not XMeans(k_min=1, random_state=0).fit_predict(X).any()
