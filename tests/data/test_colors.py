import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gensweep.analysis import nmi
from gensweep.data.scenes.attributes import ABSENT, CUBE, CYLINDER, SPHERE
from gensweep.data.scenes.coloring import draw_colors
from gensweep.data.scenes.palette import color_names, make_palette, split_colors


def random_shapes(scenes, slots, seed=0):
    rng = np.random.default_rng(seed)
    shapes = rng.integers(3, size=(scenes, slots)).astype(np.int16)
    shapes[np.arange(slots) > rng.integers(slots, size=(scenes, 1))] = ABSENT
    return shapes


@pytest.mark.parametrize("levels", range(2, 7))
def test_a_cube_of_colours_is_the_papers_grid(levels):
    values = np.round(np.linspace(0, 255, levels))
    assert set(map(tuple, make_palette(levels**3))) == set(itertools.product(values, repeat=3))


@given(st.integers(8, 1100))
def test_any_palette_has_that_many_distinct_colours(colors):
    assert len(set(color_names(make_palette(colors)))) == colors


def test_the_papers_split():
    names, split = np.array(color_names(make_palette(216))), split_colors(216, 8, seed=0)
    assert set(names[split.test[CUBE]]) == {"#000000", "#0000ff", "#00ff00", "#ff0000"}
    assert set(names[split.test[CYLINDER]]) == {"#ffffff", "#ffff00", "#ff00ff", "#00ffff"}
    assert split.ood.sum(1).tolist() == [4, 4, 216]
    assert not (split.ood & split.test)[:SPHERE].any()
    few = split_colors(8, 4, seed=0)
    assert (few.ood == few.test).all()
    assert (few.train[CUBE] == ~few.train[CYLINDER]).all()


@pytest.mark.parametrize(
    ("colors", "barred", "exact"),
    [
        *[(8, 4, 0.2908), (8, 3, 0.1830), (8, 2, 0.1059), (8, 1, 0.0470), (27, 8, 0.0951)],
        *[(64, 8, 0.0284), (125, 8, 0.0123), (216, 8, 0.0064), (216, 108, 0.1428)],
    ],
)
def test_nmi_matches_the_exact_value(colors, barred, exact):
    shapes = random_shapes(75_000, 10)
    drawn = draw_colors(shapes, split_colors(colors, barred, 0).train, 0, "train")
    present = shapes != ABSENT
    assert nmi(drawn[present], shapes[present]) == pytest.approx(exact, abs=0.0002 + 0.006 * exact)


@given(st.data(), st.integers(8, 1000), st.integers(2, 15), st.integers(0, 99))
def test_no_held_out_pair_in_training_and_few_colours_in_a_burst(data, colors, slots, seed):
    barred = data.draw(st.integers(1, colors // 2))
    limit = data.draw(st.integers(1, min(slots, colors) - 1))
    probability = data.draw(st.sampled_from([0, 0.3, 1]))
    assume(limit > 1 or 2 * barred < colors)
    split, shapes = split_colors(colors, barred, seed), random_shapes(200, slots, seed)
    assert (~split.train).sum(1).tolist() == [barred, barred, 0]
    drawn = draw_colors(shapes, split.train, seed, "train", probability, limit)
    assert ((drawn == ABSENT) == (shapes == ABSENT)).all()
    for shape in (CUBE, CYLINDER):
        held_out = split.ood[shape] | split.test[shape]
        assert split.ood[shape].any()
        assert not held_out[drawn[shapes == shape]].any()
    calm = draw_colors(shapes, split.train, seed, "train")
    for scene, without_bursts in zip(drawn, calm, strict=True):
        is_few = len(set(scene) - {ABSENT}) <= limit
        assert is_few or (probability < 1 and (scene == without_bursts).all())


def test_burst_probability_is_the_share_of_bursty_scenes():
    shapes = np.random.default_rng(0).integers(3, size=(20_000, 8)).astype(np.int16)
    drawn = draw_colors(shapes, split_colors(216, 8, 0).train, 0, "train", 0.3, 3)
    assert np.mean([len(set(scene)) <= 3 for scene in drawn]) == pytest.approx(0.3, abs=0.01)
