"""What a sweep costs beyond its training. Each case returns a line of results."""

import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from log_reading import READERS
from measuring import Usage, watch

from gensweep.search import load_results
from gensweep.trainables.entry.source import TaskSource
from gensweep.trainables.project.snapshot import Project
from gensweep.trainables.run.records import Outcome, Progress, RunOrder
from gensweep.trainables.run.workspace import Workspace
from gensweep.trainables.workers.helper_process import NO_TELEMETRY

GENSWEEP = Path(sys.executable).with_name("gensweep")
TRIVIAL = """
def train(params, seed):
    for step in range(10):
        yield {"loss": (params["x"] - 0.3) ** 2 + 1 / (1 + step)}
"""
LARGE = """
import os, resource, time, torch
from gensweep.trainables import Task, TaskConfig

class Large(Task):
    config_class, steps, taken, pause, last = TaskConfig, 100, 0, 0, None

    def __init__(self, config, seed):
        self.tensors = [torch.rand(25_000_000) for _ in range(10)]

    def train(self, steps):
        self.pause = max(self.pause, time.monotonic() - (self.last or time.monotonic()))
        time.sleep(0.15)
        self.taken, self.last = self.taken + steps, time.monotonic()
        if self.taken == 40 and not os.path.exists("killed"):
            open("killed", "w").close()
            os.kill(os.getpid(), 9)
        return {}

    def evaluate(self, final):
        return {"pause": self.pause, "peak": 1024 * resource.getrusage(0).ru_maxrss}

    def state_dict(self):
        return {"tensors": self.tensors, "taken": self.taken}

    def load_state_dict(self, state):
        self.tensors, self.taken = state["tensors"], state["taken"]
"""
CHATTY = """
import sys
for step in range(int(sys.argv[1])):
    loss = -1 if step == 654_321 else 1 / (1 + step)
    print(f'{{"step": {step}, "loss": {loss}, "accuracy": {step / 1e6}}}')
"""
SWEEP = "{task: trivial.py:train, space: {x: {min: 0.0, max: 1.0}}, objective: {loss: min}}"


def _trivial(runs: int) -> list[object]:
    Path("trivial.py").write_text(TRIVIAL)
    Path("trivial.yaml").write_text(SWEEP)
    return [GENSWEEP, "run", "trivial.yaml", "--set", f"configs={runs}", "--store", f"store{runs}"]


def _wall(command: Sequence[object]) -> float:
    began = time.monotonic()
    subprocess.run([*map(str, command)], check=True, capture_output=True)
    return time.monotonic() - began


def _best_wall(*command: object) -> float:
    return min(_wall(command) for _ in range(3))


def _gb(size: int) -> str:
    return f"{size / 1e9:.2f} GB"


def start(device: str) -> str:
    """One trivial script in a new store, until MLflow has it, beside the time of `import torch`."""
    Path("one.py").write_text("print('{\"loss\": 1}')")
    Path("one.yaml").write_text("command: python one.py")
    stores = (f"store{number}" for number in itertools.count())
    unit, lines = _best_wall(sys.executable, "-c", "import torch"), []
    for name, flags in (("inline", ["--inline"]), ("on Ray", [])):
        runs = ([GENSWEEP, "run", "one.yaml", "--store", next(stores), *flags] for _ in range(4))
        wall = min(_wall(command) for command in runs)
        lines.append(f"{name} {wall:.1f} s, or {wall / unit:.1f} imports")
    return f"`import torch` {unit:.1f} s; {'; '.join(lines)}"


def long_log(device: str) -> str:
    """What a million printed reports cost beyond ten, from the script to `derive` and MLflow."""
    Path("chatty.py").write_text(CHATTY)
    usages = []
    for count in (10, 1_000_000):
        keys = {"command": f"python chatty.py {count}", "derive": {"best": {"min": "loss"}}}
        Path(f"s{count}.yaml").write_text(json.dumps(keys))
        usages.append(watch([GENSWEEP, "run", f"s{count}.yaml", "--inline"]))
    assert load_results("s1000000").runs["best"][0] == -1  # a single point of the curve has that
    short, long = usages
    return f"{long.wall - short.wall:.0f} s and {(long.peak - short.peak) / 1e6:.0f} MB more"


