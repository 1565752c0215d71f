"""Each recipe of docs/architecture.md, followed once."""

from pathlib import Path

import optuna

from gensweep.search import load_results
from gensweep.search.cli.backends import choosing
from gensweep.search.cli.backends.local import LocalBackend
from gensweep.search.definition.samplers import SAMPLERS, SamplerKind
from gensweep.search.execution.inline import InlineExecutor
from gensweep.search.execution.options import EXECUTORS
from gensweep.search.questions import registry
from gensweep.search.questions.answer import Answer
from gensweep.search.questions.compare.question import Compare
from gensweep.search.scheduling.pruner import Pruner
from gensweep.search.scheduling.scheduler import PRUNERS
from gensweep.trainables.entry import kinds
from support import gensweep, run_here, stored_runs, toy, write_sweep

SWEEP = {"task": toy("bowl"), "space": {"x": [0.1, 0.2, 0.3]}, "objective": {"loss": "min"}}


def report():
    return Path(load_results("s").report()).read_text()


def test_a_sampler(monkeypatch):
    kind = SamplerKind("a genetic search", lambda seed, _: optuna.samplers.NSGAIISampler(seed=seed))
    monkeypatch.setitem(SAMPLERS, "genetic", kind)
    assert len(run_here(**SWEEP, sampler="genetic", configs=2)[1]) == 2
    assert "a genetic search" in report()


def test_a_question(monkeypatch):
    class Count(Compare):
        name = key = "count"
        Settings = bool

        def answer(self, history):
            return Answer([f"There are {len(history.counted_runs())} runs."])

    monkeypatch.setattr(registry, "QUESTIONS", [*registry.QUESTIONS, Count])
    monkeypatch.setattr(registry, "SweepFile", registry._all_keys())
    said = gensweep("run", write_sweep(**SWEEP, count=True), "--inline")
    assert "There are 3 runs." in said.stdout + said.stderr
    assert "loss" in report()


def test_a_pruner(monkeypatch):
    class Impatient(Pruner):
        watches_curves = True

        def __init__(self, history, settings):
            pass

        def stop_step(self, run, points):
            return next((point.step for point in points if point.step >= 2), None)

    monkeypatch.setitem(PRUNERS, "median", Impatient)
    run_here(
        task=toy("ramp"), space={"slope": [1]}, objective={"score": "max"}, early_stopping=True
    )
    assert [(run.status, run.step) for run in stored_runs()] == [("stopped", 10)]


def test_an_executor(monkeypatch):
    tickets = []

    class Counting(InlineExecutor):
        def start(self, ticket, order):
            tickets.append(ticket)
            super().start(ticket, order)

    monkeypatch.setitem(EXECUTORS, "counting", Counting)
    monkeypatch.setenv("GENSWEEP_EXECUTOR", "counting")
    gensweep("run", write_sweep(**SWEEP))
    assert len(tickets) == 3


def test_a_backend(monkeypatch):
    class Terse(LocalBackend):
        def status(self, name):
            print(f"{name} is fine")

    monkeypatch.setattr(choosing, "LocalBackend", Terse)
    assert gensweep("status", "s").stdout == "s is fine\n"


def test_a_way_to_name_a_task(monkeypatch):
    class Toy(kinds.InFile):
        def recognises(self, reference):
            return str(reference).startswith("toy://")

        def find(self, reference, folder):
            return super().find(toy(reference.removeprefix("toy://")), folder)

    monkeypatch.setattr(kinds, "KINDS", (Toy(), *kinds.KINDS))
    assert len(run_here(**{**SWEEP, "task": "toy://bowl"})[0].runs) == 3
