import sys
from pathlib import Path

import pytest

from gensweep.trainables.workers.helper_process import HelperDiedError, HelperProcess

LINKED = "from gensweep.trainables.workers.helper_process import link_to_parent as link\n"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("import not_there", "exited with code 1.*No module named 'not_there'"),
        ("import os; print('last words', flush=True); os.abort()", "SIGABRT.*last words"),
    ],
)
def test_a_death_is_explained(script, message):
    with (
        HelperProcess("It", [sys.executable, "-c", script], log_file=Path("log")) as helper,
        pytest.raises(HelperDiedError, match=f"{message}\nIts log is log"),
    ):
        helper.receive()


def test_a_helper_can_still_answer_after_its_parent_hangs_up():
    script = f"{LINKED}parent = link(); parent.poll(None); parent.send('done')"
    with HelperProcess("It", [sys.executable, "-c", script]) as helper:
        helper.hang_up()
        assert (helper.receive(), helper.wait()) == ("done", 0)