def overhead(device: str) -> str:
    ours = watch(_trivial(200))
    # With this file in its home folder Ray does not ask cloud metadata addresses where it is.
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    private = {**NO_TELEMETRY, "HOME": str(Path.cwd()), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    script = Path(__file__).with_name("stock_sweep.py")
    stock = watch([sys.executable, script, "200"], env=os.environ | private)
    helped, again = _best_wall(GENSWEEP, "--help"), _best_wall(*_trivial(200))
    return (
        f"{ours.cpu:.0f} CPU-s and {_gb(ours.peak)}; baseline {stock.cpu:.0f} CPU-s and "
        f"{_gb(stock.peak)}; {stock.cpu / ours.cpu:.1f}×. --help {helped:.2f} s; "
        f"run again {again:.2f} s"
    )


def scale(device: str) -> str:
    few, many = watch(_trivial(200)), watch(_trivial(2000))
    results = _best_wall(GENSWEEP, "results", "trivial", "--store", "store2000")
    return (
        f"200 runs {few.wall:.0f} s and {_gb(few.driver_peak)} in the driver and its helpers; "
        f"2,000 runs {many.wall:.0f} s and {_gb(many.driver_peak)}; {many.wall / few.wall:.1f}× "
        f"and {many.driver_peak / few.driver_peak:.1f}×; `results` {results:.1f} s"
    )


def bringing(device: str) -> str:
    """From an export of 20 methods on 25 datasets, with many seeds, to the main table."""
    lines, rng = [], random.Random(0)
    for count in (10_000, 100_000):
        rows = (
            f"run-{k},finished,m{k % 20},d{k // 20 % 25},{k // 500},{rng.random()},{rng.random()}"
            for k in range(count)
        )
        header = "Name,State,method,dataset,seed,val/accuracy,val/loss"
        Path(f"{count}.csv").write_text("\n".join([header, *rows]))
        keys = f"{{runs_from: {{path: {count}.csv, seed: seed}}, across: dataset}}"
        Path(f"s{count}.yaml").write_text(keys)
        run = watch([GENSWEEP, "run", f"s{count}.yaml"])
        table = watch([GENSWEEP, "table", f"s{count}"])
        lines.append(
            f"{count:,} rows: `run` {run.wall:.1f} s, `table` {table.wall:.1f} s, "
            f"{_gb(max(run.peak, table.peak))}"
        )
    return "; ".join(lines)


def project(device: str) -> str:
    """What each run of a script pays for its own copy of a project of 4 kB files."""
    lines = []
    for count in (2_000, 20_000):
        home = Path(f"{count}/above/project").resolve()
        for number in range(count):
            (folder := home / f"folder{number // 50}").mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.txt").write_bytes(os.urandom(4000))
        start = time.monotonic()
        taken = Project(home, home)
        assert taken.trees
        snapshot, walls = time.monotonic() - start, []
        for number in range(5):
            folder = Path(f"store/runs/{count}-{number}").resolve()
            order = RunOrder(TaskSource("script", None, ""), {}, 0, folder=str(folder))
            start = time.monotonic()
            with Workspace(order, taken) as workspace:
                walls.append(time.monotonic() - start)
                disk = sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))
                workspace.conclude(Progress(0, None, [], Outcome("finished")))
        left = sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))
        lines.append(
            f"{count:,} files: a snapshot takes {snapshot:.2f} s, and a run's set-up "
            f"{statistics.median(walls):.2f} s and {disk / 1e6:.0f} MB, of which {left / 1e6:.2f} "
            "MB stay"
        )
    return "; ".join(lines)


def logs(device: str) -> str:
    """Reading a script's curve from each kind of source, at two lengths."""
    lines = []
    for kind, read in READERS.items():
        few, many = (read(count) for count in (100_000, 1_000_000))
        lines.append(f"{kind} {few:.1f} s and {many:.1f} s")
    return "; ".join(lines)


def _in_tasks(name: str, usage: Usage) -> str:
    runs = load_results(name).runs
    share = runs["time/cpu_s"].sum() / usage.wall / (os.cpu_count() or 1)
    return f"{usage.wall:.0f} s; {share:.0%} of all cores inside tasks; {_gb(usage.peak)} in all"


def demo(device: str) -> str:
    return _in_tasks("quickstart", watch([GENSWEEP, "run", "quickstart"]))


def diversity(device: str) -> str:
    return _in_tasks("diversity", watch([GENSWEEP, "run", "diversity"]))


def checkpoint(device: str) -> str:
    """A run with 1 GB of state, which is killed once and so resumes."""
    Path("large.py").write_text(LARGE)
    Path("large.yaml").write_text("{task: large.py:Large, checkpoint_seconds: 2}")
    usage, metrics = watch([GENSWEEP, "run", "large.yaml"]), load_results("large").runs.iloc[0]
    return (
        f"{_gb(usage.peak)} over all processes, and {_gb(metrics['peak'])} at the most in the "
        f"resumed run's; the longest pause in training was {metrics['pause']:.1f} s"
    )


def memory(device: str) -> str:
    script = """import sys, psutil
from gensweep.trainables.multimodal.task import MultimodalTask as Task
task = Task(Task.config_class.build(train_size=int(sys.argv[1])), 0)
task.train(30)
used = psutil.Process().memory_info()
print(f"{(used.rss - used.shared) / 1e6:.0f} MB at {int(sys.argv[1]):,} scenes")"""
    lines = []
    for size in ("10000", "100000"):
        for _ in ("renders", "finds the cache full"):
            line = subprocess.check_output([sys.executable, "-c", script, size], text=True)
        lines.append(line.strip())
    return f"{'; '.join(lines)}, apart from mapped files"
