"""Simulated tasks with known answers, and a way to run gensweep's real questions on them."""

import math
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from gensweep.search.execution.dispatcher import Dispatcher
from gensweep.search.execution.executor import Capacity, Executor, NodeKind
from gensweep.search.execution.progress import ProgressView
from gensweep.search.execution.signals import HeldSignals
from gensweep.search.execution.training import Training
from gensweep.search.planning.opening import open_sweep
from gensweep.search.planning.plan import Plan
from gensweep.search.planning.start_options import StartOptions
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.scheduling.scheduler import Scheduler
from gensweep.search.store.database import Store
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.run.records import Outcome, Progress, RunEvent, RunOrder

AT_ONCE = 2
Scores = Callable[[Mapping[str, Any], int], list[float]]  # a run's score at each of its steps

# The chance of success, by how many widths ln n lies above the threshold. Each is 1/2 at 0.
SHAPES: dict[str, Callable[[float], float]] = {
    "logistic": expit,
    "step": lambda z: float(z > 0),
    "skewed": lambda z: 1 - 2 ** -math.exp(min(z / 1.5, 30)),
    "falling": lambda z: expit(-z),
    "levels off at 0.8": lambda z: 0.8 * expit(z + math.log(0.5 / 0.3)),
}


class ThresholdProblem:
    """n is whole, from 3 to 1,000. A seed that generalizes scores about 0.97."""

    def __init__(self, number: int, shape: str) -> None:
        rng, self._number, self._shape = np.random.default_rng([1, number]), number, shape
        self.threshold = math.exp(rng.uniform(math.log(10), math.log(300)))
        self._width = rng.uniform(0.15, 0.5)

    def chance(self, n: int) -> float:
        if self._shape == "flat":
            return 0.02
        if self._shape == "humped":
            middle = math.log(25) + 0.4 * math.log(self.threshold / 10)
            return float(expit((1.2 - abs(math.log(n) - middle)) / self._width))
        return SHAPES[self._shape](math.log(n / self.threshold) / self._width)

    def scores(self, params: Mapping[str, Any], seed: int) -> list[float]:
        rng = np.random.default_rng([2, self._number, params["n"], seed])
        generalizes = rng.random() < self.chance(params["n"])
        return [
            float(np.clip(rng.normal(0.97, 0.015) if generalizes else rng.normal(0.1, 0.1), 0, 1))
        ]


@dataclass
class ShallowProblem:
    """x runs from 0 to 1, and the chance of success is ceiling × logistic((x − middle) / width)."""

    number: int
    width: float
    ceiling: float
    shift: float = 0.0

    @property
    def middle(self) -> float:
        return np.random.default_rng([5, self.number]).uniform(0.35, 0.65) + self.shift

    @property
    def threshold(self) -> float:
        """Where half of the seeds succeed; infinite if they never do."""
        if self.ceiling <= 0.5:
            return math.inf
        return self.middle - self.width * math.log(2 * self.ceiling - 1)

    def scores(self, params: Mapping[str, Any], seed: int) -> list[float]:
        chance = self.ceiling * expit((params["x"] - self.middle) / self.width)
        return [float(np.random.default_rng([6, self.number, seed]).random() < chance)]


class ScalingProblem:
    """The threshold of n, from 3 to 3,000, goes as a power of the width, or bends midway."""

    WIDTHS = (32, 64, 128, 256, 512, 1024)

    def __init__(self, number: int, kind: str = "straight") -> None:
        rng, self._number, self._kind = np.random.default_rng([8, number]), number, kind
        self._level = rng.uniform(math.log(50), math.log(200))
        self.exponent = rng.uniform(-1, 0.3 if kind == "straight" else -0.5)
        self.bend = -self.exponent * {"straight": 0, "stops falling": 1, "falls and rises": 2}[kind]
        self._spread = rng.uniform(0.15, 0.8)

    def scores(self, params: Mapping[str, Any], seed: int) -> list[float]:
        size = math.log(params["width"] / 181)
        size = {"straight": size, "stops falling": min(size, 0), "falls and rises": -abs(size)}[
            self._kind
        ]
        above = math.log(params["n"]) - self._level - self.exponent * size
        rng = np.random.default_rng([9, self._number, params["width"], params["n"], seed])
        return [float(rng.random() < expit(above / self._spread))]


def one_mode(mean: float) -> Callable[[np.random.Generator], float]:
    return lambda rng: rng.normal(mean, 0.03)


def two_modes(share: float) -> Callable[[np.random.Generator], float]:
    def score(rng: np.random.Generator) -> float:
        value = rng.normal(0.97, 0.015) if rng.random() < share else rng.normal(0.1, 0.1)
        return float(np.clip(value, 0, 1))

    return score


