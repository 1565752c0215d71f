import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import Field

from gensweep.search import load_results
from gensweep.trainables import TaskConfig
from gensweep.trainables.parameter_table import parameter_table
from support import STORE, gensweep, gensweep_process, rows, run_here, run_traced, toy, write_sweep


def test_help_imports_nothing_heavy():
    script = """import sys, gensweep.search.cli.app
print({"torch", "ray", "optuna", "numpy"} & {*sys.modules})"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_finished_sweep_is_checked_without_torch_or_ray():
    script = """import sys
from gensweep.search.cli.running import load_plan
load_plan("quickstart")
print({"torch", "numba", "ray", "mlflow", "pandas", "sklearn"} & {*sys.modules})"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_bad_input_exits_2_with_no_traceback_and_no_store():
    done = gensweep_process("run", write_sweep(task=toy("Walk"), space={"widht": [2]}), code=2)
    assert done.stderr == "Error: space.widht: Walk has no such parameter. Did you mean 'width'?\n"
    assert "Did you mean 'quickstart'" in gensweep("run", "quikstart", code=2).stderr
    assert not STORE.exists()


def test_dry_run_counts_and_stores_nothing():
    sweep = write_sweep(task=toy("Walk"), space={"width": [2, 3, 4]}, seeds=3)
    text = gensweep("run", sweep, "--dry-run").stdout
    assert "2 configs × 3 seeds = 6 runs" in text
    assert "1 impossible" in text
    assert "width (int): 2, 3, 4" in text
    assert "no comparable runs" in text
    assert not STORE.exists()


@pytest.mark.slow
def test_dry_run_tells_new_runs_from_reused_ones_and_estimates_their_time():
    run_traced(name="other", task=toy("Walk"), space={"width": [2, 4]}, seeds=2)
    run_traced(task=toy("Walk"), space={"width": [6]})
    sweep = write_sweep(task=toy("Walk"), space={"width": [2, 6, 8]}, seeds=3)
    text = gensweep("run", sweep, "--dry-run").stdout
    assert "Runs: 6 new, 2 reused, 1 finished" in text
    assert "Time: about" in text
    assert "8 new, 0 reused" in gensweep("run", sweep, "--dry-run", "--no-reuse").stdout
    unlike = ("--set", "name=longer", "--set", "fixed.steps=400")
    assert "no comparable runs" in gensweep("run", sweep, "--dry-run", *unlike).stdout
    too_many = ("--set", "space.width={min: 2, max: 400}", "--set", "seeds=1000")
    assert "more than 100,000 runs" in gensweep("run", sweep, *too_many, code=2).stderr


def test_results_in_each_format_keep_users_text_as_text():
    run_here(
        task=toy("bowl"), space={"x": [-1], "note": ["=1+1", "[bold]b"]}, objective={"loss": "min"}
    )
    first = rows("s")[0]
    assert [first[key] for key in ("task", "x", "note", "status", "n", "loss", "loss_sem")] == [
        "bowl",
        -1,
        "=1+1",
        "finished",
        1,
        4,
        None,
    ]
    assert rows("s", "--runs")[0]["seed"] == 0
    table = list(csv.DictReader(io.StringIO(gensweep("results", "s", "--format", "csv").stdout)))
    assert [(row["x"], row["note"]) for row in table] == [("-1", "'=1+1"), ("-1", "[bold]b")]
    assert "[bold]b" in gensweep("results", "s").stdout
    assert "Did you mean 's'" in gensweep("status", "ss", code=2).stderr
    assert load_results("s").configs["loss_sem"].dtype == float


def test_list_and_describe():
    assert {"multimodal", "seq2seq", "quickstart", "fewest-primitives"} <= set(
        gensweep("list").stdout.split()
    )
    described = gensweep("describe", "seq2seq").stdout
    assert all(word in described for word in ("primitives", "paper", "geometry/surgery_accuracy"))


def test_train_keeps_a_tasks_prints_out_of_the_json():
    done = gensweep("train", toy("moody"), "--set", "mood=fine", "--seed", 4, "--json")
    assert json.loads(done.stdout)["score"] == 5
    assert "the mood is fine" in done.stderr
    assert "missing_piece" in gensweep("train", toy("broken"), code=1).stderr


