"""Does one piece of work each time that a line arrives, and prints the seconds that it took.

It uses only what this checkout and the first release both have. See `paired_cases.py`.
"""

import gc
import json
import resource
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch

from gensweep.data.scenes.layouts import LayoutRules, draw_layouts
from gensweep.data.scenes.renderer import render
from gensweep.trainables.multimodal.task import MultimodalTask
from gensweep.trainables.seq2seq.task import Seq2SeqTask

try:
    from gensweep.trainables.runtime import process
except ImportError:
    from gensweep.trainables import process

FRESH_SEED = 50
TASKS = {"seq2seq": Seq2SeqTask, "multimodal": MultimodalTask}


def steps(task: str, count: int, preset: str, values: dict) -> Iterator[object]:
    built = TASKS[task](TASKS[task].config_class.build(preset, **values), FRESH_SEED)
    yield built.train(2)
    while True:
        yield built.train(count)


def whole_run(values: dict) -> Iterator[object]:
    """In tenths, with all that a run measures."""
    config = Seq2SeqTask.config_class.build(**values)
    yield Seq2SeqTask(config, 0).train(2)
    task = Seq2SeqTask(config, FRESH_SEED)
    for _ in range(9):
        yield task.train(task.steps // 10), task.evaluate(False)
    yield task.train(task.steps // 10), task.evaluate(True), task.geometry(), task.samples()


def to_accuracy(seeds: int, wanted: float) -> Iterator[object]:
    """Each side's quickest recipe at 216 colours, checked every 100 steps, a seed at a time."""
    config_class = MultimodalTask.config_class
    has_quick = "quick" in config_class.presets
    config = (
        config_class.build("quick", rounds=3, fit_accuracy=1) if has_quick else config_class.build()
    )
    MultimodalTask(config_class.build("tiny"), 0).train(2)
    yield (tasks := [MultimodalTask(config, FRESH_SEED + seed) for seed in range(seeds)])
    for task in tasks:
        accuracy = 0.0
        while accuracy < wanted and task.step < task.steps:
            task.train(100)
            with task.measuring("ood shape masks") as rng:
                accuracy = task.evaluator.accuracy("ood", "shape", 1500, rng)["ood/accuracy"]
        if accuracy < wanted:
            print(
                f"seed {task.seed} ended at {accuracy:.2f}, in {task.step} steps", file=sys.stderr
            )
        yield accuracy


def rendering(count: int) -> Iterator[object]:
    rules, rng = LayoutRules(3, 10, 0.35, 0.7, 0.0026), np.random.default_rng(0)
    while True:
        yield render(draw_layouts(rules, count, rng), 224).size


WORK: dict[str, Callable[..., Iterator[object]]] = {
    f.__name__: f for f in (steps, whole_run, to_accuracy, rendering)
}

if __name__ == "__main__":
    process.limit_threads(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    on_card = torch.cuda.is_available()
    clock = time.perf_counter if on_card else time.process_time
    name, *arguments = json.loads(sys.argv[1])
    work = WORK[name](*arguments)
    next(work)  # loads the kernels
    gc.freeze()
    print("ready", flush=True)
    while sys.stdin.readline():
        start = clock()
        next(work)  # `train` waits for the card
        print(clock() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, flush=True)
