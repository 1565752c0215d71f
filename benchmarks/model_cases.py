"""Training, rendering and metrics, on one core or one card. Each case returns a line of results."""

import io
import statistics
import time
from functools import partial
from itertools import product
from unittest import mock

import baselines
import numpy as np
import torch
from measuring import seconds
from PIL import Image
from scipy import stats
from sklearn.ensemble import GradientBoostingClassifier
from torch.utils.flop_counter import FlopCounterMode

from gensweep.analysis import dci
from gensweep.data.scenes.attributes import ABSENT, SHAPE
from gensweep.data.scenes.dataset import draw_turns
from gensweep.data.scenes.layouts import LayoutRules, draw_layouts
from gensweep.data.scenes.renderer import render
from gensweep.trainables.multimodal.batches import make_batch
from gensweep.trainables.multimodal.config import MultimodalConfig
from gensweep.trainables.multimodal.task import MultimodalTask
from gensweep.trainables.seq2seq.config import Seq2SeqConfig
from gensweep.trainables.seq2seq.models import base
from gensweep.trainables.seq2seq.task import Seq2SeqTask
from gensweep.trainables.training import devices

FRESH_SEED = 50


def _paper_task(**values: object) -> MultimodalTask:
    return MultimodalTask(MultimodalConfig.build("paper", train_size=256, eval_size=1, **values), 0)