def test_data_writes_the_audit_and_overwrites_nothing():
    gensweep("data", "seq2seq", "--set", "primitives=5", "--out", "out")
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "audit.json",
        "ood.txt",
        "test.txt",
        "train.txt",
    ]
    assert json.loads(Path("out/audit.json").read_text())["data/train_size"] == 43
    assert "not an empty folder" in gensweep("data", "seq2seq", "--out", "out", code=2).stderr


def test_debug_shows_the_log_and_the_whole_traceback():
    Path("bad.py").write_text("def helper():\n  1 / 0\nhelper()")
    sweep = write_sweep(task="bad.py:f")
    assert "Traceback" not in gensweep("run", sweep, code=2).stderr
    for words in (("run", sweep, "--debug"), ("--debug", "run", sweep)):
        said = gensweep_process(*words, code=2).stderr
        assert "DEBUG gensweep.trainables.entry.kinds" in said
        assert "line 2, in helper" in said


def test_a_dry_run_counts_what_the_space_holds():
    sweep = write_sweep(
        task=toy("bowl"), space={"x": [0, 1]}, objective={"loss": "min"}, configs=20
    )
    assert "2 configs × 1 seeds = 2 runs" in gensweep("run", sweep, "--dry-run").stdout
    sound = write_sweep(
        task=toy("bowl"), space={"x": {"min": 0.0, "max": 1.0}}, sampler="qmc", configs=9
    )
    done = gensweep("run", sound, "--set", "name=sound", "--dry-run")
    assert ("9 runs" in done.stdout, done.stderr) == (True, "")


def test_the_first_pair_of_a_file_is_shown():
    Path("t.tsv").write_text("q1\tblick twice\tRED RED\nq2\tfep\tBLUE\n")
    fixed = {"train_file": "t.tsv", "steps": 1}
    sweep = write_sweep(task="seq2seq", preset="tiny", fixed=fixed)
    assert "2: 'blick twice'" in gensweep("run", sweep, "--dry-run", code=2).stderr
    fixed |= {"input_column": 2, "output_column": 3}
    sweep = write_sweep(task="seq2seq", preset="tiny", fixed=fixed)
    settings = [word for name, value in fixed.items() for word in ("--set", f"{name}={value}")]
    first = "train: 2 pairs, the first 'blick twice' -> 'RED RED'"
    assert first in gensweep("run", sweep, "--dry-run").stdout
    assert first in gensweep("train", "seq2seq", "--preset", "tiny", *settings).stderr


def test_describe_shows_a_default_that_a_factory_makes():
    class Config(TaskConfig):
        sizes: list[int] = Field(default_factory=lambda: [1, 2])
        needed: int

    assert [row[1] for row in parameter_table(Config)[1:]] == ["[1, 2]", "required"]


def test_no_escape_sequence_reaches_the_terminal_or_latex():
    Path("mine.py").write_text(
        "def f(params, seed):\n  assert params['x'] != 'bad', '\\x1b[2J'\n"
        "  return {'y\\x1b[1m': seed}"
    )
    sweep = write_sweep(task="mine.py:f", space={"x": ["\x1b]0;title\x07", "bad"]}, seeds=2)
    printed = [gensweep("run", sweep, "--dry-run"), gensweep("run", sweep, "--inline", code=1)]
    printed += [gensweep("results", "s", "--format", form) for form in ("table", "csv", "json")]
    printed += [gensweep("status", "s"), gensweep("report", "s", "--out", "out")]
    texts = [done.stdout + done.stderr for done in printed]
    texts += [file.read_text() for file in Path("out").rglob("*.tex")]
    assert len(texts) > len(printed)
    assert not [text for text in texts if re.search("[\x1b\x07]", text)]


def test_a_dry_run_shows_each_settings_files():
    settings = {}
    for name in ("red", "blue"):
        Path(f"{name}.txt").write_text(f"IN: {name} twice OUT: X X\nIN: {name} OUT: X\n")
        settings[name] = {"train_file": f"{name}.txt", "ood_file": f"{name}.txt"}
    sweep = write_sweep(task="seq2seq", preset="tiny", space={"data": {"settings": settings}})
    said = gensweep("run", sweep, "--dry-run").stdout
    assert re.search(r"(?s)With data=red:.*red twice.*With data=blue:.*blue twice", said)
