"""A node's copy of a run's folder, with the FileServer called in this process."""

from pathlib import Path

import pytest

from gensweep.trainables.workers import folder_copy
from gensweep.trainables.workers.folder_copy import FileServer, FolderCopy


def ask(method, *arguments):
    return getattr(FileServer(), method)(*arguments)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


@pytest.fixture
def home(monkeypatch):
    monkeypatch.setattr(folder_copy, "_CHUNK_BYTES", 4)
    monkeypatch.setattr(folder_copy, "_SETTLING_SECONDS", 0)
    folder = Path("runs/uid").resolve()
    write(folder, {"files/old.pt": "an earlier checkpoint", "files/empty": ""})
    return folder


@pytest.fixture
def copy_of(home):
    made = []

    def make(ask=ask, **limits):
        made.append(FolderCopy(ask, home, **limits))
        return made[-1]

    yield make
    for copy in made:
        copy.remove()


def test_files_of_many_chunks_go_both_ways_and_a_deleted_one_goes(home, copy_of):
    copy = copy_of()
    assert contents(copy.folder) == contents(home)
    (copy.folder / "files/old.pt").unlink()
    write(copy.folder, {"files/a/new.pt": "a later checkpoint", "checkpoint.pt": "state"})
    assert copy.send_at_the_end(keep_checkpoint=False) == []
    assert contents(home) == {"files/a/new.pt": "a later checkpoint", "files/empty": ""}


def test_a_checkpoint_that_changes_on_its_way_neither_arrives_nor_costs_the_last(home, copy_of):
    def ask_while_the_run_writes(method, *arguments):
        if method == "append" and is_writing and not arguments[1]:
            for name in ("new.pt", "log.csv"):
                with (copy.folder / "files" / name).open("a") as file:
                    file.write("+")
        return ask(method, *arguments)

    is_writing, copy = True, copy_of(ask_while_the_run_writes)
    (copy.folder / "files/old.pt").unlink()
    write(copy.folder, {"files/new.pt": "half", "files/log.csv": "loss"})
    copy.send_while_running()
    assert contents(home).keys() == {"files/old.pt", "files/empty", "files/log.csv"}
    is_writing = False
    copy.send_while_running()
    assert contents(home) == contents(copy.folder)


def test_a_node_that_is_lost_while_it_sends_leaves_the_last_checkpoint_whole(home, copy_of):
    def ask_until_lost(method, *arguments):
        if method == "commit":
            raise ConnectionError
        return ask(method, *arguments)

    copy = copy_of(ask_until_lost)
    write(copy.folder, {"files/old.pt": "what would have replaced it"})
    with pytest.raises(ConnectionError):
        copy.send_while_running()
    assert contents(copy_of().folder)["files/old.pt"] == "an earlier checkpoint"


def test_a_file_beyond_the_limit_is_named(home, copy_of):
    copy = copy_of(most_bytes=50)
    write(copy.folder, {"files/huge": "x" * 100, "files/small": "x"})
    assert [Path(name).name for name in copy.send_at_the_end(keep_checkpoint=True)] == ["huge"]
    assert contents(home).keys() == {"files/old.pt", "files/empty", "files/small"}
