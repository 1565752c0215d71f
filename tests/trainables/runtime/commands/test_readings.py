from pathlib import Path

import pytest

from gensweep.trainables.runtime.commands.readings import in_file


@pytest.mark.parametrize(
    "text",
    [
        "step,loss\n1,0.5\n",
        "# step,loss\n1,0.5\n",
        '#{"t_start": 17, "env": "a"}\nstep,loss\n1,0.5\n',
        "My results\n\nstep\tloss\n1\t0.5\n",
        "sep=;\nstep;loss\n1;0,5\n",
    ],
)
def test_a_table_is_read_below_whatever_stands_above_it(text):
    Path("metrics.csv").write_text(text)
    assert in_file(Path("metrics.csv"), whole=True) == [{"step": 1, "loss": 0.5}]
