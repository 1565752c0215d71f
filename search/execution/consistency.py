"""Making sure that all the runs of a sweep have read the same things."""

from collections import defaultdict

from gensweep.data.errors import GensweepError, first_few
from gensweep.trainables.observing.fingerprints import LIBRARY, OWN, Reads, agree, is_of_content
from gensweep.trainables.run.records import Outcome

_SHARING = (
    "If runs make it for each other, as they would a download, name its folder under `shared`. If "
    "each should have its own, give it a relative path."
)


class Consistency:
    """Holds what finished runs have read, to check each new result against it."""

    def __init__(self) -> None:
        self._found = defaultdict[str, set[str]](set)  # by a name, its fingerprints in any form

    def add(self, reads: Reads) -> None:
        for name, fingerprint in reads.items():
            self._found[name].add(fingerprint)

    def check(self, outcome: Outcome) -> None:
        """Add a finished run's reads, or raise GensweepError if it may not count."""
        reads = outcome.reads
        changed = [
            name
            for name, now in reads.items()
            if not all(agree(then, now) for then in self._found[name])
        ]
        for name in changed:
            if OWN in (reads[name], *self._found[name]):
                raise GensweepError(
                    f"One run made {name}, and another found it there, so the sweep stopped. "
                    f"{_SHARING}"
                )
        if changed:
            names = first_few([name.removeprefix(LIBRARY) for name in changed])
            raise GensweepError(
                f"{names} changed while the sweep ran, so the sweep stopped. No stored result "
                "comes from the change. Put it back and run the same command, or keep the change "
                "and add --restart."
            )
        for name in outcome.young_reads:
            if name in reads and not any(map(is_of_content, self._found[name])):
                raise GensweepError(
                    f"A run read {name}, which was written after the sweep began, so the sweep "
                    f"stopped. If you wrote it, run the same command again. {_SHARING}"
                )
        self.add(reads)
