import os
import signal
import time
from functools import partial

import pytest

from rip_common.errors import RipError
from rip_lab.workers import cpu_time_s, side_by_side


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


def test_results_come_in_order_from_other_processes_and_jobs_need_no_pickling():
    with side_by_side([lambda at=at: (at, os.getpid()) for at in range(20)]) as results:
        order, processes = zip(*results, strict=True)
    assert order == tuple(range(20))
    assert os.getpid() not in processes


@pytest.mark.parametrize(("workers", "begun"), [(1, 1), (2, 4)])
def test_few_jobs_are_begun_beyond_the_results_taken(workers, begun, tmp_path):
    with side_by_side([(tmp_path / str(at)).touch for at in range(20)], workers) as results:
        next(results)
    assert len(list(tmp_path.iterdir())) == begun


def test_an_error_is_raised_in_its_place_and_ends_the_others_whatever_handles_sigterm():
    def fail():
        raise RipError("No.")

    usual = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        jobs = [lambda: 1, fail, partial(time.sleep, 1000)]
        with pytest.raises(RipError, match="No"), side_by_side(jobs) as results:
            first = next(results)
            next(results)
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert first == 1


def test_a_budget_of_cpu_time_counts_the_workers_and_holds_in_them():
    start_s = cpu_time_s()

    def spend():
        until_s = (began_s := cpu_time_s()) + 0.02
        while cpu_time_s() < until_s:
            pass
        return began_s

    with side_by_side([spend] * 3) as results:
        assert min(results) >= start_s
    assert cpu_time_s() - start_s >= 0.06
