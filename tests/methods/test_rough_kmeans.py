import numpy as np
import pytest

from kmbench.estimators import KMeans, RoughKMeans

LINE = np.c_[[0, 2, 6.4, 10, 12]]  # k-means ends at 1 and 9.47


def test_without_a_boundary_it_is_lloyd(iris):
    rough = RoughKMeans(4, variant="lingras-west", zeta=1, random_state=0).fit(iris)
    lloyd = KMeans(4, random_state=0).fit(iris)
    assert np.array_equal(rough.labels_, lloyd.labels_)
    assert np.allclose(rough.cluster_centers_, lloyd.cluster_centers_)


@pytest.mark.parametrize("nearness", [{"zeta": 1.8}, {"epsilon": 2.5}])
@pytest.mark.parametrize(
    "variant, others", [("lingras-west", [6.4, 6.4]), ("peters", [8.4 / 3, 28.4 / 3])]
)
def test_centres_by_hand(variant, others, nearness):
    fitted = RoughKMeans(2, variant=variant, init=LINE[[0, 3]], **nearness).fit(LINE)
    assert fitted.cluster_centers_[:, 0] == pytest.approx(0.7 * np.r_[1, 11] + 0.3 * np.r_[others])
    assert fitted.boundary_ == 0.2 and fitted.converged_


@pytest.mark.parametrize("variant", ["peters", "lingras-west"])
def test_a_point_is_in_one_lower_approximation_or_several_boundaries(iris, variant):
    fitted = RoughKMeans(4, variant=variant, zeta=1.5, random_state=0).fit(iris)
    lower, boundary = fitted.lower_.sum(axis=1), (fitted.upper_ & ~fitted.lower_).sum(axis=1)
    assert (((lower == 1) & (boundary == 0)) | ((lower == 0) & (boundary >= 2))).all()
    assert 0 < fitted.boundary_ == np.mean(boundary > 0)


def test_peters_keeps_a_lower_approximation_member_for_each_centre(iris):
    fitted = RoughKMeans(3, zeta=1e6, random_state=0).fit(iris)
    assert fitted.lower_.sum(axis=0).tolist() == [1, 1, 1]


def test_epsilon_is_in_the_datas_units():
    assert (
        RoughKMeans(2, init=LINE[[0, 3]] * 1e30, epsilon=2.5e30).fit(LINE * 1e30).boundary_ == 0.2
    )


def test_a_capped_run_has_not_converged(iris):
    assert not RoughKMeans(4, zeta=1.5, max_iter=2, random_state=0).fit(iris).converged_
