import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from gensweep.trainables import devices
from gensweep.trainables.dropout import dropout
from gensweep.trainables.loading import find_task
from gensweep.trainables.multimodal.task import MultimodalTask
from gensweep.trainables.optimizers import Muon
from gensweep.trainables.records import RunOrder
from gensweep.trainables.run import Run
from gensweep.trainables.seq2seq.models import ARCHITECTURES
from gensweep.trainables.seq2seq.task import Seq2SeqTask
from gensweep.trainables.testing import check_task
from toys import Walk

SENTENCE = {"text_layout": "sentence", "stem": "linear", "optimizer": "adam", "dropout": 0.1}
BUILT_IN = [
    (MultimodalTask, {"jitter": 0.2, "burst_probability": 0.5, "eval_size": 30}),
    (MultimodalTask, {**SENTENCE, "eval_size": 30}),
    *((Seq2SeqTask, {"architecture": name, "primitives": 5}) for name in ARCHITECTURES),
]


@pytest.mark.parametrize(("task", "values"), BUILT_IN)
def test_built_in_tasks_keep_the_contract(task, values):
    check_task(task, "tiny", steps=6, **values)


class Forgetful(Walk):
    def load_state_dict(self, state):
        self.taken = state["taken"]


class Unseeded(Walk):
    def evaluate(self, final):
        return {"ood/accuracy": random.random()}


class Meddling(Walk):
    def geometry(self):
        self.position += 1
        return {}


class Secretive(Walk):
    def audit(self):
        return {"data/size": 1}


@pytest.mark.parametrize(
    ("task", "problem"),
    [
        (Forgetful, "resuming differs"),
        (Unseeded, "two results"),
        (Meddling, "measuring changes"),
        (Secretive, "data/size"),
    ],
)
def test_the_check_finds_broken_tasks(task, problem):
    check_task(Walk)
    with pytest.raises(AssertionError, match=problem):
        check_task(task)


def complete(order):
    run, reports = Run(order), []
    while not reports or not reports[-1].outcome:
        reports.append(run.advance())
    metrics = {k: v for k, v in reports[-1].outcome.metrics.items() if not k.startswith("time/")}
    return reports, metrics, [(p.step, p.metrics) for report in reports for p in report.points]


@pytest.mark.parametrize("name", ["multimodal", "seq2seq"])
def test_a_resumed_run_has_the_curve_and_the_end_of_an_unbroken_one(name):
    source = find_task(name, Path.cwd())
    params = source.load().config_class.build("tiny", steps=45, geometry_every=20).parameters()
    order = RunOrder(source, params, 3, checkpoint_seconds=0, report_seconds=0)
    reports, metrics, curve = complete(order)
    assert [step for step, values in curve if any("p_score" in key for key in values)] == [
        20,
        40,
        45,
    ]
    resumed = complete(replace(order, checkpoint=reports[26].checkpoint, report_seconds=9))
    assert resumed[0][0].resumed_at == 27
    assert resumed[1:] == (metrics, curve)
    assert complete(replace(order, checkpoint=reports[26].checkpoint[:999]))[1] == metrics


@pytest.mark.parametrize(("task", "values"), BUILT_IN)
def test_a_step_leaves_no_tensor_on_the_host_and_never_reads_the_device(task, values, monkeypatch):
    """A meta tensor has no values, so any wait for one raises, as does mixing in a CPU tensor."""
    monkeypatch.setattr(devices, "default_device", lambda: torch.device("meta"))
    built = task(task.config_class.build("tiny", **values), 0)
    (loss,) = built.losses(np.random.default_rng(0))
    loss.backward()
    assert loss.is_meta
    assert all(weight.grad.is_meta for weight in built.model.parameters())


@pytest.mark.gpu
@pytest.mark.parametrize("bf16", [True, False])
@pytest.mark.parametrize(("task", "values"), BUILT_IN)
def test_training_on_a_card(task, values, bf16, monkeypatch):
    if not bf16:
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    built = task(task.config_class.build("tiny", steps=200, **values), 0)
    first = built.train(10)["train/loss"]
    torch.cuda.set_sync_debug_mode("error" if built.dtype == torch.bfloat16 else "default")
    try:
        built.take_step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    built.train(170)
    assert built.train(19)["train/loss"] < first
    assert 0 <= built.evaluate(True)["id/accuracy"] <= 1
    assert built.geometry()


@pytest.mark.gpu
def test_a_share_of_a_card_is_enforced():
    total = torch.cuda.get_device_properties(0).total_memory
    devices.limit_memory(0.25, 0)
    try:
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(total // 3, dtype=torch.uint8, device="cuda")
    finally:
        devices.limit_memory(1.0, 0)


def test_muon_follows_torchs():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.zeros(shape)) for shape in ((24, 8), (24, 8), (8, 16))]
    theirs = [torch.nn.Parameter(weight.detach().clone()) for weight in ours]
    optimizers = (
        Muon(ours, 0.01, torch.float32),
        torch.optim.Muon(theirs, 0.01, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(4):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for a, b in zip(ours, theirs, strict=True):
        assert (a - b).norm() < 0.05 * b.norm()  # theirs rounds to bf16


def test_fast_dropout_drops_its_share_and_follows_torchs_seed():
    x = torch.ones(999, 301, requires_grad=True)
    torch.manual_seed(0)
    first, second = dropout(x, 0.1), dropout(x, 0.1)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert first.mean().item() == pytest.approx(1, abs=0.003)
    assert not torch.equal(first, second)
    torch.manual_seed(0)
    assert torch.equal(dropout(x, 0.1), first)
    first.sum().backward()
    assert torch.equal(x.grad, first)
