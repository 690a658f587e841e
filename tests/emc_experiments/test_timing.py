import time
from itertools import chain, repeat

import pytest

from emc_experiments.suites.timing import Comparison, comparison_table, time_together


@pytest.fixture
def taking(monkeypatch):
    """Makes a call that takes the given seconds in turn, and then the last of them for ever, on a simulated clock."""
    elapsed = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(elapsed))

    def make_call(*seconds):
        durations = chain(seconds, repeat(seconds[-1]))
        return lambda: elapsed.append(next(durations))

    return make_call


def test_the_median_round_counts_and_the_warm_up_does_not(taking):
    uneven = taking(60, 2, 50, 3)
    quick = taking(0.001)
    assert time_together(uneven, quick, rounds=3) == pytest.approx([3, 0.001])


def test_without_rounds_a_slow_call_runs_once(taking):
    assert time_together(taking(60, 2), rounds=0) == [60]


def test_the_table_says_how_many_times_as_fast_ours_is(taking, tables_in):
    comparisons = [
        Comparison("quick", "theirs", *time_together(taking(0.0005), taking(0.002))),
        Comparison("slow", "theirs", *time_together(taking(1.5), taking(0.15))),
    ]
    (table,) = tables_in(comparison_table(comparisons))
    assert table.to_numpy().tolist() == [
        ["quick", "500 µs", "theirs", "2.0 ms", "4.00×"],
        ["slow", "1.5 s", "theirs", "150 ms", "0.10×"],
    ]
