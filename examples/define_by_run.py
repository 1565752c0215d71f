"""A space written as a function: each architecture gets the parameters that suit it.

gensweep run examples/define_by_run.py
"""

from typing import Any

import optuna

from gensweep.search import Sweep


def space(trial: optuna.Trial) -> dict[str, Any]:
    architecture = trial.suggest_categorical("architecture", ["lstm_attention", "transformer"])
    params = {
        "architecture": architecture,
        "primitives": trial.suggest_int("primitives", 3, 300, log=True),
    }
    if architecture == "transformer":
        params["hidden_size"] = 4 * trial.suggest_int("head_size", 8, 32, step=8)
    else:
        params["teacher_forcing"] = trial.suggest_float("teacher_forcing", 0, 1)
    return params


sweep = Sweep(name="define-by-run", task="seq2seq", space=space, configs=12, seeds=2)

if __name__ == "__main__":
    print(sweep.run().best)
