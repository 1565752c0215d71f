"""What is known about a sweep before any run."""

import pytest

from gensweep.search import InputError
from support import plan_of, toy


def test_a_parameter_set_to_what_unset_means_is_the_same_config():
    space = {"exclusive_colors": [None, 3, 4]}
    cells = plan_of(task="multimodal", fixed={"colors": 8}, space=space).design.cells
    assert [cell.params["exclusive_colors"] for cell in cells] == [None, 3]


@pytest.mark.parametrize(
    "keys",
    [
        {"objective": {"test/accuracy": "max"}},
        {"constraints": ["test/accuracy > 0"]},
        {"tune": {"space": {"lr": [0.1, 0.2]}, "objective": {"test/accuracy": "max"}}},
        {"threshold": {"parameter": "steps", "success": "test/accuracy > 0", "within": 2}},
    ],
)
def test_choosing_by_a_test_metric_is_refused_if_it_has_a_twin_and_else_warned_of(keys):
    keys = {**keys, "space": {"steps": [1, 2]}}
    with pytest.raises(InputError, match="a test metric cannot"):
        plan_of(task="seq2seq", **keys)
    (warning,) = plan_of(task=toy("bowl"), **keys).warnings
    assert "too good for a test score" in warning
