"""`init`, `schema` and the shell's completion."""

import json
import os
import shutil
from pathlib import Path

import jsonschema
import pytest

from gensweep.search.planning.files.sweep_files import bundled_sweeps, read_keys
from support import ROOT, gensweep, gensweep_process, rows, run_here

SCRIPT = """
import argparse, json
parser = argparse.ArgumentParser()
parser.add_argument("--learning-rate", "-l", type=float, default=0.5, help="how\\nfast")
parser.add_argument("--augment", action="store_true")
parser.add_argument("--shape", choices=["wide", "deep"], default="wide")
parser.add_argument("--data_seed", type=int, default=7)
parser.add_argument("--random_seed", type=int, default=0)
args = parser.parse_args()
open("trained", "w")
print(json.dumps({"y": args.learning_rate + 10 * args.augment + 100 * args.random_seed}))
"""


def test_the_file_for_argparse_runs_as_it_is_and_with_its_comments_switched_on():
    Path("my script.py").write_text(SCRIPT)
    said = gensweep("init", "my script.py").stdout
    assert "seed goes to --random_seed.\n--data_seed is a seed too, and stays 7" in said
    assert not Path("trained").exists()
    gensweep("run", "sweep.yaml", "--inline")
    assert [row["y"] for row in rows("my script", "--runs")] == [100.5, 200.5, 300.5]
    text = Path("sweep.yaml").read_text()
    assert '  # shape: ["wide", "deep"]' in text
    Path("sweep.yaml").write_text(
        text.replace("  # learning", "  learning").replace("  # aug", "  aug")
    )
    gensweep("run", "sweep.yaml", "--inline", "--set", "seeds=1", "--set", "name=s")
    assert [row["y"] for row in rows("s")] == [0.5, 10.5]
    assert "sweep.yaml exists" in gensweep("init", "my script.py", code=2).stderr


KINDS_OF_PARSER = {
    "argparse": """import argparse
p = argparse.ArgumentParser()
p.add_argument("-rate", type=float, default=0.5)
p.add_argument("-seed", type=int)
p.add_argument("--amp", action=argparse.BooleanOptionalAction, default=True)
report(**vars(p.parse_args()))""",
    "click": """import click
options = [click.option("--rate", default=0.5), click.option("--seed", type=int)]
options.append(click.option("--amp/--no-amp", default=True))
click.command()(options[0](options[1](options[2](report))))()""",
    "typer": """import typer
def main(rate: float = 0.5, seed: int = 0, amp: bool = True):
    report(rate, seed, amp)
typer.run(main)""",
}


@pytest.mark.parametrize("kind", KINDS_OF_PARSER)
def test_a_module_with_each_kind_of_parser(kind):
    Path("app").mkdir()
    Path("app/tools.py").write_text("def report(rate, seed, amp): print({'y': rate + seed + amp})")
    Path("app/go.py").write_text(f"from .tools import report\n{KINDS_OF_PARSER[kind]}")
    assert "with 2 option(s)" in gensweep("init", "app.go").stdout
    text = Path("sweep.yaml").read_text()
    assert "python -m app.go -" in text
    Path("sweep.yaml").write_text(text.replace("  # ", "  ").replace("  many", "  # many"))
    gensweep("run", "sweep.yaml", "--inline", "--set", "seeds=[2]")
    assert [row["y"] for row in rows("go")] == [2.5, 3.5]


def test_the_template_for_hydra_has_its_way_of_passing_values():
    Path("train.py").write_text("import absent, hydra\n@hydra.main()\ndef main(): pass")
    gensweep("init", "train.py")
    assert "--" not in Path("sweep.yaml").read_text()


@pytest.mark.slow
def test_the_file_for_hydra_lists_its_config():
    shutil.copytree(ROOT / "examples/hydra_script", "project")
    gensweep("init", "project/train.py", "--out", "project/new.yaml")
    text = Path("project/new.yaml").read_text()
    assert "python train.py seed={seed} {*hydra}" in text
    assert "  # optimizer.lr: [0.1]" in text
    assert not list(Path().rglob("outputs"))


@pytest.mark.parametrize(
    ("script", "warning"),
    [
        ("import argparse, absent", "No module named 'absent'"),
        ("import argparse; open('kept', 'w')", "ended without reading any"),
        ("open('kept', 'w')", "no option of train.py could be read"),
    ],
)
def test_any_other_script_gets_the_template_and_changes_nothing(script, warning):
    Path("train.py").write_text(script)
    Path("kept").write_text("mine")
    assert warning in gensweep("init", "train.py").stderr
    assert Path("kept").read_text() == "mine"
    assert "1 runs" in gensweep("run", "sweep.yaml", "--dry-run").stdout


def test_the_schema_takes_every_shipped_sweep_and_refuses_mistakes():
    schema = json.loads(gensweep("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert all(key["description"] for key in schema["properties"].values())
    validator = jsonschema.Draft202012Validator(schema)
    for path in (*bundled_sweeps().values(), *ROOT.glob("examples/grokking/*.yaml")):
        validator.validate(read_keys(path))
    validator.validate({"seeds": {"until": "settled", "max": 9}, "space": None})
    for keys in (
        {"seed": 3},
        {"sampler": "tpee"},
        {"space": {"x": {"low": 1}}},
        {"seeds": {"max": 3}},
    ):
        assert not validator.is_valid(keys)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "offer"),
    [
        ("resu", "results"),
        ("run enough-p", "enough-primitives"),
        ("status mi", "mine"),
        ("train seq", "seq2seq"),
        ("train seq2seq --set primi", "primitives="),
        ("run diversity --set fixed.hidden", "fixed.hidden_size="),
    ],
)
def test_the_shell_completes_commands_sweeps_tasks_and_parameters(line, offer):
    run_here(name="mine", task=lambda params, seed: {"y": 1})
    asking = {"COMP_WORDS": f"gensweep {line}", "COMP_CWORD": str(len(line.split()))}
    said = gensweep_process(env={**os.environ, **asking, "_GENSWEEP_COMPLETE": "complete_bash"})
    assert offer in said.stdout.split()
