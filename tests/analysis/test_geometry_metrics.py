import itertools
import math

import numpy as np
import pytest

from gensweep.analysis import UndefinedMetricError, dci, dci_from_importance, nmi, p_score

RNG = np.random.default_rng(0)
FACTORS = np.array(list(itertools.product(range(6), range(3), range(2))) * 20)
ADDITIVE = sum(RNG.normal(size=(6, 32))[column] for column in FACTORS.T)
RANDOM = RNG.normal(size=ADDITIVE.shape)
SQUARE = [[0, 0], [1, 0], [0, 1], [1, 1]]


@pytest.mark.parametrize("factor", [0, 1, 2])
def test_p_score_is_one_on_an_additive_code_and_zero_on_controls(factor):
    assert p_score(ADDITIVE, FACTORS, factor) == pytest.approx(1, abs=1e-4)
    assert p_score(RANDOM, FACTORS, factor) == pytest.approx(0, abs=0.02)
    shuffled = np.random.default_rng(1).permutation(FACTORS)
    assert p_score(ADDITIVE, shuffled, factor) == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize(("moved", "cosine"), [([1, 1], 0.5**0.5), ([0, 1], 0), ([-3, 0], -1)])
def test_p_score_of_one_quadruple_is_its_cosine(moved, cosine):
    vectors = [[0, 0], [1, 0], [5, 5], np.add([5, 5], moved)]
    assert p_score(vectors, SQUARE, 0) == pytest.approx(cosine, abs=1e-5)


def test_p_score_weighs_quadruples_equally():
    # Contexts 0 and 1 agree and context 2 opposes both: (1 - 1 - 1) / 3.
    factors = [[value, context] for context in "abc" for value in "xy"]
    assert p_score([[0], [1], [0], [1], [0], [-1]], factors, 0) == pytest.approx(-1 / 3, abs=0.04)


def test_p_score_is_undefined_without_a_quadruple_or_a_difference():
    with pytest.raises(UndefinedMetricError, match="same two contexts"):
        p_score(np.eye(3), SQUARE[:3], 0)
    with pytest.raises(UndefinedMetricError, match="do not change"):
        p_score(np.ones((4, 2)), SQUARE, 0)
    with pytest.raises(UndefinedMetricError, match="finite"):
        p_score(np.full((4, 2), np.nan), SQUARE, 0)


def test_bad_shapes_are_named():
    with pytest.raises(ValueError, match=r"\(3, 3\).*\(4, 2\)"):
        p_score(np.eye(3), SQUARE, 0)
    with pytest.raises(ValueError, match="factor=2"):
        p_score(np.eye(4), SQUARE, 2)


def test_dci_of_matrices_known_by_hand():
    assert dci_from_importance(np.eye(4)) == pytest.approx((1, 1))
    assert dci_from_importance(np.ones((5, 3))) == pytest.approx((0, 0), abs=1e-12)
    # Two dimensions for each factor: disentangled, with entropy log 2 of log 4 in each column.
    assert dci_from_importance(np.vstack([np.eye(2)] * 2)) == pytest.approx((1, 0.5))
    # The mixed row holds two thirds of the importance and scores 0; the dead row has none.
    assert dci_from_importance([[1, 0], [1, 1], [0, 0]])[0] == pytest.approx(1 / 3)
    with pytest.raises(UndefinedMetricError):
        dci_from_importance(np.zeros((3, 3)))


@pytest.mark.parametrize("model", ["forest", "boosting"])
def test_dci_ranks_an_aligned_code_over_a_turned_one_over_noise(model):
    aligned = np.repeat(FACTORS, 4, axis=1) + 0.01 * np.random.default_rng(1).normal(size=(720, 12))
    turn = np.linalg.qr(np.random.default_rng(2).normal(size=(12, 12)))[0]
    shuffled = np.random.default_rng(3).permutation(FACTORS)[:300]
    best, turned = (
        dci(code[:300], FACTORS[:300], model=model) for code in (aligned, aligned @ turn)
    )
    control = dci(aligned[:300], shuffled, model=model)
    assert best.disentanglement > 0.75
    assert best.disentanglement > turned.disentanglement > control.disentanglement
    assert best.informativeness > 0.97
    assert control.informativeness < 0.45  # chance is 1/3


def test_dci_is_undefined_for_a_constant_factor():
    with pytest.raises(UndefinedMetricError, match="single value"):
        dci(RANDOM, FACTORS * [1, 1, 0])


def test_nmi_known_by_hand():
    assert nmi(["a", "a", "b", "b"], [1, 1, 0, 0]) == pytest.approx(1)
    assert nmi([0, 0, 1, 1], [0, 1, 0, 1]) == pytest.approx(0, abs=1e-12)
    assert nmi([0, 0, 1, 1], [0, 1, 2, 3]) == pytest.approx(math.log(2) / (1.5 * math.log(2)))
    with pytest.raises(UndefinedMetricError):
        nmi([0, 0], [0, 1])
