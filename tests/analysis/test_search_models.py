"""The models that thresholds and races rest on."""

import numpy as np
import pytest
from scipy import optimize

from gensweep.analysis import surrogate
from gensweep.search.questions.threshold.by_success import Posterior

PLACES = list(np.linspace(0, 1, 41))


def test_a_clean_step_is_placed_between_its_neighbours_and_a_mirror_image_mirrors_it():
    trials = [(place, place > 0.31) for place in PLACES * 3]
    rising, falling = (
        Posterior(0.5, t).threshold() for t in (trials, [(1 - p, won) for p, won in trials])
    )
    assert 0.28 < rising.low < rising.place < rising.high < 0.345
    assert (rising.rises, falling.rises) == (True, False)
    assert falling.place == pytest.approx(1 - rising.place, abs=0.01)


def test_outcomes_that_ignore_the_parameter_give_no_narrow_threshold():
    for seed in range(10):
        wins = np.random.default_rng(seed).random(len(PLACES)) < 0.5
        found = Posterior(0.5, list(zip(PLACES, wins, strict=True))).threshold()
        is_narrow = (
            found.low is not None and found.high is not None and found.high - found.low < 0.1
        )
        assert not (is_narrow and found.certainty > 0.95)


def test_the_next_run_goes_where_the_answer_is_open():
    known = [(place, place > 0.5) for place in (0, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 1) * 4]
    assert 0.4 < PLACES[Posterior(0.5, known).gains(PLACES).argmax()] < 0.6
    alone, beside = (PLACES[Posterior(0.5, []).gains(PLACES, p).argmax()] for p in ([], [0.5, 0.5]))
    assert alone != beside


def test_a_bad_seed_does_not_count_against_the_configs_that_met_it():
    configs = [{"x": x} for x in range(12)]
    costs = [
        {0: (x - 5) ** 2 / 50, **({1: (x - 5) ** 2 / 50 + 1} if 3 < x < 7 else {})}
        for x in range(12)
    ]
    belief = surrogate.fit_gp(configs, costs)
    assert belief.means.argmin() == belief.chances_of_being_best().argmax() == 5


def test_the_gradient_is_that_of_the_loss():
    rng = np.random.default_rng(0)
    distances = surrogate._distances([{"x": x, "kind": "ab"[x % 2]} for x in range(6)])
    model = surrogate._Model(
        distances, rng.integers(6, size=15), rng.integers(3, size=15), rng.normal(size=15)
    )
    at = model.usual + rng.normal(size=5) / 3
    assert optimize.check_grad(lambda s: model.loss(s)[0], lambda s: model.loss(s)[1], at) < 1e-4
