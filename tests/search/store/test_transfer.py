from pathlib import Path

from gensweep.search import load_results
from gensweep.search.store import transfer
from gensweep.search.store.database import Store
from support import STORE, run_here, toy


def test_pulling_in_pages_copies_everything_and_overwrites_nothing(monkeypatch):
    keys = {"task": "seq2seq", "preset": "tiny", "space": {"primitives": [3, 4, 5]}}
    run_here(task=toy("bowl"), fixed={"x": 0})
    STORE.rename("laptop")
    remote = run_here(**keys)[0]
    monkeypatch.setattr(transfer, "_PAGE_BYTES", 1)
    with Store(STORE) as head, Store(Path("laptop")) as laptop:
        seen, moves = {}, []
        for more in (True, True, False, False):
            page = transfer.export(head, "s", seen)
            assert (page["more"], len(page["runs"])) == (more, int(len(moves) < 3))
            moves.append(transfer.merge(laptop, page))
            seen = {page["sweep"]["uid"]: page["revision"]}
    assert moves == ["s.1", None, None, None]
    pulled = load_results("s", "laptop")
    assert pulled.runs.equals(remote.runs)
    assert pulled.curve(3, 0).equals(remote.curve(3, 0))
    assert pulled.weights(2, 0)["head.bias"].equal(remote.weights(2, 0)["head.bias"])
    assert load_results("s.1", "laptop").configs["loss"].tolist() == [1]
