import math

import pytest

from gensweep.analysis.text import format_interval


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((0.5, 0.41, 0.59), "0.500 [0.410, 0.590]"),
        ((0.04, 0.0002655, 0.081), "0.040 [0.0003, 0.081]"),
        ((0.04, -0.0002655, 0.081), "0.040 [-0.0003, 0.081]"),
        ((0.04, 0.0, 0.081), "0.040 [0.000, 0.081]"),
        ((0.0003141, 0.0002655, 0.0003627), "0.000314 [0.000266, 0.000363]"),
        ((14166.7, 9999.6, 18333.8), "14167 [10000, 18334]"),
        ((0.5, 0.41, None), "0.500 [0.410, open]"),
        ((0.5, math.nan, math.nan), "0.500"),
    ],
)
def test_an_interval_shows_the_digits_that_matter(numbers, text):
    assert format_interval(*numbers) == text
