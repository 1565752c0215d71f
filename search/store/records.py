"""What the store keeps. These fields are its format: read docs/store.md before changing one."""

import time
import uuid
from dataclasses import dataclass, field, fields
from datetime import date
from typing import Any, Literal, Self

from gensweep.search.definition.candidate import Role
from gensweep.search.definition.stage_plan import StageIdentity
from gensweep.search.definition.stored_spec import StoredSpec
from gensweep.trainables.observing.fingerprints import LIBRARY

RunStatus = Literal["running", "killed", "paused", "finished", "failed", "diverged", "stopped"]
SweepState = Literal["running", "done", "interrupted", "aborted"]
FAILURES = ("failed", "diverged")
OVER = ("finished", *FAILURES)  # nothing but `--retry-failed` trains such a run again


def new_uid() -> str:
    return uuid.uuid4().hex


@dataclass
class SweepRecord:
    """A sweep, with the spec that it was last run with."""

    name: str
    spec: StoredSpec
    uid: str = field(default_factory=new_uid)
    created: float = field(default_factory=time.time)
    state: SweepState = "running"
    note: str = ""
    """Why it ended, or what it is waiting for."""
    spent: dict[str, float] = field(default_factory=dict)
    """By the names of `Budget`."""
    restarted: bool = False
    """It began with --restart, so it reuses no run from before that."""
    kept_despite: list[str] = field(default_factory=list)
    """For each start with --keep-runs, a sentence on what had changed."""
    claims_stated: dict[str, float] = field(default_factory=dict)
    """When each claim was first run with, by its `identity`."""

    def __post_init__(self) -> None:
        self.spec = StoredSpec.model_validate(self.spec)  # it is a mapping when read from JSON


@dataclass
class ConfigRecord:
    """One setting of every parameter of a task, within a sweep."""

    key: str
    """A digest of task, version, data and params. Configs with one key share their runs."""
    uid: str
    """The key that it had first. Unlike `key`, it never changes."""
    number: int
    task: str
    version: str
    aliases: list[str]
    """Other names for the same version of the task."""
    data: str | None
    """A digest of the content of its data files."""
    params: dict[str, Any]
    """The value of every parameter that has an effect, defaults included."""
    picked: dict[str, Any]
    """What the sampler chose, by the space's names. A space function derives params from it."""
    varied: list[str]
    """The parameters that the space set."""
    role: Role = "config"
    """Results leave trials out."""
    dropped: bool = False
    """The space no longer holds it."""
    stopped_at: int | None = None
    """The step at which a pruner gave it up."""
    axes: dict[str, Any] = field(default_factory=dict)
    """What was picked, if one pick sets several parameters together."""

    @property
    def setting(self) -> dict[str, Any]:
        """What tells it from the sweep's other configs, in tables and figures."""
        if self.axes:
            return {name: self.params.get(name, value) for name, value in self.axes.items()}
        return {name: self.params[name] for name in self.varied if name in self.params}


@dataclass
class RunRecord:
    """One config trained with one seed."""

    key: str
    seed: int
    status: RunStatus = "running"
    purpose: str = "sweep"
    """`sweep`, or a name that a question gives the runs that it makes for other reasons."""
    uid: str = field(default_factory=new_uid)
    source: str | None = None
    """The uid of the run whose curve and files this one shares, if it was reused."""
    reused_from: str | None = None
    lendable: bool = True
    """False if its key may miss something that it depended on. No other sweep reuses it then."""
    step: int = 0
    steps: int | None = None
    until_step: int | None = None
    """The step at which it was told to pause."""
    started: float = field(default_factory=time.time)
    ended: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    measurements: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What was computed from its weights after training, by the name of the measurement."""
    derived: dict[str, str] = field(default_factory=dict)
    """Which of its metrics were derived from its curve, and how."""
    censored: dict[str, int] = field(default_factory=dict)
    """For each first crossing that it never made, the last step at which it was looked at."""
    cause: str | None = None
    """Why it failed, in one line."""
    error: str | None = None
    out_of_memory: bool = False
    """It failed for lack of memory, which says nothing about its config."""
    environment: dict[str, str] = field(default_factory=dict)
    dtype: str | None = None
    micro_batch: int | None = None
    data_files: dict[str, str] = field(default_factory=dict)
    """Where its data lay, by parameter."""
    reads: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each thing that it was seen to read; see `observing/fingerprints.py`."""
    remarks: list[str] = field(default_factory=list)
    """Warnings about what it reported."""
    doubts: dict[str, str] = field(default_factory=dict)
    """For each metric whose final value may be the wrong one: why, and what to add."""
    earlier_steps: dict[str, int] = field(default_factory=dict)
    """The step of each final value that comes from before its last step."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The default of each of its script's options. A text is kept as a salted digest."""
    unseen_parameters: list[str] = field(default_factory=list)
    """Those that its script was given, and that no parser was seen to take."""
    copy_of: int | None = None
    """The seed of the config's run whose curves it repeats. The two count as one."""
    continued_from: float | None = None
    """The value of `continues` at the shorter run that it, or one of its stages, went on from."""
    stages: dict[str, str] = field(default_factory=dict)
    """The `storage_uid` of each stage that it has come to. They hold its curve and files."""
    stage_steps: dict[str, int] = field(default_factory=dict)
    """The last step of each of those."""

    def last_step(self, metric: str) -> int:
        """Return the last step of the run, or of its stage that a metric comes from."""
        return self.stage_steps.get(metric.partition("/")[0], self.step)

    @property
    def libraries(self) -> dict[str, str]:
        """The version of each installed library that it was seen to use."""
        return {
            name.removeprefix(LIBRARY).rpartition("/")[2]: version
            for name, version in self.reads.items()
            if name.startswith(LIBRARY)
        }

    @property
    def storage_uid(self) -> str:
        """The uid under which its curve and files are kept: the original's, if it was reused."""
        return self.source or self.uid

    @property
    def day(self) -> str:
        """When it was trained, as in 2026-01-31."""
        return date.fromtimestamp(self.ended or self.started).isoformat()


@dataclass
class StageRecord(RunRecord):
    """One stage, run for its own values. Any number of runs may share it.

    Its `key` is that of its identity, and its `seed` is 0 if it takes none.
    """

    name: str = ""
    """What the sweep called the stage when it ran."""
    recipe: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    takes_seed: bool = False
    base: str | None = None
    layer: str = field(default_factory=new_uid)
    """Stands for the files that it left. Unlike `uid`, it stays the same in any sweep or store."""

    @classmethod
    def new(cls, name: str, identity: StageIdentity) -> Self:
        return cls(
            identity.key,
            identity.seed or 0,
            name=name,
            recipe=identity.recipe,
            params=identity.params,
            takes_seed=identity.seed is not None,
            base=identity.base,
        )

    @property
    def identity(self) -> StageIdentity:
        seed = self.seed if self.takes_seed else None
        return StageIdentity(self.recipe, self.params, seed, self.base)


def as_json(record: SweepRecord | ConfigRecord | RunRecord) -> dict[str, Any]:
    """Return a record's fields as values that JSON can hold."""
    values = {f.name: getattr(record, f.name) for f in fields(record)}
    if isinstance(record, SweepRecord):
        values["spec"] = record.spec.model_dump(mode="json")
    return values
