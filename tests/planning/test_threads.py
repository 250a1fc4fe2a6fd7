"""The thread scheduler, on a search that is not an itemset miner, and the remaining time."""

import time
from unittest import mock

import pytest

from bitmine.executors.threads import run_on_threads
from bitmine.runtime import ExecutionContext
from bitmine.runtime.progress import ProgressBar, estimate_remaining_seconds

VALUE_COUNT = 400


class RangeWorker:
    """Visits one integer of a range per time slice."""

    def __init__(self):
        self.values, self.buffer, self.results = range(0), [], []

    def load_task(self, task):
        self.values = task

    def run_time_slice(self):
        time.sleep(0.0002)
        self.buffer.append(self.values[0])
        self.values = self.values[1:]
        return bool(self.values)

    def request_yield(self):
        pass

    def split_task(self):
        middle = (len(self.values) + 1) // 2
        self.values, task = self.values[:middle], self.values[middle:]
        return task or None

    def flush_results(self):
        self.results += self.buffer
        self.buffer = []

    def get_remaining_progress(self):
        return len(self.values) / VALUE_COUNT


@pytest.mark.parametrize(("max_threads", "worker_counts"), [(1, [1]), (None, [2, 3, 4])])
def test_every_value_is_visited_once(max_threads, worker_counts):
    context = ExecutionContext(n_jobs=4, progress=False)
    workers = run_on_threads([range(VALUE_COUNT)], RangeWorker, context, max_threads)
    assert len(workers) in worker_counts
    assert sorted(value for worker in workers for value in worker.results) == [*range(VALUE_COUNT)]
    assert context.progress_fraction == pytest.approx(1)


@pytest.mark.parametrize(
    ("expected_seconds", "fraction", "remaining_seconds"),
    [
        (50, 0, 40),
        (5, 0, None),
        (5, 0.25, 30),
        (40, 0.25, 30),
        (20, 0.25, 30),
        (170, 0.5, 10 * 8**0.5),
        (50, 0.5, 20),
        (50, 1, 0),
    ],
)
def test_the_remaining_time_after_ten_seconds(expected_seconds, fraction, remaining_seconds):
    estimate = estimate_remaining_seconds(expected_seconds, 10, fraction)
    assert estimate == pytest.approx(remaining_seconds)


def test_the_bar_shows_the_remaining_time(capsys):
    bar = ProgressBar(True, "itemsets")
    bar.set_duration_estimator(lambda: 90.9)
    bar.update(0.0, 0)
    bar._bar.refresh()
    bar.close()
    assert "about 01:" in capsys.readouterr().err


@pytest.mark.parametrize("show", [False, True])
def test_the_duration_is_estimated_once_and_only_for_a_visible_bar(show, capsys):
    bar, estimator = ProgressBar(show, "itemsets"), mock.Mock(return_value=1.0)
    bar.set_duration_estimator(estimator)
    bar.update(0.1, 0)
    bar.update(0.2, 0)
    bar.close()
    assert estimator.call_count == show
