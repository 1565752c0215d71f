"""Data that changes while a sweep runs. Each task here edits its own, at a known moment."""

import os
from pathlib import Path

import pytest

from gensweep.search import GensweepError, InputError, load_results
from gensweep.trainables import Task, TaskConfig
from support import note, run_here


class ReaderConfig(TaskConfig):
    x: int = 0
    file: Path | None = None
    folder: Path | None = None
    files: list[Path] | None = None


class Reader(Task[ReaderConfig]):
    config_class = ReaderConfig
    steps = 2

    def train(self, steps):
        if self.config.x == 2 and (order := note("order")).exists():
            how = order.read_text()
            order.unlink()
            self.text = "spoilt"
            real = self.config.file or (self.config.files or [self.config.folder / "a.txt"])[0]
            os.system(f"printf spoilt > {real}")  # as an editor would
            if how == "undo":
                os.system(f"printf one > {real}")
            if how == "raise":
                raise ValueError("cannot parse that")
        return {}

    def evaluate(self, final):
        return {"size": len(getattr(self, "text", None) or Path("data/a.txt").read_text())}

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


@pytest.fixture(autouse=True)
def data(own_folder):
    Path("data").mkdir()
    Path("data/a.txt").write_text("one")


@pytest.mark.parametrize("how", ["keep", "raise"])
@pytest.mark.parametrize(
    "fixed", [{"file": "data/a.txt"}, {"folder": "data"}, {"files": ["data/a.txt"]}]
)
def test_an_edit_stops_the_sweep_and_spoils_no_result(fixed, how):
    keys = {"task": Reader, "fixed": fixed, "space": {"x": [1, 2, 3]}, "checkpoint_seconds": 0}
    note("order").write_text(how)
    with pytest.raises(GensweepError, match=r"data.* changed while the sweep ran"):
        run_here(**keys)
    assert load_results("s").runs["status"].tolist() == ["finished", "killed"]
    with pytest.raises(InputError, match="data files changed"):
        run_here(**keys)
    Path("data/a.txt").write_text("one")
    assert run_here(**keys)[0].configs["size"].tolist() == [3, 3, 3]


def test_an_edit_that_is_undone_at_once_costs_only_that_attempt():
    note("order").write_text("undo")
    result, orders = run_here(task=Reader, fixed={"folder": "data"}, space={"x": [1, 2, 3]})
    assert [order.params["x"] for order in orders] == [1, 2, 2, 3]
    assert result.configs["size"].tolist() == [3, 3, 3]