def seq2seq(device: str) -> str:
    config = Seq2SeqConfig.build(primitives=300)
    Seq2SeqTask(config, 0).train(2)  # loads the compiled kernels
    tasks, spent, median = [Seq2SeqTask(config, FRESH_SEED + k) for k in range(5)], 0.0, 0.0
    while median < 0.9 and tasks[0].step < tasks[0].steps:
        spent += seconds(lambda: [task.train(60) for task in tasks], device=device) / len(tasks)
        median = statistics.median(task.evaluate(False)["ood/accuracy"] for task in tasks)

    corpus = tasks[0].corpus
    model = baselines.TokenAtATimeLstm(corpus).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    source, target = (
        torch.from_numpy(a).to(device) for a in (corpus.train.source, corpus.train.target)
    )

    def update() -> None:
        line = int(torch.randint(len(source), ()))
        optimizer.zero_grad()
        model(source[line], target[line]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()

    plain = seconds(update, 1500, device) * 25 * len(source)
    return (
        f"{spent:.1f} s to a median of {median:.2f} ({tasks[0].step} steps); "
        f"baseline {plain:.0f} s, extrapolated; {plain / spent:.0f}×"
    )


def kernels(device: str) -> str:
    """Whole training steps with the CPU kernels and with plain torch, which take turns."""
    lines = []
    for architecture in ("lstm_attention", "syntactic_attention", "lstm_content", "meta_seq2seq"):
        ratios = []
        for data in ({"primitives": 100}, {"split": "simple"}):
            config, spent = Seq2SeqConfig.build(architecture=architecture, **data), [0.0, 0.0]
            tasks = [Seq2SeqTask(config, FRESH_SEED) for _ in spent]
            for is_warm, uses_kernels in product((0, 1, 1, 1), (0, 1)):
                with mock.patch.object(base, "takes_kernels", return_value=uses_kernels):
                    spent[uses_kernels] += (
                        seconds(partial(tasks[uses_kernels].train, 15)) if is_warm else 0.0
                    )
            ratios.append(f"{spent[0] / spent[1]:.1f}×")
        lines.append(f"{architecture} {' and '.join(ratios)}")
    return "; ".join(lines)


def paper_model(device: str) -> str:
    size, repeats = (16, 3) if device == "cpu" else (256, 20)
    task = _paper_task(batch_size=size)
    task.train(1)
    ours = size / seconds(lambda: task.train(1), repeats, device)

    split, scenes = task.data.splits["train"], np.arange(size)
    text = task.text.for_training(split.objects[scenes], 0.15, np.random.default_rng(0))
    inputs = (split.pictures(scenes), text.tokens, np.where(text.chosen, text.answers, -100))
    pictures, tokens, answers = (torch.from_numpy(array).to(device) for array in inputs)
    model = baselines.StockTransformer(len(task.text.words)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)

    def update() -> None:
        optimizer.zero_grad()
        with devices.autocast(task.device, task.dtype):
            logits = model(pictures, tokens)
        torch.nn.functional.cross_entropy(
            logits.float().flatten(0, 1), answers.flatten()
        ).backward()
        optimizer.step()

    update()
    plain = size / seconds(update, repeats, device)
    return f"{ours:.1f} samples/s in {task.dtype}; baseline {plain:.1f}; {ours / plain:.1f}×"


def small_model(device: str) -> str:
    config, start = MultimodalConfig.build(colors=216), time.process_time()
    task, accuracy, spent = MultimodalTask(config, FRESH_SEED), 0.0, 0.0
    setup = time.process_time() - start
    while accuracy < 0.85 and task.step < task.steps:
        spent += seconds(lambda: task.train(125), device=device)
        with task.measuring("ood shape masks") as rng:
            accuracy = task.evaluator.accuracy("ood", "shape", config.eval_size, rng)[
                "ood/accuracy"
            ]
    steps = task.step
    geometry = seconds(task.geometry, device=device)
    whole = spent / steps * task.steps + geometry
    with FlopCounterMode(display=False) as counter:
        task.take_step()
    a = torch.randn(1024 if device == "cpu" else 8192, 1024, device=device).to(task.dtype)
    a @ a.T
    peak = 2 * len(a) ** 2 * 1024 / seconds(lambda: a @ a.T, 30, device)
    share = counter.get_total_flops() * steps / spent / peak
    return (
        f"{spent:.0f} s to {accuracy:.2f} ({steps} steps), after {setup:.0f} s of set-up; "
        f"{share:.0%} of {peak / 1e9:.0f} GFLOP/s in {task.dtype}; "
        f"geometry {geometry:.1f} s, {geometry / whole:.0%} of a run"
    )


def rendering(device: str) -> str:
    rules, rng, count = LayoutRules(3, 10, 0.35, 0.7, 0.0026), np.random.default_rng(0), 300
    layouts = draw_layouts(rules, count, rng)
    render(draw_layouts(rules, 1, rng), 8)
    ours = count / seconds(lambda: render(draw_layouts(rules, count, rng), 224), 3)
    present = layouts["objects"][:, :, SHAPE] != ABSENT
    scenes = [
        (s[p], view)
        for s, p, view in zip(layouts["solids"], present, layouts["views"], strict=True)
    ]
    baselines.trace_naively(*scenes[0], 8)
    plain = count / seconds(lambda: [baselines.trace_naively(*s, 224).sum() for s in scenes])
    return f"{ours:.0f} images/s; baseline {plain:.0f}; {ours / plain:.1f}×"


def batches(device: str) -> str:
    task, rng, scenes = _paper_task(), np.random.default_rng(0), np.arange(32)
    split, pngs = task.data.splits["train"], []
    for picture in split.pictures(scenes):
        image = Image.fromarray((255 * picture).astype(np.uint8)).resize((320, 240)).convert("RGBA")
        image.save(file := io.BytesIO(), "PNG")
        pngs.append(file.getvalue())

    def batch() -> None:
        chosen = rng.permutation(len(split))[: len(scenes)]
        text = task.text.for_training(split.objects[chosen], 0.15, rng)
        make_batch(split, chosen, text, task.device, draw_turns(rng, 0.5, len(chosen)))

    def plainly() -> None:
        torch.stack([baselines.load_sample(png, rng.uniform(-0.5, 0.5)) for png in pngs]).to(device)

    batch()
    ours, plain = (
        len(scenes) / seconds(batch, 100, device),
        len(scenes) / seconds(plainly, 5, device),
    )
    return f"{ours:.0f} samples/s; baseline {plain:.0f}; {ours / plain:.0f}×"


def _code(colors: int, samples: int, mixing: float) -> tuple[np.ndarray, np.ndarray]:
    """64 dimensions, 16 for each attribute, turned towards a random basis by `mixing`."""
    rng = np.random.default_rng(0)
    factors = np.stack([rng.integers(n, size=samples) for n in (2, colors, 2, 3)], axis=1)
    aligned = np.hstack([rng.normal(size=(colors, 16))[column] for column in factors.T])
    turn = np.linalg.qr(np.eye(64) + mixing * rng.normal(size=(64, 64)))[0]
    return aligned @ turn + 0.7 * rng.normal(size=aligned.shape), factors


def disentanglement(device: str) -> str:
    vectors, factors = _code(216, 1500, 0.1)
    dci(vectors[:50], factors[:50])
    ours = seconds(lambda: dci(vectors, factors), 3)
    fit = GradientBoostingClassifier(n_estimators=2).fit
    plain = 50 * seconds(lambda: [fit(vectors[:1200], column[:1200]) for column in factors.T])
    codes = [_code(8, 400, mixing) for mixing in (0, 0.05, 0.1, 0.2, 1)]
    scores = {
        m: [dci(*code, model=m).disentanglement for code in codes] for m in ("forest", "boosting")
    }
    agreement = stats.spearmanr(*scores.values()).statistic
    listed = "; ".join(" ".join(f"{v:.2f}" for v in row) for row in scores.values())
    return (
        f"{ours:.2f} s; baseline {plain:.0f} s, extrapolated; {plain / ours:.0f}×; "
        f"rank correlation {agreement:.2f} over 5 codes ({listed})"
    )
