"""Records in arrays behave as lists do, and a long log loses no point."""

import math
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from gensweep.trainables.entry.command_task import ReportRules
from gensweep.trainables.metrics import curve
from gensweep.trainables.metrics.packed import PackedRows
from gensweep.trainables.metrics.reader import Log, Points
from gensweep.trainables.metrics.series import Series
from support import run_here, stored_runs

NUMBERS = st.floats(allow_nan=False, allow_subnormal=False)
ROWS = st.lists(st.dictionaries(st.sampled_from("abc"), NUMBERS | st.none() | st.just("text")))


@given(ROWS, st.integers(0, 8), ROWS)
def test_packed_rows_equal_a_list_through_cutting_and_adding(first, count, second):
    packed, plain = PackedRows(first), first[:count] + second
    packed.keep(count)
    packed.extend(second)
    assert [list(row.items()) for row in packed] == [list(row.items()) for row in plain]
    assert packed[1:] == plain[1:]
    points = Points(enumerate(plain))
    assert points.finals() == {name: cell for row in plain for name, cell in row.items()}


@given(
    st.lists(st.tuples(st.integers(0, 9), st.sampled_from(["a", "b", "epoch"]), st.integers(0, 3)))
)
def test_the_quick_way_through_plain_rows_gives_what_the_general_one_does(reports):
    rows = [{"step": float(step), name: float(value)} for step, name, value in reports]
    series = Series(Log("printed", [rows]), ReportRules())
    assert series._as_they_stand() in (None, series._walk())


def test_a_changed_point_is_found_and_nan_is_no_change():
    before = Points([(1, {"a": math.nan}), (2, {"a": 1.0})])
    assert Points([(1, {"a": math.nan}), (2, {"a": 1.0}), (3, {})]).shared_start(before) == 2
    assert Points([(1, {"a": math.nan}), (2, {"a": 2.0})]).shared_start(before) == 1


def test_derive_sees_every_point_of_a_log_that_passes_in_pieces():
    line = """print('{"step": %d, "loss": %d}' % (k, -1 if k == 6001 else k))"""
    Path("train.py").write_text(f"for k in range(12_000): {line}")
    result, _ = run_here(command="python train.py", derive={"best": {"min": "loss"}})
    assert result.runs["best"].tolist() == [-1]
    assert result.curve(1, 0)["step"].tolist() == list(range(12_000))


def test_a_run_that_reports_more_than_the_limit_fails_and_says_so(monkeypatch):
    monkeypatch.setattr(curve, "MAX_REPORTS", 5)
    run_here(task=lambda params, seed: ({"y": k} for k in range(9)))
    assert "report less often" in stored_runs()[0].cause


def test_lightnings_csv_is_read_if_nothing_else_is_reported():
    Path("train.py").write_text(
        "import os; os.makedirs('lightning_logs/version_0')\n"
        "open('lightning_logs/version_0/metrics.csv', 'w').write('epoch,step,acc\\n0,7,0.5\\n')"
    )
    assert run_here(command="python train.py")[0].runs["acc"].tolist() == [0.5]
