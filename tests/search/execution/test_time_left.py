import pytest

from gensweep.search.execution.time_left import TimeLeft
from gensweep.search.store.records import RunRecord


class Clock:
    now = 0

    def __call__(self):
        return self.now


def begun(tasks):
    clock, runs = Clock(), [RunRecord("key", seed) for seed in range(len(tasks))]
    pace = TimeLeft(set(tasks), clock)
    for run, task in zip(runs, tasks, strict=True):
        pace.started(run, task)
    return clock, pace, runs


def end(pace, run, status="finished"):
    run.status = status
    pace.ended(run)


def test_steps_alone_give_no_estimate_and_nor_does_a_quick_failure():
    clock, pace, (first, second) = begun("aa")
    clock.now, first.step, first.steps = 5, 90, 100
    end(pace, second, "failed")
    assert pace.seconds([first], 8) is None


def test_the_runs_that_wait_share_the_workers():
    clock, pace, (first, second) = begun("aa")
    clock.now = 10
    end(pace, first)
    assert pace.seconds([second], 8) == 8 * 10 / 2


def test_a_quick_task_says_nothing_of_a_slow_one():
    clock, pace, (quick, slow) = begun("ab")
    clock.now = 10
    end(pace, quick)
    assert pace.seconds([slow], 4) is None


def test_a_long_run_under_way_counts_by_its_steps_or_ends_the_estimate():
    clock, pace, (short, long) = begun("aa")
    clock.now = 10
    end(pace, short)
    clock.now = 20
    assert pace.seconds([long], 4) is None
    long.step, long.steps = 20, 100
    assert pace.seconds([long], 4) == pytest.approx((80 + 4 * 55) / 2)


def test_a_script_that_does_not_say_its_length_is_taken_to_go_as_far_as_the_others():
    clock, pace, (short, slow) = begun("aa")
    clock.now, short.step = 10, 20
    end(pace, short)
    clock.now, slow.step = 30, 5
    assert pace.seconds([slow], 0) == 90


def test_after_a_resume_only_runs_that_were_trained_in_one_piece_count():
    clock, pace, (resumed,) = begun("a")
    pace.recall(RunRecord("key", 1, "finished", metrics={"time/wall_s": 50}), "a")
    pace.recall(RunRecord("key", 2, "finished", resumed=1, metrics={"time/wall_s": 95}), "a")
    clock.now = 10
    assert pace.seconds([resumed], 1) == 40 + 50
