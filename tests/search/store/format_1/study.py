"""The program that wrote own_tasks.sql, under the release with format 1. Never edit it."""

from gensweep.search import Sweep

SCALE = 1


def plain(params, seed):
    if params["x"] < 0:
        raise ValueError("x is negative\nand that will not do")
    return {"y": params["x"] + seed % 2}


def scaled(params, seed):
    return {"y": SCALE * params["x"]}


class Trainer:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, params, seed):
        return {"y": self.factor * params["x"]}


if __name__ == "__main__":
    SCALE = 10
    best = {"objective": {"y": "max"}}
    in_file = Sweep(name="file", task="study.py:plain", space={"x": [-1, 1, 2]}, **best)
    in_file.run()
    in_file.confirm(seeds=2)
    Sweep(name="borrower", task="study.py:plain", space={"x": [2]}).run()
    Sweep(name="script", task=scaled, space={"x": [1]}).run()
    Sweep(name="object", task=Trainer(1), space={"x": [1]}).run()
    data = {"train_file": "pairs.tsv", "steps": 2}
    Sweep(name="data", task="seq2seq", preset="tiny", fixed=data).run()
