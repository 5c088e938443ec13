import numpy as np

from kmbench.benchmark.config import load_config
from kmbench.benchmark.plan import make_plan
from kmbench.runner.task_queue import TaskQueue


def test_methods_that_share_a_stage_run_the_same_trials_in_one_group():
    config = {"dataset": ["iris", "wine"], "algorithms": ["orclus", "proclus", "hk-ensemble"]}
    workload = make_plan(load_config(config, trials=3, resamples=2)).workload
    numbers = {key: np.arange(job.count) for key, job in workload.jobs.items()}
    groups = list(TaskQueue(list(workload.jobs.values()), numbers, workload.datasets).groups(2))
    names = {tuple(task.job.method.name for task in group) for group in groups}
    assert names == {("orclus", "hk-ensemble"), ("proclus",)}
    for group in groups:
        assert len({(task.job.data, task.job.subsampling, task.trials) for task in group}) == 1
    tasks = [task for group in groups for task in group]
    for key, expected in numbers.items():
        assert [n for task in tasks if task.job.key == key for n in task.trials] == list(expected)
