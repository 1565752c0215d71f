import colorsys

import numpy as np
import pytest

from gensweep.data.errors import InputError
from gensweep.data.scenes import generate, rays
from gensweep.data.scenes.attributes import ABSENT, COLOR, MATERIAL, SHAPE, SPHERE
from gensweep.data.scenes.dataset import Scenes
from gensweep.data.scenes.layouts import LayoutRules, draw_layouts
from gensweep.data.scenes.renderer import FIRST_FACTOR, GREY, OWNERS, render

CLEVR = LayoutRules(3, 10, 0.35, 0.7, 0.0026)


def scenes(**changes):
    values = {"seed": 0, "rules": CLEVR, "image_size": 48, "train_size": 40, "eval_size": 20}
    values |= {"colors": 216, "exclusive_colors": 8, "burst_probability": 0, "burst_colors": 3}
    return generate.generate_scenes(**values | changes)


def one_sphere(metal):
    return {
        "objects": np.array([[[1, 0, metal, SPHERE]]], np.int16),
        "solids": np.array([[[0, 0, 1, 1, 0, SPHERE, metal]]], np.float32),
        "views": np.array([[7.48, -6.51, 5.34, 1, -6, 6.5]], np.float32),
    }


def test_a_sphere_covers_the_area_that_perspective_gives():
    distance = np.linalg.norm([7.48, -6.51, 4.34])
    expected = np.pi / (distance**2 - 1) / ((32 / 35) * (24 / 35))
    assert (render(one_sphere(0), 400)[..., OWNERS] > 0).mean() == pytest.approx(expected, rel=0.04)


def test_metal_has_a_highlight_and_both_cast_a_shadow():
    rubber, metal = (render(one_sphere(finish), 128)[0] for finish in (0, 1))
    inside = rubber[..., FIRST_FACTOR] > 60
    assert metal[inside, GREY].max() > 220
    assert rubber[inside, GREY].max() < 110
    ground = rubber[40:90, 40:100]
    ground = ground[ground[..., OWNERS] == 0, GREY]
    assert ground.min() < 0.7 * np.median(ground)


def test_culling_changes_no_pixel():
    layouts = draw_layouts(CLEVR, 12, np.random.default_rng(0))
    fast, plain = render(layouts, 96), render(layouts, 96, cull=False)
    assert (fast[..., OWNERS] == plain[..., OWNERS]).all()
    assert np.abs(fast.astype(int) - plain).max() <= 1


def test_objects_are_apart_visible_and_uniform():
    layouts = draw_layouts(CLEVR, 3000, np.random.default_rng(0))
    objects = layouts["objects"]
    present = objects[:, :, SHAPE] != ABSENT
    assert set(present.sum(1)) == set(range(3, 11))
    assert np.bincount(objects[present][:, SHAPE]) / present.sum() == pytest.approx(
        1 / 3, abs=0.012
    )
    assert objects[present][:, MATERIAL].mean() == pytest.approx(0.5, abs=0.012)
    some = {name: array[:60] for name, array in layouts.items()}
    for owners, solids, count in zip(
        render(some, 160)[..., OWNERS], some["solids"], present.sum(1), strict=False
    ):
        shown = np.bincount((owners & 15).ravel(), minlength=count + 1)[1:] / owners.size
        assert shown.min() > 0.8 * CLEVR.min_visible
        places, halves = solids[:count, :2], solids[:count, rays.HALF]
        gaps = np.linalg.norm(places[:, None] - places, axis=2) - halves[:, None] - halves
        assert gaps[np.triu_indices(count, 1)].min() >= 0.2499


def test_impossible_visibility_is_an_error():
    with pytest.raises(InputError, match="min_visible"):
        draw_layouts(LayoutRules(2, 2, 0.1, 0.1, 0.05), 1, np.random.default_rng(0))


def test_colour_parameters_render_nothing_and_spare_evaluation(monkeypatch):
    plain = scenes()
    monkeypatch.setattr(generate, "render", None)
    bursty, few = scenes(burst_probability=1), scenes(colors=11, exclusive_colors=2)
    assert (few.splits["train"].pixels == plain.splits["train"].pixels).all()
    for name, split in plain.splits.items():
        assert (bursty.splits[name].objects == split.objects).all() == (name != "train")


def test_a_larger_training_set_extends_a_smaller_one_at_any_image_size():
    small, large = scenes().splits["train"], scenes(train_size=60, image_size=16).splits["train"]
    assert (large.objects[:40] == small.objects).all()
    assert (large.solids[:40] == small.solids).all()


def test_pictures_show_the_colours_that_the_text_names():
    split = scenes().splits["train"]
    pixels, picture = split.pixels[0], split.pictures(np.array([0]))[0]
    for number, color in enumerate(split.objects[0, :3, COLOR], 1):
        own = pixels[..., OWNERS] == number
        painted = (255 * picture[own] - pixels[own, GREY, None]).sum(0)
        assert 255 * painted / pixels[own, FIRST_FACTOR].sum() == pytest.approx(
            split.palette[color], abs=0.5
        )


@pytest.mark.parametrize("turn", [-0.5, -0.13, 0.05, 0.4])
@pytest.mark.parametrize("source", ["generated", "loaded"])
def test_jitter_agrees_with_colorsys(source, turn):
    split, which = scenes().splits["train"], np.arange(3)
    single = split.pixels[which][..., OWNERS] < 16  # not shared by two objects
    if source == "loaded":
        split = Scenes(split.objects, np.round(255 * split.pictures(which)).astype(np.uint8))
        single[:] = True
    assert single.mean() > 0.97
    before = split.pictures(which)[single]
    after = split.pictures(which, np.full(3, turn, np.float32))[single]
    hsv = (colorsys.rgb_to_hsv(*pixel) for pixel in before.tolist())
    expected = np.array([colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in hsv])
    assert np.abs(after - expected).max() < 1e-5
    assert np.abs(after - before).max() > 0.05
