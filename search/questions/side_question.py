"""The SideQuestion interface: a question that picks no runs, and so stands beside any other."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel

from gensweep.analysis.claims import Claim
from gensweep.search.definition.spec import SharedKeys
from gensweep.search.questions.answer import Answer
from gensweep.search.questions.design import Design, Tasks
from gensweep.search.questions.history import History

if TYPE_CHECKING:
    from gensweep.analysis.report.report_data import QuestionReport
    from gensweep.analysis.verdicts import Judgement

SettingsType = TypeVar("SettingsType", bound=BaseModel)


class SideQuestion(ABC, Generic[SettingsType]):
    """Answers from the runs that the sweep's Question has picked. Adding one trains nothing.

    To add one, write a folder beside this file and list it in `registry.py`. The class attributes
    mean what a Question's do.
    """

    key: ClassVar[str]
    description: ClassVar[str]
    Settings: ClassVar[Any]
    refuses: ClassVar[Mapping[str, str]] = {}

    def __init__(self, spec: SharedKeys, settings: SettingsType, chosen: Collection[str]) -> None:
        """`chosen` are the parameters that the Question picks anew for each config."""
        self.spec, self.settings, self.chosen = spec, settings, chosen

    @property
    @abstractmethod
    def metrics(self) -> list[str]:
        """The metrics that every run must report for it."""

    @property
    @abstractmethod
    def parameters(self) -> list[str]:
        """The parameters that its settings name."""

    @property
    @abstractmethod
    def estimates(self) -> list[str]:
        """The quantities of its own that a claim may speak of."""

    @abstractmethod
    def check(self, tasks: Tasks, design: Design) -> list[str]:
        """Return its aims for `--dry-run`, or raise InputError if those runs cannot answer it."""

    @abstractmethod
    def answer(self, history: History) -> Answer: ...

    @abstractmethod
    def judge(self, history: History, task: str, claim: Claim) -> "Judgement":
        """Return the verdict on a claim about one of its `estimates`."""

    @abstractmethod
    def report(self, history: History, task: str) -> "QuestionReport":
        """Return what it adds to a chapter. Only `method`, `finding` and `sections` count."""
