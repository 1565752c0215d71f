"""Cards that torch cannot use. The machine's own cards are hidden, so these need none."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from gensweep.trainables import checkup
from gensweep.trainables.run import process
from gensweep.trainables.training import allowance
from gensweep.trainables.training.cards import Card, explain, installed_cards, visible_slices
from support import ROOT, gensweep, gensweep_process, plan_of, run_here, stored_runs, write_sweep

GIB = 2**30


def with_driver(line="Tesla V100-SXM2-16GB, 16384, 535.104.05, 7.0"):
    """An environment in which nvidia-smi lists a card, and Ray counts one that torch cannot see."""
    Path("bin").mkdir()
    Path("bin/nvidia-smi").write_text(f"#!/bin/sh\necho '{line}'\n")
    Path("bin/nvidia-smi").chmod(0o755)
    path = f"{Path('bin').resolve()}:{os.environ['PATH']}"
    settings = {"CUDA_VISIBLE_DEVICES": "99", "RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 1}'}
    return {**os.environ, "PATH": path, **settings}


@pytest.mark.parametrize(
    ("driver", "capability", "cuda", "advice"),
    [
        ("580.1", "7.0", "13.0", "no kernels .* capability 7.0.*/cu126"),
        ("535.1", "8.0", "13.0", "needs driver 580 or later.*/cu126"),
        ("470.1", "8.0", "12.6", r"needs driver 525 or later.* Upgrade that\.$"),
        ("580.1", "9.0", None, r"CPUs only.*torch==2\.13\.0 .*/cu130"),
        ("550.1", "9.0", None, "CPUs only.*/cu126"),
        ("570.1", "12.0", "13.0", "needs driver 580 or later. Upgrade the driver.*/cu130$"),
        ("570.1", "10.0", None, "needs driver 580 or later. Upgrade the driver.*/cu130$"),
    ],
)
def test_the_advice_names_the_driver_or_the_wheel(driver, capability, cuda, advice):
    assert re.search(advice, explain([Card("X", GIB, driver, capability)], "2.13.0+any", cuda))


def test_a_cards_real_size_is_read(monkeypatch):
    monkeypatch.setenv("PATH", with_driver("NVIDIA RTX, Ada, 49140, 580.65.06, 8.9")["PATH"])
    assert installed_cards() == [Card("NVIDIA RTX, Ada", 49140 * 2**20, "580.65.06", "8.9")]


def test_a_slice_of_a_card_is_not_taken_for_the_whole(monkeypatch):
    monkeypatch.setenv("PATH", with_driver()["PATH"])
    Path("bin/nvidia-smi").write_text(
        """#!/bin/sh
        [ $1 != --list-gpus ] && echo 'A100, 81920, 580.1, 8.0' && exit
        echo 'GPU 0: A100 (UUID: GPU-1)'
        echo '  MIG 3g.40gb     Device  0: (UUID: MIG-2)'
        echo '  MIG 1g.10gb     Device  1: (UUID: MIG-3)'"""
    )
    assert [card.size for card in installed_cards()] == [10 * 10**9]
    assert visible_slices() == []  # tests hide every card
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert visible_slices() == ["MIG-2", "MIG-3"]


def test_doctor_would_notice_a_model_that_never_learns(monkeypatch):
    values = {"primitives": 3, "dropout": 0.0, "lr": 0.01}
    with process.left_as_found():
        sound = checkup.learning("seq2seq", values, 0)
        monkeypatch.setattr(torch.amp.GradScaler, "step", lambda *_: None)
        frozen = checkup.learning("seq2seq", values, 0)
    assert (sound.has_learned, frozen.has_learned) == (True, False)
    assert sound.is_like(sound, 0.005)
    assert not frozen.is_like(sound, 0.5)


def test_tf32_may_be_set_in_either_way_and_is_put_back():
    torch.backends.cudnn.allow_tf32 = (
        True  # the default, which a task that a test built has changed
    )
    setting = "torch.backends.cuda.matmul.fp32_precision = 'tf32'"
    Path("fast.py").write_text(f"import torch\ndef f(params, seed): {setting}; return {{'y': 1}}")
    with process.left_as_found():
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        assert run_here(task="fast.py:f", seeds=2)[0].runs["y"].tolist() == [1, 1]
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
        checkup.tiny_task("seq2seq", {"precision": "fp32"}, 0)
        assert not torch.backends.cudnn.allow_tf32
    assert (torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32) == (
        "highest",
        True,
    )


def test_the_setting_for_all_backends_reaches_matmul_as_in_a_new_process():
    Path("fast.py").write_text(
        "import torch\ndef f(params, seed):\n    torch.backends.fp32_precision = 'tf32'\n"
        "    return {'y': torch.backends.cuda.matmul.fp32_precision == 'tf32'}"
    )
    assert run_here(task="fast.py:f", seeds=2)[0].runs["y"].tolist() == [1, 1]


def test_a_file_can_configure_cuda_before_it_starts(monkeypatch):
    seen = []
    monkeypatch.setattr(allowance, "cap_memory", lambda: seen.append(os.environ.get("ALLOC")))
    Path("own.py").write_text(
        "import os, torch\nos.environ['ALLOC'] = 'set'\ndef f(params, seed): return {'y': 1}"
    )
    plan = plan_of(task="own.py:f")
    monkeypatch.delenv("ALLOC", raising=False)
    run_here(plan=plan)
    assert seen == ["set"]


@pytest.mark.ray
@pytest.mark.slow
def test_a_run_with_a_share_is_refused_and_never_trains_on_the_cpu():
    settings, sweep = with_driver(), write_sweep(task="seq2seq", preset="tiny")
    said = gensweep_process("--debug", "run", sweep, env=settings, code=1).stderr
    assert "with 1 CPU and 0.125 GPU" in said  # by the size that nvidia-smi gave
    assert all(words in said for words in ("Tesla V100", "cu126", "resources.gpu=0"))
    assert [(run.status, run.step) for run in stored_runs()] == [("killed", 0)]


@pytest.mark.slow
def test_doctor_names_the_fix_and_still_tries_each_task():
    said = gensweep("doctor", env=with_driver(), code=1).stdout
    assert said.count("FAILED  ") == 1
    assert "FAILED  cards: Tesla V100-SXM2-16GB (16 GiB, driver 535.104.05)" in said
    assert all(
        f"ok      {name}: " in said for name in ("versions", "disk", "multimodal", "seq2seq")
    )


@pytest.mark.gpu
def test_on_a_card_doctor_finds_the_cpus_results():
    assert gensweep("doctor").stdout.count("on the card") == 6


@pytest.mark.slow
def test_the_check_for_a_card_passes_in_its_short_form():
    command = [sys.executable, ROOT / "benchmarks/card.py", "--device", "cpu"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("a checkpoint crosses devices") == 6
    assert done.stdout.count("samples a second") == done.stdout.count("runs an hour") == 2
