"""What `gensweep edits` does: listing the edits that were vouched for, and taking one back."""

from pathlib import Path

from gensweep.data.cache import store_folder
from gensweep.search.store import vouches
from gensweep.search.store.database import Store
from gensweep.search.terminal import print_line, print_table


def print_edits(store: Path | None, take_back: int | None) -> None:
    folder = store_folder(store)
    with Store(folder, write=take_back is not None and Store.exists(folder)) as opened:
        resting = [] if take_back is None else vouches.take_back(opened, take_back)
        listed = opened.vouches()
    if not listed:
        print_line("No edit has been vouched for in this store.")
        return
    rows = (
        [str(number), vouch.sweep_name, vouches.sentence_on(vouch)]
        for number, vouch in enumerate(listed, 1)
    )
    print_table(["edit", "given with", ""], rows, wrap_last=True)
    if resting:
        names = ", ".join(resting)
        print_line(f"\nRuns from before that edit no longer count, at the next start of: {names}.")
