"""What is known about a sweep before any run."""

from support import plan_of


def test_a_parameter_set_to_what_unset_means_is_the_same_config():
    space = {"exclusive_colors": [None, 3, 4]}
    cells = plan_of(task="multimodal", fixed={"colors": 8}, space=space).design.cells
    assert [cell.params["exclusive_colors"] for cell in cells] == [None, 3]
