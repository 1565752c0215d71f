"""Pairs as a JSON array, and cells that span lines."""

import json
from pathlib import Path

import pytest

from gensweep.data.errors import InputError
from gensweep.data.sequences.files import read_pairs

PAIRS = [{"input": "hop twice", "output": "HOP HOP"}, {"input": "hop", "output": "HOP"}]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(PAIRS),
        json.dumps(PAIRS, indent=2),
        'input,output\nhop twice,"HOP\nHOP\n"\nhop,HOP\n',
        'input;output\r\n"hop\r\ntwice";"HOP\r\n\r\nHOP"\r\nhop;HOP',
    ],
)
def test_they_read_like_plain_lines(text):
    Path("pairs").write_text(text, newline="")
    found = [(" ".join(a), " ".join(b)) for a, b in read_pairs(Path("pairs"))]
    assert found == [("hop twice", "HOP HOP"), ("hop", "HOP")]


@pytest.mark.parametrize(
    ("text", "message"),
    [(json.dumps(PAIRS)[:-1], "no whole JSON array"), ('a,A\nb,"B\nc,C', "line 2: .* Close each")],
)
def test_one_that_is_cut_short_is_refused(text, message):
    Path("pairs").write_text(text)
    with pytest.raises(InputError, match=message):
        read_pairs(Path("pairs"))