# How a seed of each of two arms scores.
ARMS = {
    "no effect, one mode": (one_mode(0.5), one_mode(0.5)),
    "no effect, two modes": (two_modes(0.5), two_modes(0.5)),
    "a gain of 0.05": (one_mode(0.55), one_mode(0.5)),
    "a gain of 0.3": (one_mode(0.8), one_mode(0.5)),
    "90% against 20% succeed": (two_modes(0.9), two_modes(0.2)),
    "equal means, the first fails 1 in 5": (two_modes(0.8), one_mode(0.7977)),
}


@dataclass
class Surface:
    """Four parameters, each a list of 8 numbers. The best config truly scores 0.9."""

    number: int
    kind: str = "smooth"
    steps: int = 1

    NAMES = "abcd"
    VALUES = (1, 2, 4, 8, 16, 32, 64, 128)

    def __post_init__(self) -> None:
        rng = np.random.default_rng([3, self.number])
        self._best, self._weights = rng.integers(8, size=4), rng.uniform(0.5, 2, 4)
        if self.kind == "useless parameter":
            self._weights[3] = 0

    def truth(self, params: Mapping[str, Any]) -> float:
        ranks = np.array([self.VALUES.index(params[name]) for name in self.NAMES])
        if self.kind == "cliff" and ranks[0] > self._best[0]:
            return 0.0
        return 0.9 * math.exp(-self._weights @ ((ranks - self._best) / 5) ** 2)

    def scores(self, params: Mapping[str, Any], seed: int) -> list[float]:
        rng = np.random.default_rng([4, self.number, *(params[n] for n in self.NAMES), seed])
        truth = self.truth(params)
        final = (
            float(rng.random() < truth) if self.kind == "two modes" else truth + rng.normal(0, 0.08)
        )
        # A late bloomer is the slower to start the better it ends.
        lag = 0.6 * truth / 0.9 if self.kind == "late bloomers" else 0
        times = (np.arange(1, self.steps + 1) / self.steps - lag).clip(min=0) / (1 - lag)
        curve = final * (1 - np.exp(-5 * times)) / (1 - math.exp(-5)) + rng.normal(
            0, 0.01, self.steps
        )
        return [*map(float, curve[:-1]), final]


class Simulator(Executor):
    """Looks each run's curve up. Runs end in the order in which they began, a few in flight."""

    def __init__(self, scores: Scores) -> None:
        self._scores, self.steps_taken = scores, 0
        self._flights: deque[tuple[str, RunOrder]] = deque()
        self._checkpoints: dict[str, int] = {}

    def capacity(self) -> Capacity:
        return Capacity((NodeKind(AT_ONCE, 0, alive=1, most=1),))

    def start(self, ticket: str, order: RunOrder) -> None:
        self._flights.append((ticket, order))

    def wait(self, seconds: float) -> tuple[str, RunEvent]:
        ticket, order = self._flights.popleft()
        scores = self._scores(order.params, order.seed)
        end = min(order.until_step or len(scores), len(scores))
        self.steps_taken += end - self._checkpoints.get(ticket, 0)
        self._checkpoints[ticket] = end
        points = [CurvePoint(k, 0.0, {"score": score}) for k, score in enumerate(scores[:end], 1)]
        outcome = Outcome("finished" if end == len(scores) else "paused", points[-1].metrics)
        return ticket, Progress(end, len(scores), points, outcome)

    def stop(self, ticket: str) -> None:
        """Each report is a run's last."""

    def close(self) -> None:
        """It holds nothing."""


@contextmanager
def replay(scores: Scores, **keys: Any) -> Iterator[tuple[StoredHistory, int]]:
    """Run a sweep through the real plan, question and store. Yields its history and its steps."""
    in_memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
    with tempfile.TemporaryDirectory(dir=in_memory) as name, Store(Path(name), write=True) as store:
        Path(name, "task.py").write_text("def simulated(params, seed): ...")
        plan = Plan({"name": "s", "task": "task.py:simulated", **keys}, Path(name))
        ledger, kept = open_sweep(store, plan, StartOptions())
        scheduler, simulator = (
            Scheduler.resuming(ledger, plan.question, kept, None),
            Simulator(scores),
        )
        dispatcher = Dispatcher(
            Training(scheduler, plan.tasks, ProgressView(scheduler, quiet=True))
        )
        while dispatcher.busy:
            dispatcher.step(simulator, HeldSignals())
        yield StoredHistory(ledger), simulator.steps_taken
