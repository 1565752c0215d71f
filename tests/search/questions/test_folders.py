"""A question is a folder: nothing else in the source may know which questions there are."""

import re

import pytest

from gensweep.search.questions.registry import QUESTIONS
from support import ROOT

WORDS = {
    "threshold": r"(?<!mmap_)(?<!trim_)threshold",
    "tune": r"\btuning|_tuning|\btuned?\b|(?<!from)_tuned?\b",
    "racing": r"\bracing|_racing|\brace\b",
    "law": r"questions\.law|LawSettings",
    "confirm": r"confirm",
    "settled": r"questions\.settled|SettledSettings|\bSettled\(",
}
MAY_NAME_ANY = (
    "search/questions/registry.py",
    "search/store/migrations.py",
    # A named setting holds its own `tune` space, which the space must tell from its parameters.
    "search/definition/own_keys.py",
    "search/definition/parameter_checks.py",
    # The public wrappers: commands, the Python API, and the commands' way to a cluster's head.
    "search/api.py",
    "search/sweep_result.py",
    "search/cli/",
    "search/cluster/head.py",
)
RAY_TUNE = re.compile(
    r"\bTune\b|\b_?TUNE|ray\.tune|import tune|\btune\.\w|tune_config|name=.tune.|tune\\\."
)


def test_every_question_is_watched():
    assert {kind.name for kind in QUESTIONS} <= WORDS.keys()


@pytest.mark.parametrize("name", WORDS)
def test_a_question_is_named_only_in_its_folder(name):
    naming = {
        path.relative_to(ROOT).as_posix()
        for top in ("search", "trainables", "analysis", "data")
        for path in (ROOT / top).rglob("*.py")
        if re.search(WORDS[name], RAY_TUNE.sub("", path.read_text()), re.IGNORECASE)
    }
    own = {path for path in naming if path.startswith(f"search/questions/{name}/")}
    assert own
    assert not {path for path in naming - own if not path.startswith(MAY_NAME_ANY)}
