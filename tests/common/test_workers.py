import pytest
from support import python

GROWING = """
import os, time
import numpy as np
from dino_envs.common.workers import Workers

kept = []

def grow(task):
    kept.append(np.ones(20_000_000))
    time.sleep(0.6)
    return task, os.getpid()

tasks, processes = zip(*(result for _, result in Workers(2).run(grow, range(10))))
print(sorted(tasks) == list(range(10)), len(set(processes)) > 2)
"""


@pytest.mark.slow
def test_a_worker_whose_memory_grows_is_replaced_without_loss_or_warning():
    done = python(GROWING)
    assert done.stdout.split() == ["True", "True"] and not done.stderr
