import random
from contextlib import suppress

import numpy as np
import pytest
import torch

from gensweep.analysis.factors import UndefinedMetricError
from gensweep.trainables.multimodal.task import MultimodalTask
from gensweep.trainables.seq2seq.models import ARCHITECTURES
from gensweep.trainables.seq2seq.task import Seq2SeqTask
from gensweep.trainables.testing import check_task
from gensweep.trainables.training import devices
from toys import Walk

SENTENCE = {"text_layout": "sentence", "stem": "linear", "optimizer": "adam", "dropout": 0.1}
BUILT_IN = [
    (MultimodalTask, {"jitter": 0.2, "burst_probability": 0.5, "eval_size": 30}),
    (MultimodalTask, {**SENTENCE, "eval_size": 30}),
    *((Seq2SeqTask, {"architecture": name, "primitives": 5}) for name in ARCHITECTURES),
    (Seq2SeqTask, {"architecture": "transformer", "primitives": 5, "positions": "relative"}),
]


@pytest.mark.parametrize(("task", "values"), BUILT_IN)
@pytest.mark.slow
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


@pytest.mark.parametrize(("task", "values"), BUILT_IN)
def test_a_step_leaves_no_tensor_on_the_host_and_never_reads_the_device(task, values, monkeypatch):
    """A meta tensor has no values, so any wait for one raises, as does mixing in a CPU tensor."""
    monkeypatch.setattr(devices, "default_device", lambda: torch.device("meta"))
    built = task(task.config_class.build("tiny", **values), 0)
    (loss,) = built.losses(np.random.default_rng(0))
    loss.backward()
    assert loss.is_meta
    assert all(weight.grad.is_meta for weight in built.model.parameters())


@pytest.mark.parametrize(("task", "values"), BUILT_IN)
def test_predicting_and_representing_leave_no_tensor_on_the_host(task, values, monkeypatch):
    monkeypatch.setattr(devices, "default_device", lambda: torch.device("meta"))
    built = task(task.config_class.build("tiny", **values), 0)
    monkeypatch.setattr(torch.Tensor, "__bool__", lambda _: False)  # decoding asks if all is over
    with built.measuring("test"):
        if task is Seq2SeqTask:
            source = built.corpus.commands.encode([("walk_0", "left"), ("walk_1",)])
            found = [built.model.predict(source, 4)]
            with suppress(UndefinedMetricError):
                found.append(built.model.represent(source))
        else:
            size, objects = built.config.image_size, built.data.splits["id"].objects[:2]
            tokens = built.text.hide(objects, np.zeros(objects.shape, bool)).tokens
            inputs = (
                torch.empty(2, size, size, 3, device="meta"),
                torch.from_numpy(tokens).to("meta"),
            )
            found = [built.model(*inputs), built.model.represent(*inputs)]
    assert all(tensor.is_meta for tensor in found)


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
