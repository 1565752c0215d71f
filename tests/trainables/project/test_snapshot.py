import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gensweep.trainables.project.snapshot import Project


def test_runs_that_are_sent_at_once_get_one_snapshot_which_stays():
    for number in range(300):
        Path(f"{number}.txt").write_text("text")
    project = Project(Path.cwd(), Path.cwd())
    with ThreadPoolExecutor(4) as threads:
        sent = list(threads.map(pickle.dumps, [project] * 4))
    (contents,) = {pickle.loads(one).trees[0].contents for one in sent}
    assert contents.read_text() == "text" * 300
