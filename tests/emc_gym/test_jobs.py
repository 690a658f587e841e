import threading
import time

import pytest

from emc_gym.jobs import each, jobs


@pytest.mark.parametrize("n_jobs", [None, 1, 3])
def test_nested_tasks_keep_their_order_and_never_use_more_threads_than_jobs(n_jobs):
    threads = set()

    def product(i, j):
        threads.add(threading.get_ident())
        time.sleep(0.002)
        return i * j

    with jobs(n_jobs):
        table = each(lambda i: each(lambda j: product(i, j), range(6)), range(5))
    assert table == [[i * j for j in range(6)] for i in range(5)]
    assert len(threads) == (n_jobs or 1)


@pytest.mark.parametrize("failing", [0, 5])
def test_a_tasks_error_reaches_the_caller(failing):
    with pytest.raises(ZeroDivisionError), jobs(2):
        each(lambda i: 1 / (i - failing), range(6))


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all", True])
def test_a_bad_number_of_jobs_is_named(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be"), jobs(n_jobs):
        pass
