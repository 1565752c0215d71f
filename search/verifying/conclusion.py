"""What the replays of `gensweep verify` have shown, and what to do about it."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gensweep.data.errors import first_few
from gensweep.search.questions.answer import Row
from gensweep.search.store.records import RunRecord, SweepRecord
from gensweep.search.terminal import print_line, print_table
from gensweep.search.verifying import choosing
from gensweep.search.verifying.choosing import Values
from gensweep.search.verifying.curves import Curves, Parting


@dataclass
class Checked:
    """One stored run beside its replay."""

    number: int
    description: str
    stored: RunRecord
    curves: Curves
    """Those of the replay."""
    parting: Parting | None = None
    failure: str | None = None

    @property
    def is_the_same(self) -> bool:
        return not (self.parting or self.failure)

    @property
    def result(self) -> str:
        if self.failure:
            return f"fails: {self.failure}"
        return f"differs {self.parting}" if self.parting else "the same"


@dataclass
class Verified:
    """The findings so far."""

    sweep: SweepRecord
    settings: Mapping[str, Values]
    """What tells each finished config from the others, by its key."""
    was: Mapping[str, Any]
    checked: list[Checked] = field(default_factory=list)
    uncompared: dict[str, None] = field(default_factory=dict)
    """The metrics that are clocks, or that only one side has."""
    why_it_cannot_tell: str = ""
    is_edited: bool = False
    needs_a_vouch: bool = False

    @property
    def differing(self) -> list[str]:
        """The keys of the configs with a run that did not come out the same."""
        return list(dict.fromkeys(c.stored.key for c in self.checked if not c.is_the_same))

    def evidence(self) -> tuple[list[Values], list[Values], list[Values]]:
        """Return the settings of the configs that are the same, that differ, and of all."""
        differing = self.differing
        same = dict.fromkeys(c.stored.key for c in self.checked if c.stored.key not in differing)
        settings = self.settings
        return [settings[k] for k in same], [settings[k] for k in differing], [*settings.values()]

    def rows(self) -> list[Row]:
        return [
            {
                "config": checked.number,
                "description": checked.description,
                "seed": checked.stored.seed,
                "same": checked.is_the_same,
                "metric": checked.parting and checked.parting.metric,
                "step": checked.parting and checked.parting.step,
                "result": checked.result,
            }
            for checked in sorted(self.checked, key=lambda c: (c.number, c.stored.seed))
        ]

    def sentences(self, start: Sequence[str]) -> Iterator[str]:
        """Yield the conclusion. `start` is `run` or `submit`, with the flags that say where."""
        tried = len({checked.stored.key for checked in self.checked})
        configs = f"{tried} of the {len(self.settings)} config(s)"
        yield f"{len(self.checked)} run(s) were replayed, from {configs}."
        if self.uncompared:
            names = first_few(list(self.uncompared))
            yield f"Not compared, since they are times or only one side has them: {names}."
        if self.why_it_cannot_tell:
            yield f"gensweep cannot tell whether results have changed: {self.why_it_cannot_tell}."
        elif not self.differing:
            yield "Today's code gives the same curves, to six digits."
            if self.needs_a_vouch:
                yield "To keep the stored runs:"
                yield self._command(start, "--keep-runs", "--why", "verify found the same curves")
        elif not self.is_edited:
            yield (
                "Nothing that these runs were seen to read has changed, so the cause lies "
                "elsewhere, such as in the machine, the clock or a file that was not observed."
            )
        else:
            yield from self._what_to_redo(start)

    def _what_to_redo(self, start: Sequence[str]) -> Iterator[str]:
        condition = choosing.proposal(*self.evidence())
        if condition is None:
            yield "No condition tells the configs that differ from any others. To train all again:"
            yield self._command(start, "--restart")
            return
        count = sum(map(condition.holds, self.settings.values()))
        yield f"The runs that differ have {condition}, as do {count} config(s) in all."
        yield "To train those again, and keep the others:"
        yield self._command(start, "--redo", str(condition))

    def _command(self, start: Sequence[str], *flags: str) -> str:
        was = [word for n, v in self.was.items() for word in ("--was", f"{n}={json.dumps(v)}")]
        more = [] if "--restart" in flags else was
        words = [start[0], *self.sweep.command_line[1:], *flags, *more, *start[1:]]
        return "  " + shlex.join(["gensweep", *words])


def print_verified(found: Verified, start: Sequence[str]) -> bool:
    """Print the findings, and return whether every replay was the same."""
    columns = ("config", "description", "seed", "result")
    rows = ([str(row[name]) for name in columns] for row in found.rows())
    print_table(["config", "", "seed", "today"], rows, wrap_last=True)
    print_line()
    for line in found.sentences(start):
        print_line(line)
    return not found.differing
