import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from gensweep.search import GensweepError
from gensweep.trainables.project import layers, overlay
from gensweep.trainables.workers.stage_cache import StageCache
from projects import leave, tree
from support import STORE, run_here

FILES = ["a", "b", "d/a", "d/b", "d/e/a", "f/a", "f/g/a", "../up"]
FOLDERS = ["d", "d/e", "f", "f/g", "h"]
# It prints every path that can be reached, with what a reader finds there.
SHOW = """for path in $(find -L . ../up | sort); do
  case $path in *.sh|*gensweep-store*) continue;; esac
  echo "$path $(test -d $path && echo folder || cat $path) $(test -x $path && echo x)"
done 2>/dev/null
"""


def random_line(rng):
    file, other, folder = rng.choice(FILES), rng.choice(FILES), rng.choice(FOLDERS)
    make = f"mkdir -p $(dirname {file}); "
    return rng.choice(
        [
            f"{make}echo {rng.random()} > {file}",
            f"{make}echo {rng.random()} > {file}",
            f"{make}echo more >> {file}",
            f"{make}echo tool > {file}; chmod +x {file}",
            f"rm -f {file}",
            f"{make}mv {other} {file}",
            f"{make}cp {other} {file}.copy",
            f"mkdir -p {folder}",
            f"rm -rf {folder}",
            f"test -e {folder}.moved || mv {folder} {folder}.moved",
            f"ln -sfn {file} link",
        ]
    )


def stored_files():
    """Return the content and time of each file of the finished stages."""
    folders = (path.parent for path in STORE.glob("runs/*/layer.json"))
    files = (path for folder in folders for path in folder.rglob("*"))
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in files if p.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(12), 73])
def test_each_stage_finds_what_it_would_by_hand_and_changes_no_earlier_one(seed, monkeypatch):
    rng = random.Random(seed)
    if seed % 2:  # as if every file were large, and every folder crowded
        monkeypatch.setattr(overlay, "_MOST_COPIED", 0)
        monkeypatch.setattr(layers, "_MOST_LISTED", 0)
    Path("project").mkdir()
    os.chdir("project")
    leave({"a": "a", "d/a": "da", "d/e/a": "dea", "../up": "up"})
    for number in range(3):
        lines = [random_line(rng) for _ in range(8)]
        Path(f"{number}.sh").write_text("exec 2>/dev/null\n" + "\n".join(lines) + "\ntrue")
    leave({"show.sh": f"({SHOW}) > $1/seen\necho '{{\"done\": 1}}'"})
    hand = Path(shutil.copytree("..", "../../hand"), "project").resolve()
    for number in range(3):
        subprocess.run(["sh", f"{number}.sh"], cwd=hand, check=True)
    subprocess.run(["sh", "show.sh", hand.parent], cwd=hand, check=True, capture_output=True)
    before, stages, kept = tree(), {}, {}
    for number in range(3):
        stages[f"s{number}"] = f"sh {number}.sh"
        # The scripts are meant to read and rewrite these.
        inputs = ["a", "d", "../up"]
        result, orders = run_here(stages={**stages, "show": "sh show.sh {dir}"}, inputs=inputs)
        assert len(orders) == 2
        assert kept.items() <= stored_files().items()
        kept = stored_files()
    assert (result.files(1, 0) / "seen").read_text() == (hand.parent / "seen").read_text()
    assert tree() == before


def test_large_data_is_never_copied_and_its_stored_files_cannot_be_changed():
    make = "mkdir data; truncate -s 10G data/big; cd data; seq 3000 | xargs touch"
    look = "echo {\\'blocks\\': $(du -sk . | cut -f1), \\'files\\': $(ls data | wc -l)}"
    leave({"make.sh": make, "look.sh": look, "harm.sh": "echo > $(realpath data/1)"})
    stages = {"make": "sh make.sh", "look": "sh look.sh"}
    result, _ = run_here(stages=stages)
    assert result.runs["look/files"][0] == 3001
    assert result.runs["look/blocks"][0] < 1000
    with pytest.raises(GensweepError, match="among the stored files of an earlier one"):
        run_here(stages={**stages, "harm": "sh harm.sh"})
    assert (result.files(1, 0, stage="make") / "data/1").stat().st_size == 0


def test_without_the_tracer_a_shell_cannot_change_an_earlier_stage_either(monkeypatch):
    monkeypatch.setattr(overlay, "_MOST_COPIED", 0)
    monkeypatch.setattr(layers, "_MOST_LISTED", 0)
    leave(
        {"1.sh": "mkdir d; echo 1 > d/a", "2.sh": "echo 2 >> d/a; echo {\\'n\\': $(wc -l < d/a)}"}
    )
    result, _ = run_here(stages={"one": "sh 1.sh", "two": "sh 2.sh"}, observe="python")
    assert result.runs["two/n"][0] == 2
    assert (result.files(1, 0, stage="one") / "d/a").read_text() == "1\n"


def test_a_full_path_that_an_earlier_stage_wrote_down_still_leads_to_its_file():
    leave({"1.sh": "echo {\\'v\\': 5} > data; echo $PWD/data > list", "2.sh": "cat $(cat list)"})
    assert run_here(stages={"one": "sh 1.sh", "two": "sh 2.sh"})[0].runs["two/v"][0] == 5


def test_a_file_added_to_a_folder_that_a_stage_lists_counts_beside_an_earlier_stages():
    leave({"1.sh": "mkdir -p d; touch d/a", "2.sh": "echo {\\'n\\': $(ls d | wc -l)}"})
    stages = {"one": "sh 1.sh", "two": "sh 2.sh"}
    assert run_here(stages=stages)[0].runs["two/n"][0] == 1
    leave({"d/b": ""})
    assert run_here(stages=stages)[0].runs["two/n"][0] == 2


def test_a_node_fetches_a_stage_once_and_drops_it_when_it_has_long_been_idle():
    fetched = []

    def fetch(there, here):
        fetched.append(there.name)
        leave({here / "layer.json": "{}"})

    first, second = (StageCache(Path("cache"), fetch) for _ in range(2))
    old, held = first.here(Path("store/old")), second.here(Path("store/held"))
    assert first.here(Path("store/held")) == held
    first.close()
    for lock in Path("cache").glob("*.in-use"):
        os.utime(lock, (0, 0))
    second.here(Path("store/new"))
    second.close()
    assert fetched == ["old", "held", "new"]
    assert (old.exists(), held.exists()) == (False, True)
