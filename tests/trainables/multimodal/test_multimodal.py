from types import SimpleNamespace

import numpy as np
import pytest
import torch

from gensweep.data.errors import InputError
from gensweep.data.scenes.attributes import SHAPE
from gensweep.data.scenes.dataset import Scenes
from gensweep.trainables.multimodal.batches import make_batch, paint_on_device
from gensweep.trainables.multimodal.config import MultimodalConfig
from gensweep.trainables.multimodal.evaluation import Evaluator, mean_and_error
from gensweep.trainables.multimodal.task import MultimodalTask
from gensweep.trainables.multimodal.text import MASK, PAD

CPU = torch.device("cpu")


def build(preset="tiny", **values):
    return MultimodalTask(MultimodalConfig.build(preset, **values), 0)


@pytest.mark.slow
def test_the_paper_model_has_its_size_and_learns():
    task = build("paper", train_size=64, eval_size=2, batch_size=2)
    assert sum(w.numel() for w in task.model.parameters()) == pytest.approx(5.65e6, rel=0.005)
    assert task.text.length == 50
    first = task.train(6)["train/loss"]
    task.train(18)
    assert task.train(12)["train/loss"] < 0.8 * first


def test_the_model_equals_torchs_encoder():
    task = build(text_layout="sentence", stem="linear", precision="fp32")
    model, split = task.model.eval(), task.data.splits["train"]
    text = task.text.for_training(split.objects[:9], 0.4, np.random.default_rng(0))
    batch = make_batch(split, np.arange(9), text, CPU)
    x = torch.cat([model.image(batch.pictures), model.text(batch.tokens)], dim=1)
    padding = torch.nn.functional.pad(batch.tokens == PAD, (4, 0))
    for ours in model.layers:
        theirs = torch.nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True, norm_first=True)
        theirs.self_attn.in_proj_weight, theirs.self_attn.in_proj_bias = (
            ours.qkv.weight,
            ours.qkv.bias,
        )
        theirs.self_attn.out_proj, theirs.linear1, theirs.linear2 = ours.mix, ours.up, ours.down
        x = theirs(x, src_key_padding_mask=padding)
    plain = model.head(model.norm(x))[:, 4:].flatten(0, 1)[batch.chosen]
    torch.testing.assert_close(model._logits(batch), plain, atol=1e-4, rtol=1e-4)
    everywhere = model(batch.pictures, batch.tokens).flatten(0, 1)
    torch.testing.assert_close(everywhere[batch.chosen], plain, atol=1e-4, rtol=1e-4)


def test_micro_batches_add_up_to_the_batch():
    gradients = []
    for size in (16, 3):
        task = build(precision="fp32", jitter=0.3)
        task.micro_batch = size
        sum(task.losses(np.random.default_rng(0))).backward()
        gradients.append(task.model.text.words.grad)
    torch.testing.assert_close(*gradients)


def test_painting_for_a_device_equals_painting_on_the_host():
    split, scenes = build().data.splits["train"], np.arange(8)
    photos = Scenes(split.objects, np.round(255 * split.pictures(scenes)).astype(np.uint8))
    turns = np.linspace(-0.5, 0.5, 8, dtype=np.float32)
    for source in (split, photos):
        expected = torch.from_numpy(source.pictures(scenes, turns))
        torch.testing.assert_close(paint_on_device(source, scenes, turns, CPU), expected)


def test_text_and_masking():
    task = build(text_layout="sentence", train_size=4000)
    objects = task.data.splits["train"].objects
    scene = int((objects[:, :, SHAPE] >= 0).sum(1).argmax())
    tokens = task.text.hide(objects, np.zeros(objects.shape, bool)).tokens[scene]
    a, b, c = task.data.describe("train", scene)
    assert [task.text.words[token] for token in tokens] == ["[CLS]", *a, "[SEP]", *b, "[SEP]", *c]
    text = task.text.for_training(objects, 0.15, np.random.default_rng(0))
    assert text.chosen.sum() / (text.answers > 3).sum() == pytest.approx(0.15, abs=0.01)
    assert (text.tokens[text.chosen] == MASK).mean() == pytest.approx(0.8, abs=0.02)
    assert (text.tokens == text.answers)[text.chosen].mean() == pytest.approx(0.1, abs=0.02)
    assert (text.tokens == text.answers)[~text.chosen].all()


