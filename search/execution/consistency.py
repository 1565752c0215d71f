"""Making sure that all the runs of a sweep read the same files, and saying if libraries differ."""

from collections import defaultdict
from collections.abc import Mapping

from gensweep.data.errors import GensweepError, first_few
from gensweep.search.questions.history import History
from gensweep.trainables.loading.fingerprints import PRESENT, Reads, agree
from gensweep.trainables.runtime.records import Outcome


class Consistency:
    """Holds what the sweep's finished runs have read, to check each new result against it."""

    def __init__(self, history: History) -> None:
        self._reads = defaultdict[str, dict[str, str]](dict)  # by task
        self._libraries = defaultdict[str, dict[str, str]](dict)
        for run in history.all_runs():
            if run.status == "finished" and not (config := history.configs[run.key]).dropped:
                self._add(config.task, run.reads, run.libraries)

    def check(self, task: str, outcome: Outcome) -> list[str]:
        """Return warnings about a finished run, or raise GensweepError if it may not count."""
        known = self._reads[task]
        if changed := [n for n, now in outcome.reads.items() if not agree(known.get(n, now), now)]:
            raise GensweepError(
                f"{first_few(changed)} changed while the sweep ran, so the sweep stopped. No "
                "stored result comes from the change. Put it back and run the same command, or "
                "keep the change and add --restart."
            )
        versions = self._libraries[task]
        warnings = [
            f"earlier runs of this sweep used {name} {versions[name]}, and new ones use {version}."
            for name, version in outcome.libraries.items()
            if versions.get(name, version) != version
        ]
        self._add(task, outcome.reads, outcome.libraries)
        return warnings

    def _add(self, task: str, reads: Reads, libraries: Mapping[str, str]) -> None:
        known = self._reads[task]
        known |= {n: now for n, now in reads.items() if now != PRESENT or n not in known}
        self._libraries[task] |= libraries
