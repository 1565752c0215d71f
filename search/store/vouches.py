"""What a user's vouches add up to: which fingerprints they join, and for which configs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from time import time
from typing import Any

from gensweep.analysis.selection import Selection
from gensweep.analysis.text import format_params
from gensweep.data.errors import InputError
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import VouchRecord
from gensweep.trainables.startup.options import key_of

_selection = cache(Selection.parse)


def usable(
    vouches: Sequence[VouchRecord], task: str, values: Mapping[str, Any], sweep: str
) -> list[VouchRecord]:
    """Return the vouches that hold for a config with these values, in the sweep with that uid.

    A --redo says that the config's results did change, so it overrules all vouches before it.
    """
    found: list[VouchRecord] = []
    for vouch in sorted(vouches, key=lambda vouch: vouch.given):
        if vouch.redo and _may_be_meant(vouch, values, sweep):
            if task in vouch.tasks:
                found.clear()
        elif vouch.taken_back is None:
            found.append(vouch)
    return found


def _may_be_meant(vouch: VouchRecord, values: Mapping[str, Any], sweep: str) -> bool:
    condition = _selection(vouch.redo)
    return condition.holds(values) if vouch.sweep == sweep else condition.may_hold(values)


def joined_to(
    vouches: Sequence[VouchRecord], name: str, start: str
) -> dict[str, list[VouchRecord]]:
    """Return each fingerprint of a name that counts as `start`, with the vouches on the way."""
    found: dict[str, list[VouchRecord]] = {start: []}
    waiting = [start]
    for here in waiting:
        for vouch in vouches:
            for changed, *ends in vouch.changes:
                if changed == name and here in ends:
                    other = ends[1] if here == ends[0] else ends[0]
                    if other not in found:
                        found[other] = [*found[here], vouch]
                        waiting.append(other)
    return found


def latest(vouches: Sequence[VouchRecord], name: str, start: str) -> str:
    """Return what a fingerprint has become by the last of the vouched edits."""
    for vouch in vouches:
        start = next((now for n, then, now in vouch.changes if (n, then) == (name, start)), start)
    return start


def note_defaults(ledger: Ledger, defaults: Mapping[str, Any]) -> None:
    """Give the sweep's latest vouch the defaults that a new run has shown."""
    own = [vouch for vouch in ledger.vouches if vouch.sweep == ledger.sweep.uid]
    for vouch in own[-1:]:
        names = {key_of(name) for name in vouch.parameters} - vouch.defaults.keys()
        shown = {name: defaults[name] for name in names if name in defaults}
        if shown:
            vouch.defaults |= shown
            with ledger.store.transaction():
                (stored,) = (other for other in ledger.store.vouches() if other.uid == vouch.uid)
                ledger.store.save_vouch(replace(stored, defaults=vouch.defaults))


def sentence_on(vouch: VouchRecord) -> str:
    """Return what a reader of the results is told about a vouch."""
    when = f"On {date.fromtimestamp(vouch.given)}"
    if vouch.commit:
        when += f", at commit {vouch.commit}"
    parts = []
    if vouch.redo:
        parts.append(f"the configs with {vouch.redo} were trained again")
    if vouch.summary:
        runs = "the others' runs" if vouch.redo else "earlier runs"
        parts.append(f"{runs} were kept despite a change ({vouch.summary})")
    if vouch.was:
        parts.append(f"earlier runs were taken to have had {format_params(vouch.was)}")
    reason = f" The reason given was: {vouch.why.rstrip('.')}." if vouch.why else ""
    sentence = f"{when}, {', and '.join(parts)}.{reason}"
    if vouch.taken_back:
        return (
            f"{sentence} That was taken back on {date.fromtimestamp(vouch.taken_back)}, so those "
            "earlier runs may not compare with the later ones."
        )
    return sentence


def take_back(store: Store, number: int) -> list[str]:
    """Take back the vouch with that number, and return the names of the sweeps that rest on it."""
    with store.transaction():
        vouches = store.vouches()
        if not 1 <= number <= len(vouches):
            raise InputError(
                f"--take-back: there is no edit {number}. `gensweep edits` lists them."
            )
        vouch = vouches[number - 1]
        vouch = replace(vouch, taken_back=vouch.taken_back or time())
        store.save_vouch(vouch)
        resting = [sweep for sweep in store.sweeps() if vouch.uid in sweep.vouches]
        for sweep in resting:
            if store.is_live(sweep.name):
                raise InputError(
                    f"The sweep {sweep.name!r} rests on that edit, and is running. Stop it first."
                )
            sweep.vouches[vouch.uid] = sentence_on(vouch)
            store.save_sweep(sweep)
    return [sweep.name for sweep in resting]