@pytest.mark.parametrize(("answer", "expected"), [(None, 1), ("cube", 0.5), ("sphere", 0)])
def test_accuracy_scores_cubes_and_cylinders_only(answer, expected):
    task = build(eval_size=2000)

    def model(batch):
        words = (
            batch.answers
            if answer is None
            else torch.full_like(batch.answers, task.text.words.index(answer))
        )
        assert (batch.tokens == MASK).sum() == len(words)
        return torch.nn.functional.one_hot(words, len(task.text.words))

    metrics = Evaluator(SimpleNamespace(_logits=model), task.text, task.data, CPU, 500).accuracy(
        "ood", "shape", 2000, np.random.default_rng(0)
    )
    assert metrics["ood/accuracy"] == pytest.approx(expected, abs=0.05 * (expected == 0.5))
    assert metrics["ood/accuracy"] == metrics["ood/shape_accuracy"]


def test_the_standard_error_counts_scenes():
    right = np.array([True, True, False, False])
    assert mean_and_error(right, np.arange(4)) == pytest.approx((0.5, (1 / 12) ** 0.5))
    assert mean_and_error(right, np.array([0, 0, 1, 1])) == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize(
    "change",
    [{"colors": 64}, {"burst_probability": 0.5}, {"jitter": 0.1}, {"exclusive_colors": 50}],
)
def test_each_data_parameter_changes_training_but_not_the_first_weights(change):
    plain, changed = build(), build(**change)
    assert torch.equal(plain.model.layers[0].qkv.weight, changed.model.layers[0].qkv.weight)
    assert plain.train(2) != changed.train(2)


def test_jitter_spares_evaluation():
    assert build().evaluate(False) == build(jitter=0.5).evaluate(False)


def test_the_audit():
    audit = build(colors=27, train_size=4000).audit()
    assert audit["data/common_color_share"] == pytest.approx(11 / 27)
    assert audit["data/objects_per_scene"] == pytest.approx(2, abs=0.05)
    assert audit["data/nmi"] == pytest.approx(0.0951, abs=0.005)
    assert audit["data/nmi_size_shape"] < 0.002
    assert audit["data/held_out_in_train"] == 0
    bursty = build(colors=27, train_size=4000, burst_probability=1, burst_colors=1)
    assert bursty.audit()["data/colors_per_scene"] == 1
    bursty.data.splits["train"].objects[:96] = bursty.data.splits["ood"].objects
    assert bursty.audit()["data/held_out_in_train"] == 8


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"colours": 8}, "Did you mean 'colors'"),
        ({"jitter": 0.6}, "jitter: 0.6 .* 0.5"),
        ({"burst_probability": 1, "burst_colors": 3}, "burst_colors: 3 limits nothing"),
        ({"burst_probability": 1, "burst_colors": 1, "colors": 8}, "burst_colors: 1 needs"),
        ({"colors": 8, "exclusive_colors": 5}, "Use at most 4"),
        ({"hidden_size": 33}, "hidden_size: 33 is no multiple of heads=2"),
        ({"max_objects": 10}, "do not fit in a scene"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(InputError, match=message):
        MultimodalConfig.build(**values)


def test_the_untrained_control_is_the_same_network_before_its_first_step():
    task = build(precision="fp32")
    before = task.geometry()
    fresh = build(precision="fp32")
    fresh.train(20)
    after, name = fresh.geometry(), "geometry/p_score_shape"
    assert before[name] == before[f"{name}_untrained"] == after[f"{name}_untrained"] != after[name]
    assert fresh.geometry()[name] == after[name]  # the trained weights are back


@pytest.mark.parametrize("tint", [0, 0.2])
def test_only_a_tinted_ground_shows_how_far_the_hue_has_turned(tint):
    task = build(ground_tint=tint, max_objects=1)
    split, lines = task.data.splits["train"], np.arange(16)
    text = task.text.for_training(split.objects[lines], 0.4, np.random.default_rng(0))
    plain, turned = (
        make_batch(split, lines, text, CPU, np.full(16, turn, np.float32)).pictures
        for turn in (0, 0.3)
    )
    assert ((plain - turned).abs().median() > 0.01) == bool(tint)
