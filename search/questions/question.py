"""The Question interface: which runs a sweep needs, and what their results mean."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, TypeAdapter, create_model

from gensweep.analysis.claims import Claim
from gensweep.search.definition.candidate import Candidate, Role
from gensweep.search.definition.parameter_checks import AddedSpace
from gensweep.search.definition.samplers import GRID, SAMPLERS
from gensweep.search.definition.spec import SharedKeys, validated
from gensweep.search.definition.stored_spec import StoredSpec
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.questions.answer import Answer
from gensweep.search.questions.design import Design, Tasks
from gensweep.search.questions.history import History, Rules
from gensweep.search.questions.run_tables import grouped_runs, judge_claim
from gensweep.search.questions.side_question import SideQuestion
from gensweep.search.store.records import ConfigRecord

if TYPE_CHECKING:
    from gensweep.analysis.report.report_data import QuestionReport
    from gensweep.analysis.verdicts import Judgement

SettingsType = TypeVar("SettingsType")


class RunRequest(NamedTuple):
    """A run that a question wants. One that is over or in flight is skipped."""

    config: Candidate | str
    """A config to record, or the key of one that is stored."""
    seed: int | None
    """With None the config is recorded, and nothing is trained."""
    purpose: str = "sweep"

    @property
    def key(self) -> str:
        return self.config if isinstance(self.config, str) else self.config.key


def on_seeds(
    configs: Sequence[Candidate | str], seeds: Iterable[int], purpose: str = "sweep"
) -> list[RunRequest]:
    """Return a run for each config and seed, seed by seed, so that all get a first result early."""
    return [RunRequest(config, seed, purpose) for seed in seeds for config in configs]


class Question(Rules, ABC, Generic[SettingsType]):
    """Picks a sweep's runs, and answers from their results.

    The store owns all state, and a question keeps only caches, so a killed sweep resumes by
    replay. Each start calls `check`, then `resume`, and then `next_runs` and `run_ended` until the
    question wants no more. An exception ends that start, with every finished run kept. `answer`
    and `report` may be called without any of those, and must need none of the user's code.

    To add a question, write a folder beside this file and list it in `registry.py`.
    """

    name: ClassVar[str]
    """What the store calls it. It can never change."""
    key: ClassVar[str] = ""
    """The key that asks it in a sweep file."""
    description: ClassVar[str] = ""
    """What that key means, for the docs."""
    Settings: ClassVar[Any] = None
    """The type of that key's value."""
    refuses: ClassVar[Mapping[str, str]] = {}
    """The shared keys that cannot stand beside it, each with the reason."""
    estimates: Sequence[str] = ()
    """The quantities of its own that a claim may speak of; `judge` answers for them."""
    memory: Any = None
    """What it must know of earlier starts that their runs do not show, as JSON."""
    answers_from_any_runs: ClassVar[bool] = False
    """Whether it can answer from runs that were brought in, with none of its own choosing."""
    smallest_request = 1
    """`next_runs` is called only while the budget has room for so many runs."""

    def __init__(self, spec: SharedKeys, settings: SettingsType) -> None:
        self.spec, self.settings = spec, settings
        self.beside: Sequence[SideQuestion[Any]] = ()

    # Reading a sweep file

    @classmethod
    def settings_in(cls, keys: Mapping[str, Any]) -> Any:
        """Return its checked settings, or None if a sweep with these keys does not ask it."""
        return checked_settings(cls.key, cls.Settings, keys)

    @classmethod
    def shared_keys(cls, keys: Mapping[str, Any], settings: Any) -> Mapping[str, Any]:
        """Return the sweep's keys with any defaults that this question changes."""
        return keys

    @classmethod
    def advice(cls, spec: SharedKeys, task: TaskPlan) -> Iterator[str]:
        """Yield warnings for a sweep that would do better to ask this question."""
        yield from ()

    def settings_as_json(self) -> Any:
        return TypeAdapter(self.Settings).dump_python(self.settings, mode="json")

    def as_written(self) -> dict[str, Any]:
        """Return its key and settings, and those beside it, as a sweep file would say them."""
        own = {self.key: self.settings_as_json()} if self.key else {}
        return own | self.settings_beside()

    def settings_beside(self) -> dict[str, Any]:
        return {side.key: side.settings.model_dump(mode="json") for side in self.beside}

    def metrics_beside(self) -> list[str]:
        return [name for side in self.beside for name in side.metrics]

    def added_space(self) -> AddedSpace:
        return AddedSpace()

    def named_metrics(self) -> list[str]:
        """Return the metrics that its settings name."""
        return [rule.name for rule in self.conditions()]

    def named_parameters(self) -> list[str]:
        """Return the parameters that its settings name."""
        return []

    def recall(self, earlier: StoredSpec) -> None:
        """Set `memory` from the spec that the sweep was last run with. `check` is called after."""

    @abstractmethod
    def check(self, tasks: Tasks) -> Design:
        """Return the design, or raise InputError if the question makes no sense for the tasks."""

    # Running

    def role_of(self, stored: ConfigRecord, candidate: Candidate) -> Role | None:
        """Return the role of a stored config that the space holds, or None to drop it."""
        return "config"

    @abstractmethod
    def resume(self, history: History, stored: Sequence[Candidate]) -> Sequence[RunRequest]:
        """Return the runs to queue at the start. `stored` are the configs that were kept."""

    def next_runs(self, history: History) -> Sequence[RunRequest]:
        """Return further runs. It is called whenever a run could start and none is waiting.

        The sweep ends when there are none, and no run is in flight.
        """
        return ()

    def run_ended(self, history: History, key: str) -> None:
        """Take note that this config's runs may have changed, as when one ends or is reused."""

    def runs_left(self, history: History) -> int | None:
        """Return how many more runs `next_runs` will ask for, or None if that is unknown."""
        return 0

    def closing_note(self) -> str:
        """Return what to tell the user about why it asks for no more."""
        return ""

    # Answering

    def answer(self, history: History) -> Answer:
        return Answer()

    def judge(self, history: History, task: str, claims: Sequence[Claim]) -> list["Judgement"]:
        """Return a verdict on each of one task's claims."""
        runs = grouped_runs(history, task, history.counted_runs(), self.added_space().names)
        return [judge_claim(runs, claim) for claim in claims]

    def report(self, history: History, task: str) -> "QuestionReport":
        """Return what it adds to one task's chapter of the report."""
        from gensweep.analysis.report.report_data import QuestionReport  # slow to import

        sampler = history.spec.sampler or GRID
        kind = SAMPLERS[sampler]
        return QuestionReport(kind.words, is_sampled=sampler != GRID, is_adaptive=kind.is_adaptive)


def checked_settings(key: str, settings: Any, keys: Mapping[str, Any]) -> Any:
    """Return the value of one of a sweep's keys as that type, or None if it has none."""
    if keys.get(key) is None:
        return None
    return getattr(validated(_holder(key, settings), {key: keys[key]}), key) or None


@cache
def _holder(key: str, settings: Any) -> type[BaseModel]:
    """Return a model with just that key, so that errors name it."""
    fields: dict[str, Any] = {key: (settings, ...)}
    return create_model("Sweep", **fields)
