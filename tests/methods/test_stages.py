import time

import numpy as np

import kmbench
from kmbench.core.problem import Problem
from kmbench.methods.common.stages import cached_stage, sharing_stages


def slow_and_new():
    time.sleep(0.01)
    return object()


def test_a_stage_is_shared_only_on_request_and_its_time_is_still_charged():
    problem, other = Problem(np.eye(2)), Problem(np.eye(2))
    with sharing_stages() as reused_seconds:
        first = cached_stage(problem, "a", 1, slow_and_new)
        assert cached_stage(problem, "b", 1, slow_and_new) is not first
        assert cached_stage(other, "a", 1, slow_and_new) is not first
        assert reused_seconds == []
        assert cached_stage(problem, "a", 1, slow_and_new) is first
        assert len(reused_seconds) == 1 and reused_seconds[0] >= 0.01
    assert cached_stage(problem, "a", 1, slow_and_new) is not first


def test_an_algorithms_trials_do_not_depend_on_the_other_algorithms():
    def trials(*algorithms):
        config = {"dataset": "subspaces", "algorithms": algorithms, "trials": 2, "resamples": 0}
        table = kmbench.run(config, jobs=1).trials
        return table[table["algorithm"] == "orclus"].reset_index()

    alone = trials("orclus")
    after = trials({"name": "orclus", "starts": 1, "label": "once"}, "hk-ensemble", "orclus")
    columns = ["sse", "objective", "total_iterations"]
    assert after[columns].equals(alone[columns])
