"""What the store keeps. These fields are its format: read docs/store.md before changing one."""

import time
import uuid
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Literal, Self

from gensweep.search.definition.candidate import Role
from gensweep.search.definition.setup import Setup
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
    time_left: str = ""
    """What its driver last expected, in words. It means nothing once the driver has gone."""
    spent: dict[str, float] = field(default_factory=dict)
    """By the names of `Budget`."""
    restarted: bool = False
    """It began with --restart, so it reuses no run from before that."""
    kept_despite: list[str] = field(default_factory=list)
    """Sentences on the edits that an earlier gensweep let pass. They cannot be taken back."""
    vouches: dict[str, str] = field(default_factory=dict)
    """A sentence on each vouch that its results rest on, by the vouch's uid."""
    redoing: str | None = None
    """The condition of a --redo, until the sweep is next done."""
    replaced: list[str] = field(default_factory=list)
    """The uids of the runs and stages that it has given up, so that a pull gives them up too."""
    in_mlflow: bool = True
    """False if it only keeps results that another sweep has replaced, or replays for `verify`."""
    is_imported: bool = False
    left_out: list[str] = field(default_factory=list)
    """Sentences on the runs and columns of its `runs_from` that do not count."""
    crashed: dict[str, int] = field(default_factory=dict)
    """How many runs of its `runs_from` did not finish, by the key of their config."""
    started_with: list[str] = field(default_factory=list)
    """The sweep file of its last start, and then each value of --set."""
    claims_stated: dict[str, float] = field(default_factory=dict)
    """When each claim was first run with, by its `identity`."""

    @property
    def command_line(self) -> list[str]:
        """The words after `gensweep` that run it again."""
        file, *settings = self.started_with or ["SWEEP_FILE"]
        return ["run", file, *(word for setting in settings for word in ("--set", setting))]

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
    def setup(self) -> Setup:
        return Setup([self.version, *self.aliases], self.data, self.params)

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
    """A run that was brought in without one has -1, -2 and so on within its config."""
    status: RunStatus = "running"
    purpose: str = "sweep"
    """`sweep`, or a name that a question gives the runs that it makes for other reasons."""
    uid: str = field(default_factory=new_uid)
    source: str | None = None
    """The uid of the run whose curve and files this one shares, if it was reused."""
    reused_from: str | None = None
    brought_from: str | None = None
    """Where it stands in the sweep's `runs_from`, if another tool has made it."""
    lendable: bool = True
    """False if its key may miss something that it depended on. No other sweep reuses it then."""
    step: int = 0
    steps: int | None = None
    until_step: int | None = None
    """The step at which it was told to pause."""
    started: float = field(default_factory=time.time)
    resumed: float | None = None
    """When it was last started again, if it ever was."""
    curve_edits: int = 0
    """How often points that were stored have been taken back or written over."""
    has_old_curve: bool = False
    """Its curve is that of an earlier attempt, since this one has reported nothing yet."""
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
    """What each of its script's options ends with if it is left out; see `startup/defaults.py`."""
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
    stage_curves: dict[str, str] = field(default_factory=dict)
    """The `curve` of each of those that has one."""
    trained_as: dict[str, Any] | None = None
    """The `Setup` that it was trained with, if it now stands under another."""
    reading: dict[str, Any] = field(default_factory=dict)
    """The `metrics`, `metrics_file` and `reports` by which its command's output was read."""
    curve: str | None = None
    """The uid under which its curve is kept, if its output was read again later."""
    is_unread: bool = False
    """It failed only in that its output gave no result. Another `reading` may yet give one."""

    def last_step(self, metric: str) -> int:
        """Return the last step of the run, or of its stage that a metric comes from."""
        return self.stage_steps.get(metric.partition("/")[0], self.step)

    def moved(self, stored: Setup, wanted: Setup) -> Self:
        """Return it as a run of another setup, which remembers the one that it was trained with."""
        origin = self.trained_as or vars(stored)
        return replace(self, trained_as=None if origin == vars(wanted) else origin)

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
    def curve_uid(self) -> str:
        return self.curve or self.storage_uid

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

    def under(self, identity: StageIdentity) -> Self:
        """Return it as the stage with another identity, for which it may stand."""
        moved = self.moved(self.identity.setup, identity.setup)
        return replace(moved, key=identity.key, recipe=identity.recipe, params=identity.params)

    @property
    def identity(self) -> StageIdentity:
        seed = self.seed if self.takes_seed else None
        return StageIdentity(self.recipe, self.params, seed, self.base)


@dataclass
class VouchRecord:
    """A user's word that an edit changes no result. It holds for every sweep in the store."""

    sweep: str
    """The uid of the sweep with which it was given."""
    sweep_name: str
    tasks: list[str]
    uid: str = field(default_factory=new_uid)
    given: float = field(default_factory=time.time)
    commit: str | None = None
    why: str = ""
    changes: list[list[str]] = field(default_factory=list)
    """For each: its name, its fingerprint before, and its fingerprint after."""
    summary: str = ""
    """Those in words."""
    was: dict[str, Any] = field(default_factory=dict)
    """The value that earlier runs had for each new option."""
    parameters: list[str] = field(default_factory=list)
    """Those that its sweep sets. Its user cannot have meant a change to their defaults."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """Their defaults after the edit, once a run has shown them."""
    redo: str | None = None
    """The condition that marks the configs whose results the edit does change."""
    replaced: list[str] = field(default_factory=list)
    """The `storage_uid` of each run or stage that was trained again for that reason."""
    taken_back: float | None = None


def as_json(record: SweepRecord | ConfigRecord | RunRecord | VouchRecord) -> dict[str, Any]:
    """Return a record's fields as values that JSON can hold."""
    values = dict(vars(record))
    if isinstance(record, SweepRecord):
        values["spec"] = record.spec.model_dump(mode="json")
    return values
