"""What stages cost. Each case returns a line of results."""

import json
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path

from gensweep.search import load_results
from gensweep.search.execution.dispatcher import Dispatcher
from gensweep.search.execution.executor import Capacity, Executor, NodeKind
from gensweep.search.execution.progress import ProgressView
from gensweep.search.execution.signals import HeldSignals
from gensweep.search.execution.staged_training import StagedTraining
from gensweep.search.planning.opening import open_sweep
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.questions.history import History
from gensweep.search.scheduling.scheduler import Scheduler
from gensweep.search.store.database import Store
from gensweep.search.store.reuse import RunCache
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.project.run_files import LAYER_FILE
from gensweep.trainables.run.records import Outcome, Progress, RunEvent, RunOrder

GENSWEEP = Path(sys.executable).with_name("gensweep")
MAKE = """mkdir data; truncate -s 10G data/large
cd data; mkdir images; cd images; seq 20000 | xargs touch
"""
STEP = 'echo $1 > made-$1; echo "{\\"time\\": $(date +%s.%N)}"'


def stage_overhead(device: str) -> str:
    """The time from one trivial stage to the next, on Ray, behind 10 GB and 20,000 files."""
    (home := Path("above/project").resolve()).mkdir(parents=True)
    (home / "make.sh").write_text(MAKE)
    (home / "step.sh").write_text(STEP)
    names = [f"step{number}" for number in range(19)]
    stages = {"make": "sh make.sh"} | {name: f"sh step.sh {name}" for name in names}
    (home / "chain.yaml").write_text(json.dumps({"stages": stages}))
    subprocess.run([GENSWEEP, "run", "chain.yaml"], cwd=home, check=True, capture_output=True)
    result = load_results("chain", home / "gensweep-store")
    first, last = (result.runs[f"{name}/time"][0] for name in (names[0], names[-1]))
    folders = (result.files(1, 0, stage=name).parent for name in names)
    disk = max(sum(512 * path.lstat().st_blocks for path in f.rglob("*")) for f in folders)
    return f"{(last - first) / (len(names) - 1):.2f} s and {disk / 1e3:.0f} kB for each stage"


class Instant(Executor):
    """Sixteen workers whose stages end at once, so that only the driver's own work is left."""

    def __init__(self) -> None:
        self._orders: list[tuple[str, RunOrder]] = []
        self.stages = 0

    def capacity(self) -> Capacity:
        return Capacity((NodeKind(16, 0, alive=1, most=1),))

    def start(self, ticket: str, order: RunOrder) -> None:
        self._orders.append((ticket, order))

    def wait(self, seconds: float) -> tuple[str, RunEvent] | None:
        ticket, order = self._orders.pop(0)
        Path(order.folder).mkdir(parents=True)
        Path(order.folder, LAYER_FILE).write_text("{}")
        self.stages += 1
        score = {"score": 1 / self.stages}
        metrics = {**score, "time/cpu_s": 0.0, "time/wall_s": 0.0}
        outcome = Outcome("finished", metrics, environment={"observer": "tracer"})
        return ticket, Progress(1, None, [CurvePoint(1, 0.0, score)], outcome)

    def stop(self, ticket: str) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self._orders.clear()


def _scheduling_seconds(runs: int) -> tuple[float, int]:
    stages = {"data": "echo {size}", "train": "echo {rate} {seed}", "eval": "echo"}
    space = {"size": [*range(10)], "rate": [*range(runs // 30)]}
    start = time.process_time()
    plan = Plan({"name": "s", "stages": stages, "space": space, "seeds": 3}, Path.cwd())
    with Store(Path(f"../store{runs}").resolve(), write=True) as store, HeldSignals() as signals:
        ledger, kept = open_sweep(store, plan, StartOptions())
        cache = RunCache(ledger, plan.tasks, History(ledger, plan.question).needs)
        scheduler = Scheduler.resuming(ledger, plan.question, kept, cache)
        training = StagedTraining(scheduler, plan.tasks, ProgressView(scheduler, quiet=True))
        dispatcher, executor = Dispatcher(training), Instant()
        while dispatcher.busy:
            dispatcher.step(executor, signals)
        if sum(run.status == "finished" for run in ledger.all_runs()) != runs:
            sys.exit(f"Not all {runs} runs have finished. {training.why_hopeless}")
    return time.process_time() - start, executor.stages


def stage_scheduling(device: str) -> str:
    """The driver's processor time for three stages, of which ten datasets are shared."""
    (home := Path("above/project").resolve()).mkdir(parents=True)
    with chdir(home):
        found = {runs: _scheduling_seconds(runs) for runs in (300, 3000)}
    return "; ".join(
        f"{runs:,} runs, {stages:,} stages: {seconds:.1f} CPU-s, "
        f"{1000 * seconds / runs:.1f} ms a run"
        for runs, (seconds, stages) in found.items()
    )
