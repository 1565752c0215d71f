"""Users' own models, transforms and tasks on top of what the studies have."""

import shutil
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import torch

from gensweep.search import InputError, load_results
from gensweep.search.cluster import parcel
from gensweep.trainables import TaskConfig, TorchTask
from gensweep.trainables.multimodal.task import MultimodalTask
from gensweep.trainables.seq2seq.task import Seq2SeqTask
from gensweep.trainables.testing import check_task
from support import ROOT, gensweep, plan_of, run_here

OWN = """
from pathlib import Path
from models import Glance, Gru
from gensweep.trainables import TaskConfig, multimodal, seq2seq

class Blind(Gru):
    class Options(TaskConfig):
        depth: int = 3
        hidden_size: int = 6
    represent = seq2seq.SequenceModel.represent

class Opaque(Glance):
    represent = multimodal.SceneModel.represent
    def forward(self, pictures, tokens):
        return self.head(Glance.represent(self, pictures, tokens))

class Empty(seq2seq.SequenceModel):
    pass

class Leak(seq2seq.LineTransform):
    class Options(TaskConfig):
        listed: Path | None = None
    def apply(self, lines, primitives, rng):
        kept = [line for line in lines if line.command[0] != primitives[0]]
        return [*kept, (("jump_0", "left"), ("I_TURN_LEFT", "I_JUMP_0"))]

class Backwards(multimodal.SceneTransform):
    def apply(self, scenes, rng):
        return scenes.take(range(len(scenes))[::-2]).take([0, 1, 1])

class OneColor(multimodal.SceneTransform):
    def apply(self, scenes, rng):
        return scenes.with_colors(0 * scenes.colors)
"""
TINY = {"task": "seq2seq", "preset": "tiny"}


@pytest.fixture(autouse=True)
def files(own_folder):
    shutil.copytree(ROOT / "examples/own_parts", ".", dirs_exist_ok=True)
    Path("own.py").write_text(OWN)


@pytest.mark.slow
def test_the_examples_keep_the_contract():
    own = {"architecture": "models.py:Gru", "transform": "skews.py:ZipfLines", "depth": 2}
    check_task(Seq2SeqTask, "tiny", steps=4, primitives=5, **own)
    own = {"architecture": "models.py:Glance", "transform": "skews.py:ZipfColors"}
    check_task(MultimodalTask, "tiny", steps=4, eval_size=30, **own)


@pytest.mark.slow
def test_an_own_model_learns_from_forward_alone_and_lacks_only_the_geometry():
    fixed = {"architecture": "own.py:Blind", "depth": 1, "hidden_size": 32, "lr": 0.02}
    (run,) = run_here(**TINY, fixed={**fixed, "steps": 400, "schedule": "linear", "primitives": 3})[
        0
    ].runs.to_dict("records")
    assert run["id/accuracy"] > 0.9
    assert "geometry/p_score_modifier" not in run
    fixed = {"architecture": "own.py:Opaque"}
    runs = run_here(name="m", task="multimodal", preset="tiny", fixed=fixed)[0].runs
    assert "ood/accuracy" in runs
    assert "geometry/p_score_shape" not in runs


def test_each_model_brings_its_own_defaults():
    models = ["transformer", "models.py:Gru", "own.py:Blind"]
    cells = plan_of(task="seq2seq", space={"architecture": models}).design.cells
    found = [(cell.params.get("depth"), cell.params["hidden_size"]) for cell in cells]
    assert found == [(None, 64), (1, 144), (3, 6)]


def test_an_edit_counts_only_for_the_configs_that_use_the_file():
    keys = {**TINY, "fixed": {"steps": 2, "primitives": 3}}
    run_here(**keys, space={"architecture": ["lstm_attention"]})
    keys["space"] = {"architecture": ["lstm_attention", "own.py:Blind"]}
    assert [order.params["architecture"] for order in run_here(**keys)[1]] == ["own.py:Blind"]
    with Path("models.py").open("a") as file:
        file.write("EDITED = True\n")
    assert [o.params["architecture"] for o in run_here(**keys, name="t")[1]] == ["own.py:Blind"]
    with pytest.raises(InputError, match=r"models\.py was edited"):
        run_here(**keys)
    assert load_results("s").load(1, 0)
    with pytest.raises(InputError, match="changed since"):
        load_results("s").load(2, 0)


