"""Each recipe of docs/architecture.md, followed as written in a copy of the source."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

NEW_FILES = {
    "search/questions/count/__init__.py": "",
    "search/questions/count/question.py": """
from gensweep.search.questions.answer import Answer
from gensweep.search.questions.compare.question import Compare

class Count(Compare):
    name = key = "count"
    Settings = bool

    def answer(self, history):
        return Answer([f"There are {len(history.counted_runs())} runs."])
""",
    "search/scheduling/impatient.py": """
from gensweep.search.scheduling.pruner import Pruner

class Impatient(Pruner):
    watches_curves = True

    def __init__(self, history, settings):
        pass

    def stop_step(self, run, points):
        return next((point.step for point in points if point.step >= 2), None)
""",
    "search/execution/counting.py": """
from gensweep.search.execution.inline import InlineExecutor

class Counting(InlineExecutor):
    def start(self, ticket, order):
        print("counted a run")
        super().start(ticket, order)
""",
    "trainables/metrics/stars.py": """
from gensweep.trainables.metrics.reader import Log, MetricReader

class Stars(MetricReader):
    def __init__(self):
        self.records = []

    def see(self, line):
        if line.startswith("*"):
            self.records.append({"stars": float(len(line))})

    def logs(self, *, has_ended):
        yield Log("stars", [self.records])
""",
    "search/cli/backends/terse.py": """
from gensweep.search.cli.backends.local import LocalBackend

class Terse(LocalBackend):
    def status(self, name):
        print(f"{name} is fine")
""",
}
TOY_KIND = """
class Toy(InFile):
    def recognises(self, reference):
        return str(reference).startswith("toy://")

    def find(self, reference, folder):
        return super().find("toys.py:" + reference.removeprefix("toy://"), folder)

"""
# For each list that the recipes name: the file, what to import, and the text before the new entry.
LISTINGS = [
    ("search/questions/registry.py", "search.questions.count.question", "= [Threshold, ", "Count"),
    (
        "search/definition/samplers.py",
        "",
        "SAMPLERS = {",
        '"genetic": SamplerKind("a genetic search", lambda seed, _: optuna_samplers(seed))',
    ),
    (
        "search/scheduling/scheduler.py",
        "search.scheduling.impatient",
        "PRUNERS",
        '"impatient": Impatient',
    ),
    ("search/definition/settings.py", "", "method: Literal[", '"impatient"'),
    (
        "search/execution/options.py",
        "search.execution.counting",
        "EXECUTORS",
        '"counting": Counting',
    ),
    (
        "trainables/metrics/command_metrics.py",
        "trainables.metrics.stars",
        "            patterns,\n",
        "Stars()",
    ),
    ("trainables/entry/kinds.py", "", "\nKINDS", "Toy()"),
]
PROGRAM = """
import os, sys
from gensweep.search import Sweep, cli

os.environ["GENSWEEP_EXECUTOR"] = "counting"
keys = {"task": "toy://ramp", "space": {"x": [1, 2, 3]}, "objective": {"y": "max"}}
genetic = Sweep(name="a", **keys, sampler="genetic", configs=2).run()
assert "a genetic search" in genetic.report().read_text()
Sweep(name="b", **keys, count=True).run()
stopped = Sweep(name="c", **keys, fixed={"z": 1}, early_stopping={"method": "impatient"}).run()
assert set(stopped.runs["status"]) == {"stopped"}
assert Sweep(name="d", command="echo '***'").run().runs["stars"].tolist() == [3]
for sys.argv[1:] in (["results", "b"], ["status", "b"]):
    try:
        cli.main()
    except SystemExit as ended:
        assert not ended.code
"""


def follow_the_recipes(source):
    for name, text in NEW_FILES.items():
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(text)
    for name, module, mark, entry in LISTINGS:
        head, found, tail = (source / name).read_text().partition(mark)
        assert found, name
        if mark.strip().isidentifier():  # the entries begin after the name's `= {` or `= (`
            start = tail.index("= ") + 3
            found, tail = found + tail[:start], tail[start:]
        imports = f"from gensweep.{module} import *\n" if module else ""
        extra = TOY_KIND if entry == "Toy()" else ""
        (source / name).write_text(f"{imports}{head}{extra}{found}{entry}, {tail}")
    with (source / "search/definition/samplers.py").open("a") as file:
        file.write("\ndef optuna_samplers(seed):\n    import optuna\n")
        file.write("    return optuna.samplers.NSGAIISampler(seed=seed)\n")
    choosing = source / "search/cli/backends/choosing.py"
    text = choosing.read_text().replace("LocalBackend(", "Terse(")
    choosing.write_text(f"from gensweep.search.cli.backends.terse import Terse\n{text}")


@pytest.mark.slow
def test_every_recipe_gives_a_part_that_works():
    source = Path("../../source/gensweep").resolve()
    for name in ("analysis", "data", "search", "trainables"):
        shutil.copytree(ROOT / name, source / name)
    follow_the_recipes(source)
    Path("toys.py").write_text(
        "def ramp(p, seed):\n    yield from ({'y': k * p['x']} for k in range(5))"
    )
    Path("use.py").write_text(PROGRAM)
    # MLflow is given no server, since it would only take time.
    settings = {"PYTHONPATH": str(source.parent), "MLFLOW_TRACKING_URI": "http://127.0.0.1:9"}
    done = subprocess.run(
        [sys.executable, "use.py"], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    for said in ("counted a run", "There are 3 runs.", "b is fine"):
        assert said in done.stdout
