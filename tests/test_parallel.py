import os
import time

import pytest

from kneekit.parallel import AHEAD_PER_WORKER, ordered_map, started_map
from tests.support import wait_until


@pytest.mark.parametrize("workers", [1, 2])
def test_results_keep_their_order_and_only_a_few_items_are_taken_ahead(workers):
    taken = []
    for index, result in enumerate(ordered_map(lambda n: n * n, (taken.append(n) or n for n in range(30)), workers)):
        assert result == index**2
        assert len(taken) <= index + 1 + AHEAD_PER_WORKER * workers
    assert index == 29


def test_only_the_item_that_kills_its_worker_is_lost():
    results = ordered_map(lambda n: os._exit(1) if n == 3 else n, range(7), 2, on_crash=lambda n: f"lost {n}")
    assert list(results) == [0, 1, 2, "lost 3", 4, 5, 6]


@pytest.mark.slow
def test_a_head_start_is_worked_through_before_any_result_is_asked_for_and_outlives_a_crash(tmp_path):
    def work(number):
        if number == 9:
            os._exit(1)
        (tmp_path / str(number)).touch()
        return number

    taken = []
    results = started_map(work, (taken.append(n) or n for n in range(30)), 2, lambda n: None, head_start=12)
    wait_until((tmp_path / "7").exists)
    assert len(taken) == 12
    for index, result in enumerate(results):
        assert result == (None if index == 9 else index)
        assert len(taken) <= max(12, index + 1 + AHEAD_PER_WORKER * 2)
    assert index == 29


def test_an_error_in_a_worker_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda n: 1 / n, [1, 0], 2))


def test_a_hung_worker_does_not_outlast_the_deadline():
    assert list(ordered_map(time.sleep, [3600, 3600], 2, deadline=time.monotonic() + 0.3)) == []


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_deadline_that_has_already_passed_ends_quietly():
    assert [list(ordered_map(abs, range(9), 2, deadline=0)) for _ in range(5)] == [[]] * 5