def test_a_file_that_a_transform_names_counts_beside_the_studys():
    Path("train.tsv").write_text("a\tA\n")
    fixed, keys = {"train_file": "train.tsv", "transform": "own.py:Leak", "listed": "x"}, set()
    for text in "12":
        Path("x").write_text(text)
        keys.add(plan_of(**TINY, fixed=fixed).design.cells[0].key)
    assert len(keys) == 2


def test_the_audit_and_the_geometry_follow_a_transform_of_lines():
    result, _ = run_here(**TINY, fixed={"transform": "own.py:Leak", "primitives": 3})
    audit = result.runs[["data/train_size", "data/held_out_in_train"]].values.tolist()
    assert audit == [[2 * 7 + 8 + 1, 1]]
    assert result.load(1, 0).corpus.data.familiar == ("walk_1", "walk_2")


@pytest.mark.slow
def test_pictures_and_audit_follow_a_transform_of_scenes():
    space = {"transform": [None, "own.py:Backwards", "own.py:OneColor"]}
    result, _ = run_here(task="multimodal", preset="tiny", fixed={"steps": 2}, space=space)
    plain, taken = (result.load(config, 0).data.splits["train"] for config in (1, 2))
    assert (taken.pictures(np.arange(3)) == plain.pictures(np.array([511, 509, 509]))).all()
    assert (taken.objects == plain.objects[[511, 509, 509]]).all()
    assert list(result.runs["data/train_size"]) == [512, 3, 512]
    assert list(result.runs["data/held_out_in_train"]) == [0, 0, 1]  # black is barred from cubes


def test_parts_travel_to_a_cluster(tmp_path_factory):
    keys = {**TINY, "fixed": {"architecture": "own.py:Blind", "steps": 2}, "space": {"depth": [2]}}
    plan, head = plan_of(**keys), tmp_path_factory.mktemp("head")
    Path("p.zip").write_bytes(parcel.pack(plan, data_in_place=False))
    shutil.unpack_archive("p.zip", head)
    Path("own.py").unlink()
    Path("models.py").unlink()
    assert parcel.unpack(head).design.cells[0].key == plan.design.cells[0].key


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({"architecture": "transfomer"}, "Did you mean 'transformer'"),
        ({"architecture": "models.py:Glance"}, "no subclass of gensweep.trainables.seq2seq.Seq"),
        ({"architecture": "models.py:Gro"}, "Did you mean 'Gru'"),
        ({"architecture": "own.py:Empty"}, "Define forward"),
        ({"architecture": "gone.py:Gru"}, "architecture: Cannot read"),
        ({"architecture": "models.py:Gru", "depth": 0}, "fixed.depth: 0 is refused"),
        ({"architecture": "models.py:Gru", "deph": 2}, "Did you mean 'depth'"),
        ({"transform": "zipf"}, "file.py:Class"),
        ({"depth": 2}, "no such parameter"),
    ],
)
def test_refusals(fixed, message):
    with pytest.raises(InputError, match=message):
        plan_of(**TINY, fixed=fixed)


class Line(TorchTask):
    config_class, steps, schedule = TaskConfig, 40, "linear"
    metrics = dict.fromkeys(("train/loss", "slope"), "")

    def __init__(self, config, seed):
        super().__init__(config, seed)
        self.model = torch.nn.Linear(1, 1, bias=False)
        self.optimizers = [torch.optim.SGD(self.model.parameters(), 0.3)]

    def losses(self, rng):
        x = torch.tensor(rng.normal(size=(8, 1)), dtype=torch.float32)
        yield (self.model(x) - 2 * x).square().mean()

    def evaluate(self, final):
        return {"slope": self.model.weight.item()}


def test_a_torch_task_needs_only_a_model_a_loss_and_a_score():
    check_task(Line)
    task = Line(TaskConfig(), 0)
    task.train(40)
    assert task.evaluate(True)["slope"] == pytest.approx(2, abs=0.01)


def test_an_installed_package_registers_a_task(monkeypatch):
    site = Path("site").resolve()
    for name, text in {
        "plug/__init__.py": "",
        "plug/tasks.py": "def train(params, seed): return {'score': 4}",
        "plug/helper.py": "",
        "plug-1.dist-info/METADATA": "Name: plug\nVersion: 1",
        "plug-1.dist-info/entry_points.txt": "[gensweep.tasks]\nfour = plug.tasks:train",
    }.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(site))
    assert "four" in gensweep("list").stdout
    assert run_here(task="four")[0].runs[["task", "score"]].values.tolist() == [["four", 4]]
    (site / "plug/helper.py").write_text("UPGRADED = True")
    assert run_here(task="four", name="t")[1]
