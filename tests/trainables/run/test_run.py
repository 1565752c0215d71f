"""One run, in this process."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from gensweep.trainables.entry.kinds import find_task
from gensweep.trainables.run import process
from gensweep.trainables.run.records import RunOrder
from gensweep.trainables.run.run import Run
from gensweep.trainables.seq2seq.task import Seq2SeqTask
from support import order_of, outcome, run_here
from toys import Walk


def complete(order):
    """Its reports, final metrics and curve, and each checkpoint that it saved."""
    run, reports, saved = Run(order), [], []
    while not reports or not reports[-1].outcome:
        reports.append(run.advance())
        saved.append(reports[-1].saved and Path(order.folder, "checkpoint.pt").read_bytes())
    metrics = {k: v for k, v in reports[-1].outcome.metrics.items() if not k.startswith("time/")}
    curve = [(p.step, p.metrics) for report in reports for p in report.points]
    return reports, metrics, curve, saved


@pytest.mark.parametrize("name", ["multimodal", "seq2seq"])
@pytest.mark.slow
def test_a_resumed_run_has_the_curve_and_the_end_of_an_unbroken_one(name):
    source = find_task(name, Path.cwd())
    params = source.load().config_class.build("tiny", steps=45, geometry_every=20).parameters()
    order = RunOrder(source, params, 3, folder="run", checkpoint_seconds=0, report_seconds=0)
    _, metrics, curve, saved = complete(order)
    assert [step for step, values in curve if any("p_score" in key for key in values)] == [
        20,
        40,
        45,
    ]
    checkpoint, order = Path("run/checkpoint.pt"), replace(order, report_seconds=99)
    checkpoint.write_bytes(saved[26])
    resumed = complete(order)
    assert resumed[0][0].notes == ("resumed from step 27",)
    assert resumed[1:3] == (metrics, curve)
    middle = len(saved[26]) // 3
    for damaged in (saved[26][:999], saved[26][:middle] + bytes(2000) + saved[26][middle + 2000 :]):
        checkpoint.write_bytes(damaged)
        again = complete(order)
        assert "damaged" in again[0][0].notes[0]
        assert again[1] == metrics


@pytest.mark.parametrize(
    ("result", "status", "text"),
    [
        (0.5, "failed", "Return or yield dicts"),
        ({"y": "high"}, "failed", "y is 'high'"),
        ({"train/loss": float("inf")}, "diverged", "train/loss is inf"),
    ],
)
def test_bad_reports(result, status, text):
    found = outcome(lambda params, seed: result)
    assert found.status == status
    assert text in found.error


def test_a_side_metric_that_is_not_finite_is_missing():
    found = outcome(lambda params, seed: {"y": 1, "ratio": float("nan")})
    assert (found.status, found.missing) == ("finished", {"ratio": "it was nan"})


@pytest.mark.parametrize("step", [1e19, 0.25])
def test_a_step_that_is_no_count_fails_the_run(step):
    found = outcome(lambda params, seed: {"step": step, "y": 1})
    assert found.status == "failed"
    assert found.cause.startswith(f"ValueError: step is {step}. Give a whole number")


def allocate_too_much(params, seed):
    torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.parametrize(
    ("message", "status"),
    [
        (None, "out_of_memory"),
        ("CUDA error: out of memory\nCompile with TORCH_USE_CUDA_DSA", "out_of_memory"),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate", "out_of_memory"),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "out_of_memory"),
        ("CUDA error: device-side assert triggered\nCompile with TORCH_USE_CUDA_DSA", "failed"),
    ],
)
def test_out_of_memory_is_recognised_and_an_error_is_known_by_its_first_line(message, status):
    def raises(params, seed):
        raise RuntimeError(message)

    found = outcome(raises if message else allocate_too_much)
    assert found.status == status
    assert message is None or found.cause == "RuntimeError: " + message.splitlines()[0]


def test_a_huge_message_is_cut():
    found = outcome(lambda params, seed: {}["x" * 5_000_000])
    assert len(found.cause) < 1000
    assert len(found.error) < 30_000


class Sampling(Walk):
    def samples(self):
        if self.config.fault:
            return {"notes.txt": "text"}
        return {"a/x.png": b"a", "b/x.png": b"b", "c/y.png": b"c", "checkpoint.pt": b"d"}


def test_every_sample_keeps_a_file_and_text_for_bytes_fails_only_its_run():
    assert outcome(Sampling).status == "finished"
    assert {file.name: file.read_text() for file in Path("run").iterdir()} == {
        "a_x.png": "a",
        "b_x.png": "b",
        "y.png": "c",
        "_checkpoint.pt": "d",
    }
    configs = run_here(task=Sampling, space={"fault": ["text", ""]})[0].runs
    assert configs["status"].tolist() == ["failed", "finished"]
    assert "Give bytes" in configs["error"][0]


class WithArrays(Walk):
    """It also draws from a global generator, which it does not save."""

    def train(self, steps):
        self.position += np.random.random()
        return super().train(steps)

    def state_dict(self):
        state = {"taken": np.int64(self.taken), "position": np.array([self.position])}
        return {**state, "extra": Path()} if self.config.fault else state

    def load_state_dict(self, state):
        self.taken, self.position = int(state["taken"]), state["position"][0]


def test_numpy_values_resume_and_other_objects_are_named_once():
    order = replace(order_of(WithArrays), checkpoint_seconds=0, report_seconds=0)
    _, metrics, _, saved = complete(order)
    Path("run/checkpoint.pt").write_bytes(saved[9])
    resumed = complete(order)
    assert (resumed[0][0].notes, resumed[1]) == (("resumed from step 10",), metrics)

    reports, unsaved, _, saved = complete(
        replace(order, params={"fault": "object"}, folder="other")
    )
    (note,) = (note for report in reports for note in report.notes)
    assert "pathlib" in note
    assert (unsaved, any(saved)) == (metrics, False)


def test_a_run_records_the_dtype_and_the_micro_batch_that_it_used():
    params = Seq2SeqTask.config_class.build("tiny", steps=2, primitives=3).parameters()
    with process.left_as_found():
        found = Run(replace(order_of("seq2seq", **params), halvings=1)).advance().outcome
    assert (found.dtype, found.micro_batch) == ("float32", 4)
    runs = run_here(task="seq2seq", fixed=params)[0].runs
    assert runs[["dtype_used", "micro_batch_used"]].values.tolist() == [["float32", 8]]


class Large(Walk):
    def state_dict(self):
        return {**super().state_dict(), "ballast": torch.zeros(1_000_000)}


def test_no_checkpoint_travels_in_an_order_or_a_report():
    order = replace(order_of(Large, steps=3), checkpoint_seconds=0, report_seconds=0)
    reports = complete(order)[0] + complete(order)[0]
    assert Path("run/checkpoint.pt").stat().st_size > 4_000_000
    assert any("resumed" in note for report in reports for note in report.notes)
    assert len(pickle.dumps((order, reports))) < 200_000
