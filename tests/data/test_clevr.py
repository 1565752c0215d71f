import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gensweep.data.errors import InputError
from gensweep.data.scenes import clevr
from gensweep.trainables.multimodal.config import MultimodalConfig
from gensweep.trainables.multimodal.scenes import load_scenes
from gensweep.trainables.multimodal.task import MultimodalTask
from gensweep.trainables.task import Missing

TRAIN_JSON = Path("cogent/scenes/CLEVR_trainA_scenes.json")


@pytest.fixture
def cogent():
    """Laid out as CLEVR-CoGenT ships: named colours, 320 × 240 RGBA, extra fields and no valC."""
    TRAIN_JSON.parent.mkdir(parents=True)
    for label, color in (("trainA", "blue"), ("valA", "blue"), ("valB", "red")):
        Path("cogent/images", label).mkdir(parents=True)
        scenes = []
        for index in range(8):
            name = f"CLEVR_{label}_{index:06d}.png"
            Image.new("RGBA", (320, 240), color).save(Path("cogent/images", label, name))
            cube = {
                "color": color,
                "shape": "cube",
                "size": "large",
                "material": "metal",
                "rotation": 3,
            }
            ball = {"color": "red", "shape": "sphere", "size": "small", "material": "rubber"}
            objects = [cube, ball, cube][: 2 + index % 2]
            scenes.append(
                {"image_filename": name, "objects": objects, "relationships": {"left": []}}
            )
        TRAIN_JSON.with_name(f"CLEVR_{label}_scenes.json").write_text(
            json.dumps({"info": {}, "scenes": scenes})
        )
    return Path("cogent")


def test_the_makers_layout_trains_with_jitter(cogent):
    task = MultimodalTask(MultimodalConfig.build("tiny", clevr_dir=cogent, jitter=0.5), 0)
    assert task.data.describe("ood", 0) == [
        ["large", "red", "metal", "cube"],
        ["small", "red", "rubber", "sphere"],
    ]
    assert task.data.splits["train"].pictures(np.array([0]))[0, 5, 5] == pytest.approx([0, 0, 1])
    assert task.train(2)["train/loss"] > task.train(18)["train/loss"]
    assert task.evaluate(True)["test/accuracy"] == Missing("the data has no test split")
    assert task.audit()["data/held_out_in_train"] == 0


def test_an_export_reads_back_the_same_and_trains():
    config = MultimodalConfig.build("tiny", train_size=30, eval_size=10)
    Path("out").mkdir()
    MultimodalTask.write_data(config, 0, Path("out"))
    task = MultimodalTask(MultimodalConfig.build("tiny", clevr_dir="out"), 0)
    made = load_scenes(config, 0)
    for name, split in made.splits.items():
        scenes = np.arange(len(split))
        assert (
            np.abs(task.data.splits[name].pictures(scenes) - split.pictures(scenes)).max() < 0.0021
        )
        assert task.data.describe(name, 3) == made.describe(name, 3)
    assert task.train(2)["train/loss"] > task.train(18)["train/loss"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda: Path("cogent/images/valB/CLEVR_valB_000003.png").unlink(),
            "CLEVR_valB_000003.png is missing",
        ),
        (
            lambda: Path("cogent/images/valA/CLEVR_valA_000001.png").write_text("x"),
            "000001.png is no readable",
        ),
        (
            lambda: TRAIN_JSON.write_text(TRAIN_JSON.read_text()[:500]),
            "trainA_scenes.json, line 1.*not valid JSON",
        ),
        (
            lambda: TRAIN_JSON.write_text(TRAIN_JSON.read_text().replace("cube", "cone")),
            "scene 0: the shape 'cone'",
        ),
        (
            lambda: TRAIN_JSON.write_text(TRAIN_JSON.read_text().replace("CLEVR_", "../")),
            "bare file name",
        ),
        (lambda: TRAIN_JSON.unlink(), "Cannot read .*trainA_scenes.json"),
    ],
)
def test_damage_is_named(cogent, damage, message):
    damage()
    with pytest.raises(InputError, match=message):
        clevr.read(cogent, 16, 100, 100)


def test_the_digest_follows_content_not_formatting_or_place(cogent):
    before = clevr.check(cogent, 100, 100)
    TRAIN_JSON.write_text(
        json.dumps(json.loads(TRAIN_JSON.read_text()), indent=2), "utf-8-sig", newline="\r\n"
    )
    assert clevr.check(cogent, 4, 4) == before
    TRAIN_JSON.write_text(TRAIN_JSON.read_text("utf-8-sig").replace("metal", "rubber"))
    assert clevr.check(cogent, 100, 100) != before


def test_an_image_that_changes_but_keeps_its_size_changes_the_digest(cogent):
    file, digests = next(cogent.rglob("*.png")), []
    for shade in (10, 20):
        Image.new("RGB", (30, 20), (shade,) * 3).save(file, compress_level=0)
        digests.append(clevr.check(cogent, 100, 100))
    assert digests[0] != digests[1]


@pytest.mark.parametrize("name", ["colors", "burst_probability", "exclusive_colors", "max_objects"])
def test_generator_parameters_are_refused(name):
    with pytest.raises(InputError, match=f"{name}: 1 has no effect with clevr_dir"):
        MultimodalConfig.build("paper", clevr_dir="x", **{name: 1})
