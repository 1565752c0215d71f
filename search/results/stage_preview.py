"""Which stages a start would run, worked out without changing the store."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.stage_plan import StageIdentity
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.store.records import FAILURES, StageRecord
from gensweep.search.store.reuse import RunCache
from gensweep.search.store.validity import values_of


@dataclass
class StagePreview:
    """Both mappings are by a stage's name."""

    counts: dict[str, Counter[str]] = field(default_factory=dict)
    """How many of it are `new`, `reused`, `finished` or `failed`."""
    changed: dict[str, list[str]] = field(default_factory=dict)
    """What has changed of the things that it read in another sweep."""
    complete: set[tuple[str, int]] = field(default_factory=set)
    """The runs, by key and seed, for which no stage is new."""


def preview_stages(
    task: TaskPlan,
    runs: Iterable[tuple[Candidate, int]],
    own: Mapping[str, StageRecord],
    cache: RunCache | None,
) -> StagePreview:
    """`own` has the stages that the sweep can go on using, by key."""
    found = StagePreview({stage.name: Counter() for stage in task.stages}, defaultdict(list))
    known: dict[str, tuple[str, str]] = {}  # by a stage's key: its kind, and its layer
    for config, seed in runs:
        base, kind = None, ""
        for stage in task.stages:
            identity = StageIdentity.of(task, stage, config.params, seed, base)
            key = identity.key
            if key not in known:
                loan = None
                if cache and key not in own:
                    loan = cache.find_stage(task, stage, identity, values_of(config))
                known[key] = ("reused", loan.run.layer) if loan else _kind_and_layer(key, own)
                found.counts[stage.name][known[key][0]] += 1
                if cache and known[key][0] == "new":
                    found.changed[stage.name] += cache.outdated.get(key, [])
            kind, base = known[key]
            if kind == "failed":
                break
        if kind in ("finished", "reused"):
            found.complete.add((config.key, seed))
    return found


def _kind_and_layer(key: str, own: Mapping[str, StageRecord]) -> tuple[str, str]:
    stored = own.get(key)
    if stored and stored.status == "finished":
        return "finished", stored.layer
    if stored and stored.status in FAILURES:
        return "failed", stored.layer
    return "new", key
