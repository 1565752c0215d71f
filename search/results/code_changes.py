"""Whether a user's code has changed since a sweep's runs were made. None of that code is run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gensweep.data.errors import InputError, first_few
from gensweep.search.questions.history import History
from gensweep.search.store import vouches as vouching
from gensweep.search.store.records import RunRecord, VouchRecord
from gensweep.search.store.validity import values_of
from gensweep.trainables.entry.code_digests import code_digest
from gensweep.trainables.entry.modules import Source
from gensweep.trainables.observing import fingerprints
from gensweep.trainables.observing.fingerprints import IF_THERE, UNKNOWN


@dataclass(frozen=True)
class CodeOnRecord:
    """The code that some runs rest on. It is plain data, so a cluster's head can send it."""

    runs: int
    project: str
    files: Mapping[str, Sequence[str]]
    """By a file's name: the fingerprints that it may have, the vouched ones included."""
    entry_files: Sequence[str]
    """Those among them that define a function or a class."""


def code_on_record(history: History, task: str | None = None) -> list[CodeOnRecord]:
    """Return the code behind the finished runs of one task, or of all."""
    found = []
    for label, stored in history.spec.tasks.items():
        if stored.project is None or task not in (None, label):
            continue
        vouches = {vouch.uid: vouch for vouch in history.vouches}
        states = Counter(_state_of(history, run) for run in _finished(history, label))
        for (read, usable), count in states.items():
            own = [vouches[uid] for uid in usable]
            files = {
                name: list(vouching.joined_to(own, name, then))
                for name, then in (*read, *stored.code_digests.items())
            }
            found.append(CodeOnRecord(count, stored.project, files, list(stored.code_digests)))
    return found


def _finished(history: History, task: str) -> list[RunRecord]:
    runs = (run for run in history.counted_runs() if run.status == "finished")
    return [run for run in runs if history.configs[run.key].task == task]


def _state_of(
    history: History, run: RunRecord
) -> tuple[tuple[tuple[str, str], ...], tuple[str, ...]]:
    """Return the code that a run read, and the uids of the vouches that hold for it."""
    config = history.configs[run.key]
    read = tuple(pair for pair in run.reads.items() if _is_the_projects_code(*pair))
    usable = vouching.usable(history.vouches, config.task, values_of(config), history.sweep.uid)
    return read, tuple(vouch.uid for vouch in usable)


@cache
def _is_the_projects_code(name: str, then: str) -> bool:
    is_checkable = fingerprints.is_of_content(then) and not then.startswith((UNKNOWN, IF_THERE))
    return is_checkable and fingerprints.is_code(name) and not name.startswith("/")


def changes_since(sweep: str, records: Sequence[CodeOnRecord]) -> Iterator[str]:
    """Yield a sentence if that code is another today. A project that is not here says nothing."""
    today: dict[Path, str] = {}
    changed: dict[str, None] = {}
    affected = 0
    for record in (record for record in records if Path(record.project).is_dir()):
        names = []
        for name, allowed in record.files.items():
            path = Path(record.project, name)
            if path not in today:
                today[path] = _fingerprint(path, is_an_entry=name in record.entry_files)
            if today[path] not in allowed:
                names.append(path.name if name in record.entry_files else name)
        changed |= dict.fromkeys(names)
        affected += record.runs if names else 0
    if changed:
        total = sum(record.runs for record in records)
        runs = "these runs" if affected == total else f"{affected} of these {total} runs"
        yield (
            f"The code has changed since {runs} were made: {first_few(list(changed))}. "
            f"`gensweep verify {sweep}` tells whether that changes their results."
        )


def _fingerprint(path: Path, *, is_an_entry: bool) -> str:
    if not is_an_entry:
        return fingerprints.of_file_on_disk(path)
    try:
        return code_digest(Source.read(path, path.parent))
    except InputError:  # it is gone, or no longer Python
        return UNKNOWN


def replaced_elsewhere(history: History, runs: Sequence[RunRecord]) -> Iterator[str]:
    """Yield a sentence if another sweep's --redo has found fault with runs that this one shares."""
    vouches: Sequence[VouchRecord] = history.vouches
    excused = {then for v in vouches for _, then, now in v.changes if now == history.sweep.uid}
    for vouch in vouches:
        replaced = set() if vouch.uid in excused else set(vouch.replaced)
        count = sum(not replaced.isdisjoint([r.storage_uid, *r.stages.values()]) for r in runs)
        if count:
            yield (
                f"{count} of these runs are outdated: the sweep {vouch.sweep_name!r} has replaced "
                f'them, with --redo "{vouch.redo}".'
            )
