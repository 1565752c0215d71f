from pathlib import Path

from gensweep.search import Sweep, load_results
from gensweep.search.store import transfer
from gensweep.search.store.database import Store
from staged import STAGES, keys, ran, write_project
from support import STORE, gensweep, run_here, toy


def pull():
    with Store(STORE) as head, Store(Path("laptop"), write=True) as laptop:
        uid = head.sweep("s").uid
        seen = laptop.tracked(uid, transfer.PULLED) or ("", 0)
        transfer.merge(laptop, transfer.export(head, "s", {uid: seen[1]}), print)
    return load_results("s", "laptop").runs


def test_pulling_in_pages_copies_everything_and_overwrites_nothing(monkeypatch):
    keys = {"task": "seq2seq", "preset": "tiny", "space": {"primitives": [3, 4, 5]}}
    run_here(task=toy("bowl"), fixed={"x": 0})
    STORE.rename("laptop")
    remote = run_here(**keys)[0]
    monkeypatch.setattr(transfer, "_PAGE_BYTES", 1)
    with Store(STORE) as head, Store(Path("laptop")) as laptop:
        seen, notes = {}, []
        for more in (True, True, False, False):
            page = transfer.export(head, "s", seen)
            assert page["more"] == more
            transfer.merge(laptop, page, notes.append)
            seen = {head.sweep("s").uid: page["revision"]}
    assert "it is now s.1" in notes[0]
    assert [note.split()[1] for note in notes[1:]] == ["1", "1", "1", "0"]
    pulled = load_results("s", "laptop")
    assert pulled.runs.equals(remote.runs)
    assert pulled.curve(3, 0).equals(remote.curve(3, 0))
    assert pulled.weights(2, 0)["head.bias"].equal(remote.weights(2, 0)["head.bias"])
    assert load_results("s.1", "laptop").configs["loss"].tolist() == [1]


def test_what_is_measured_on_the_cluster_reaches_a_store_that_has_pulled_before():
    def measure(name, value, store):
        Path("m.py").write_text(f"def {name}(folder): return {{'{name}': {value}}}")
        gensweep("measure", "s", f"m.py:{name}", "--inline", "--store", store)

    run_here(task=toy("bowl"), space={"x": [0, 1]})
    pull()
    measure("here", 1, "laptop")
    for value in (2, 3):  # the second is other code under the same name
        measure("there", value, STORE)
        assert pull()[["here", "there"]].values.tolist() == [[1, value]] * 2


def test_a_pull_follows_a_stage_that_was_added_or_redone_on_the_cluster():
    write_project()
    small = {"space": {"n": [1]}, "seeds": 1, "objective": None}
    run_here(**keys(stages={name: STAGES[name] for name in ("data", "train")}, **small))
    assert "eval/score" not in pull()
    run_here(**keys(**small))
    assert pull()["eval/score"].round().tolist() == [6]
    Path("test.txt").write_text("100")
    run_here(**keys(**small))
    assert pull()["eval/score"].round().tolist() == [106]
    assert load_results("s", "laptop").curve(1, 0).equals(load_results("s").curve(1, 0))
    ran()
    Sweep(name="s", **keys(**small | {"seeds": 2})).run(store="laptop", quiet=True)
    assert ran() == {"train": 1, "step": 3, "eval": 1}
