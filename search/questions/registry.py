"""The questions that a sweep can ask, and finding the one that it does ask."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import Field, TypeAdapter, create_model

from gensweep.analysis.claims import Claim
from gensweep.data.cache import store_folder
from gensweep.data.errors import InputError
from gensweep.search.definition.samplers import GRID
from gensweep.search.definition.spec import SweepSpec, validated
from gensweep.search.questions.answer import Answer
from gensweep.search.questions.compare.question import Compare
from gensweep.search.questions.history import History
from gensweep.search.questions.law.question import Law
from gensweep.search.questions.question import Question, checked_settings
from gensweep.search.questions.racing.question import Racing
from gensweep.search.questions.run_tables import configs_behind
from gensweep.search.questions.settled.question import Settled
from gensweep.search.questions.side_question import SideQuestion
from gensweep.search.questions.threshold.question import Threshold
from gensweep.search.questions.tune.question import Tune
from gensweep.search.questions.units import bounds_of, why_in_other_units
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger

if TYPE_CHECKING:
    from gensweep.analysis.report.report_data import QuestionReport
    from gensweep.analysis.verdicts import Judgement

Result = TypeVar("Result")
QUESTIONS: list[type[Question[Any]]] = [Threshold, Tune, Racing, Settled]
"""A sweep that asks none of these asks Compare."""
SIDE_QUESTIONS: list[type[SideQuestion[Any]]] = [Law]


def _all_keys() -> type[SweepSpec]:
    kinds: list[Any] = [*QUESTIONS, *SIDE_QUESTIONS]
    own: dict[str, Any] = {
        kind.key: (kind.Settings | None, Field(None, description=kind.description))
        for kind in kinds
        if kind.key not in SweepSpec.model_fields
    }
    return create_model("SweepSpec", __base__=SweepSpec, **own)


SweepFile = _all_keys()
"""The model of a whole sweep file, with each question's key."""


def read_sweep(keys: Mapping[str, Any]) -> tuple[SweepSpec, Question[Any]]:
    """Return a sweep's checked keys and its question, or raise InputError."""
    asked = [(kind, found) for kind in QUESTIONS if (found := kind.settings_in(keys)) is not None]
    kind, settings = asked[0] if asked else (Compare, None)
    for other, _ in asked[1:]:
        raise InputError(
            f"{other.key}: it cannot go with `{kind.key}`, since each picks the sweep's runs in "
            "its own way. Remove one."
        )
    spec = validated(SweepFile, kind.shared_keys(keys, settings))
    if spec.trains_nothing and not kind.answers_from_any_runs:
        raise InputError(
            f"{kind.key}: it asks for runs to be trained, and the sweep has no `command` or "
            "`task`. Add one, or remove it."
        )
    if spec.trains_nothing:
        spec = spec.model_copy(update={"sampler": GRID})
    question = _with_those_beside(kind(spec, settings), keys)
    own: list[Question[Any] | SideQuestion[Any]] = [question, *question.beside]
    for one in own:
        for key, reason in one.refuses.items():
            if spec.is_set(key):
                raise InputError(
                    f"{key}: it cannot go with `{one.key}`, since {reason}. Remove one."
                )
    return spec, question


def _with_those_beside(question: Question[Any], keys: Mapping[str, Any]) -> Question[Any]:
    asked = [(kind, checked_settings(kind.key, kind.Settings, keys)) for kind in SIDE_QUESTIONS]
    chosen = question.added_space().names
    question.beside = [kind(question.spec, own, chosen) for kind, own in asked if own]
    return question


class StoredHistory(History):
    """The history of a stored sweep, with the question that it asks."""

    def __init__(self, ledger: Ledger) -> None:
        spec = ledger.sweep.spec
        kinds = {kind.name: kind for kind in QUESTIONS} | {Compare.name: Compare}
        if (kind := kinds.get(spec.question)) is None:
            raise InputError(
                f"The sweep {ledger.sweep.name!r} asks a question ({spec.question}) that this "
                "gensweep does not know. Upgrade gensweep."
            )
        settings = TypeAdapter(kind.Settings).validate_python(spec.settings)
        self.question = _with_those_beside(kind(spec, settings), spec.beside)
        super().__init__(ledger, self.question)
        self._cached: dict[object, Any] = {}
        self._cached_at = ledger.revision

    def cached(self, key: object, compute: Callable[[], Result]) -> Result:
        """Return what `compute` gave for that key, unless the ledger has been refreshed since.

        Only readers may use it, since a ledger's own writes do not count.
        """
        if self._cached_at != self._ledger.revision:
            self._cached, self._cached_at = {}, self._ledger.revision
        if key not in self._cached:
            self._cached[key] = compute()
        result: Result = self._cached[key]
        return result

    @classmethod
    def read(cls, store: Store, name: str) -> "StoredHistory":
        return cls(Ledger.read(store, name))

    def answer(self) -> Answer:
        answer = self.question.answer(self)
        for side in self.question.beside:
            answer = answer.joined(side.answer(self))
        return answer

    def report(self, task: str) -> "QuestionReport":
        """Return what its questions add to one task's chapter of the report."""
        report = self.question.report(self, task)
        for side in self.question.beside:
            report = report.joined(side.report(self, task))
        return report

    def _judged(self, task: str, claims: Sequence[Claim]) -> list["Judgement"]:
        sides = {name: side for side in self.question.beside for name in side.estimates}
        usual = [claim for claim in claims if claim.estimate not in sides]
        judged = iter(self.question.judge(self, task, usual) if usual else ())
        return [
            sides[claim.estimate].judge(self, task, claim)
            if claim.estimate in sides
            else next(judged)
            for claim in claims
        ]

    def judgements(self, task: str) -> list["Judgement"]:
        """Return the verdicts on one task's claims. One that came after its runs is marked."""
        claims = [claim for claim in self.spec.claims if claim.task in (None, task)]
        judgements = self._judged(task, claims)
        for place, claim in enumerate(claims):
            stated, keys = (
                self.sweep.claims_stated.get(claim.identity, 0),
                configs_behind(self, task, claim),
            )
            runs = [run for key in keys for run in self.summary(key).finished]
            bounds = bounds_of(claim)
            reasons = [why_in_other_units(self, run, bounds) for run in runs]
            reasons += [run.doubts.get(claim.metric) for run in runs]
            for reason in list(filter(None, reasons))[:1]:
                judgements[place] = replace(
                    judgements[place], verdict="not tested", robust=False, reason=reason
                )
            crashed = sum(self.sweep.crashed.get(key, 0) for key in keys)
            if crashed:
                judgements[place] = judgements[place].with_remark(
                    f"{crashed} run(s) of these configs did not finish, and were not brought in."
                )
            if seen := sum((run.ended or run.started) < stated for run in runs):
                judgements[place] = replace(judgements[place], edited=True).with_remark(
                    f"The claim was added or edited after {seen} of its runs had ended, so it may "
                    "have been fitted to them."
                )
        return judgements


def read_history(name: str, store: str | Path | None) -> StoredHistory:
    """Return what the store holds for a sweep now. Its curves cannot be read afterwards."""
    with Store(store_folder(store)) as opened:
        return StoredHistory.read(opened, name)
