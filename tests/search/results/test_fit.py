"""Knowing when a comparison is unsound."""

import pandas as pd
import pytest

from gensweep.analysis.fit import late_rise
from gensweep.trainables.multimodal.config import MultimodalConfig
from support import gensweep, outcome, run_here


def learner(params, seed):
    """At speed 1 it is still learning when it ends, at 0.5; at 10 it has long been done."""
    for step in range(1, 11):
        learned = min(1, params["speed"] * step / 20)
        yield {"step": step, "id/accuracy": learned, "ood/accuracy": learned / 2 + seed / 1000}


def test_a_claim_on_arms_that_did_not_fit_is_not_tested():
    claim = {"difference": "ood/accuracy", "of": {"speed": 20}, "above": -0.9}
    claims = [
        {**claim, "minus": {"speed": 1}, "requires": "fitted"},
        {**claim, "minus": {"speed": 1}, "requires": "id/accuracy >= 0.4"},
        {**claim, "minus": {"speed": 10}, "requires": "fitted"},
    ]
    keys = {"space": {"speed": [1, 10, 20]}, "seeds": 4, "fit": "id/accuracy >= 0.9"}
    result, _ = run_here(task=learner, claims=claims, metric_ranges={"ood/accuracy": None}, **keys)
    assert result.configs["fitted"].tolist() == [0, 4, 4]
    page = result.report()
    verdicts = pd.read_csv(page.parent / "tables/s-claims.csv")["verdict"]
    assert (verdicts == "not tested").tolist() == [True, False, False]
    doubts = ("4 of 12 runs did not fit", "configs differ by 0.50", "1 config had not stopped")
    assert all(doubt in page.read_text() for doubt in doubts)

    sound, _ = run_here(name="sound", task=learner, **{**keys, "space": {"speed": [10, 20]}})
    assert "Read this with care" not in sound.report().read_text()


def test_only_a_rise_in_the_last_tenth_counts():
    assert late_rise([(50, 0.2), (90, 0.5), (100, 0.6)]) == pytest.approx(0.1)
    assert late_rise([(50, 0.6), (90, 0.5), (100, 0.6)]) == 0


@pytest.mark.slow
@pytest.mark.parametrize(("needed", "steps"), [(1, 150), (1e-9, 50)])
def test_rounds_are_taken_until_it_fits_up_to_a_cap(needed, steps):
    config = MultimodalConfig.build("tiny", steps=50, rounds=3, fit_accuracy=needed)
    assert outcome("multimodal", **config.parameters()).metrics["train/steps"] == steps


def test_a_file_that_is_not_fitted_names_the_preset_for_it(tmp_path):
    (tmp_path / "t.tsv").write_text("".join(f"w{n} twice\tW{n} W{n}\n" for n in range(50)))
    said = gensweep("train", "seq2seq", "--preset", "tiny", "--set", "train_file=t.tsv").stderr
    assert "did not fit its training data" in said
    assert "preset `benchmark`" in said
