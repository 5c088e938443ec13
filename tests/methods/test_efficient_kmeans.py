import numpy as np
import pytest
from scipy.stats import ttest_ind
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from kmbench import InputError
from kmbench.estimators import EfficientKMeans
from kmbench.methods.efficient_kmeans import merge_closest
from kmbench.stats.measures import score


def test_merging_weighs_by_size():
    # 0 and 4 merge at 3.6, which is 6.4 from 10. Unweighted, at 2, they would leave 10 to 17.
    centres, sizes = np.c_[[0.0, 17, 4, 10]], np.array([1, 1, 9, 2])
    labels = np.repeat(np.arange(4, dtype=np.int32), sizes)
    merge_closest(centres, sizes, labels, 2)
    assert labels.tolist() == [0, 1] + [0] * 11
    assert centres[:2, 0] == pytest.approx([56 / 12, 17])


def test_no_lloyd_pass_follows_the_merge():
    X = np.c_[[0] * 20 + [9] + [16] + [24] * 20]
    fitted = EfficientKMeans(2, k_prime=4, random_state=0).fit(X)
    assert fitted.labels_[20] == fitted.labels_[21]
    assert not np.array_equal(fitted.transform(X).argmin(axis=1), fitted.labels_)
    assert np.array_equal(fitted.predict(X), fitted.labels_)


def test_more_subsamples_give_a_better_start(run_trials, iris):
    one, many = (run_trials("efficient-kmeans", iris, 6, 300, subsamples=j) for j in (1, 30))
    assert many.columns["iterations"].mean() < 0.8 * one.columns["iterations"].mean()
    assert (many.columns["total_iterations"] >= many.columns["iterations"] + 60).all()


def test_spare_centres_hurt_on_wine(run_trials):
    X, y = load_wine(return_X_y=True)
    runs = (run_trials("efficient-kmeans", scale(X), 3, 200, k_prime=each) for each in (4, 6, 12))
    one, three, nine = (score(run.labels, y)["accuracy"] for run in runs)
    assert ttest_ind(one, three, alternative="greater").pvalue < 1e-6
    assert ttest_ind(three, nine, alternative="greater").pvalue < 1e-6


@pytest.mark.parametrize("k_prime, message", [(2, "must exceed"), (4, "only 3 distinct")])
def test_impossible_k_prime(k_prime, message):
    with pytest.raises(InputError, match=message):
        EfficientKMeans(2, k_prime=k_prime).fit(np.c_[[1, 2, 6, 6]])


def test_one_spare_centre_by_default(run_trials, iris):
    default, spelt = (
        run_trials("efficient-kmeans", iris, 3, 9, k_prime=each) for each in (None, 4)
    )
    assert np.array_equal(default.labels, spelt.labels)
