"""Checking each finished run for signs that the sweep's numbers would be wrong."""

import json
from dataclasses import replace

from gensweep.data.errors import first_few
from gensweep.search.definition.space import label
from gensweep.search.execution.copies import Copies, have_the_same_results
from gensweep.search.questions.design import Tasks
from gensweep.search.questions.history import History
from gensweep.search.questions.units import bounds_of, why_in_other_units
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import RunRecord


class Soundness:
    """Sees each finished run once, whether it was stored, reused or just trained."""

    def __init__(self, ledger: Ledger, history: History, tasks: Tasks) -> None:
        self._ledger, self._history, self._tasks = ledger, history, tasks
        self._copies = Copies(history)
        self._needed = history.needed_finals()
        self._bounds = history.conditions()
        self._bounds += [rule for claim in history.spec.claims for rule in bounds_of(claim)]
        self._effective: set[frozenset[str]] = set()  # parameters that are seen to matter
        self.why_unsound = ""
        """Why the sweep must stop, and what to add; nothing while all is well."""

    def check(self, run: RunRecord) -> None:
        """Look at a finished run, and mark it if it is a copy of another."""
        if run.purpose == "sweep" and not self._history.rules.counts(self._history, run):
            return  # its seed has left the sweep
        twin, lookalikes = (None, []) if run.brought_from else self._copies.add(run)
        original = None
        if twin:
            original = twin.seed if twin.copy_of is None else twin.copy_of
        if original != run.copy_of:
            self._ledger.save_run(replace(run, copy_of=original))
        reasons = [self._lost_seed(run), self._doubt(run)]
        reasons.append(why_in_other_units(self._history, run, self._bounds))
        reasons += [self._same_seeds(run, twin)] if twin else []
        reasons += [self._same_configs(run, other) for other in lookalikes]
        reason = next(filter(None, reasons), None)
        if reason and not self.why_unsound:
            self.why_unsound = f"The sweep stopped, since its numbers could be wrong. {reason}"

    def _doubt(self, run: RunRecord) -> str | None:
        for name in self._needed:
            if name in run.doubts:
                return f"{run.doubts[name]} Then run it again, which reads the kept output."
        return None

    def _lost_seed(self, run: RunRecord) -> str | None:
        history, config = self._history, self._history.configs[run.key]
        has_seeds = len(history.seeds) > 1 or history.rules.seeds_vary or run.purpose != "sweep"
        task = self._tasks.get(config.task)
        if task is None or not (run.defaults and has_seeds) or "seed" in history.spec.unchecked:
            return None
        own = (
            task.source.for_run(config.params).outline()
            if task.source.is_command
            else task.runnable
        )
        reason = own.why_seeds_are_lost(run.defaults)
        return reason and f"{reason} If that option seeds something else, add `unchecked: [seed]`."

    def _same_seeds(self, run: RunRecord, twin: RunRecord) -> str | None:
        is_a_follow_up = not {run.purpose, twin.purpose} <= {*self._history.rules.purposes}
        if is_a_follow_up or "seed" in self._history.spec.unchecked:
            return None
        first, second = sorted([run.seed, twin.seed])
        return (
            f"The seeds {first} and {second} of {self._history.describe(run.key)} gave the "
            "same curves to six digits, so they are copies of one run. Have the training use the "
            "run's seed, which a command gets as {seed}, and run it with --restart. If the seed "
            "is not meant to matter, add `unchecked: [seed]`; such copies then count as one run."
        )

    def _same_configs(self, run: RunRecord, other: RunRecord) -> str | None:
        history, differing = self._history, self._differing(run, other)
        unseen = [name for name in run.unseen_parameters if name in differing]
        suspects = [name for name in unseen if name not in history.spec.unchecked]
        if not suspects or self._have_an_effect(differing, run):
            return None
        return (
            f"{history.describe(other.key)} and {history.describe(run.key)} gave the same curves "
            f"to six digits, so the script may never have got {first_few(suspects)}. gensweep "
            "cannot see how it reads its parameters. Check their names, and how the command passes "
            f"them. If they may have no effect, add `unchecked: {json.dumps(suspects)}`."
        )

    def _differing(self, first: RunRecord, second: RunRecord) -> frozenset[str]:
        ours, theirs = (self._history.configs[run.key].params for run in (first, second))
        names = ours.keys() | theirs.keys()
        return frozenset(n for n in names if label(ours.get(n)) != label(theirs.get(n)))

    def _have_an_effect(self, names: frozenset[str], run: RunRecord) -> bool:
        """Return whether other values of just these did give other results, as near an optimum."""
        others = (runs[run.seed] for runs in self._history.runs.values() if run.seed in runs)
        for other in () if names in self._effective else others:
            is_a_neighbour = other.status == "finished" and self._differing(run, other) == names
            if is_a_neighbour and not have_the_same_results(run, other):
                self._effective.add(names)
                break
        return names in self._effective
