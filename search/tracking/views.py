"""The saved views and the description that make an experiment open on its result."""

import json
import re
from typing import Any

from gensweep.search.questions.registry import StoredHistory
from gensweep.search.tracking import location
from gensweep.search.tracking.entries import VIEW_TAG, safe_name

NOTE_TAG = "mlflow.note.content"
_SAVED_VIEW_TAG = "mlflow.sharedViewState."
_MAIN = f"tags.{VIEW_TAG} = 'main'"
_MOST_PARAMETERS, _MOST_TASKS = 12, 10


def experiment_tags(history: StoredHistory, experiment: str, *, live: bool) -> dict[str, str]:
    spec = history.spec
    tasks = list(spec.tasks)
    settings, scores = _settings(history, tasks), _scores(history, tasks)
    numbered = ["tags.`config`", *settings]
    views = {
        location.MAIN_VIEW: ("ranked and running configs", _ranked(history, tasks, _MAIN, live))
    }
    if found := history.rules.finding_columns:
        kind = history.question.name
        columns = [*(f"metrics.`{name}`" for name in found), "tags.`status`", *settings]
        views[location.MAIN_VIEW] = f"{kind}s", _view(_MAIN, columns)
    elif len(tasks) > 1:
        for place, task in enumerate(tasks[:_MOST_TASKS], 1):
            query = f"{_MAIN} and tags.task_number = '{place}'"
            views[f"task{place}"] = task, _ranked(history, [task], query, live)
    for side in history.question.beside:
        columns = [f"metrics.`{safe_name(f'{side.key}/{name}')}`" for name in side.estimates]
        view = _view(f"tags.kind = '{side.key}'", [*columns, "tags.`status`", "tags.`note`"])
        views[side.key] = f"{side.key}s", view
    others = "tags.kind = 'config' and tags.standing != 'ranked' and tags.standing != 'running'"
    views |= {
        "others": (
            "failed and unranked configs",
            _view(others, ["tags.`standing`", "tags.`error`", *numbered]),
        ),
        "seeds": ("seeds", _view("tags.kind = 'run'", [*numbered, "params.`seed`", *scores])),
        "report": ("report", _view("tags.kind = 'report'", ["tags.`contents`"])),
    }
    links = (
        f"[{_escaped(title)}]({location.runs_link('', experiment, key)})"
        for key, (title, _) in views.items()
    )
    # The links come first, since MLflow folds a long description.
    note = f"Show: {' · '.join(links)}\n\n{_escaped(spec.description[:2000])}".strip()
    return {
        NOTE_TAG: note,
        **{_SAVED_VIEW_TAG + k: json.dumps(view) for k, (_, view) in views.items()},
    }


def _ranked(history: StoredHistory, tasks: list[str], query: str, live: bool) -> dict[str, Any]:
    objective, scores = history.goals.objective, _scores(history, tasks)
    has_best = not live and any(history.rankings_of(task) for task in tasks)
    marks = {
        "best": has_best,
        "front": has_best and len(objective) > 1,
        "seeds": True,
        "fitted": any(map(history.fit_rule, tasks)),
    }
    tags = (f"tags.`{name}`" for name, is_telling in marks.items() if is_telling)
    view = _view(query, [*scores, *_settings(history, tasks), *tags])
    main = next(iter([*objective, *(n for task in tasks for n in history.main_metrics(task))]), "")
    direction = history.direction(main)
    if direction:
        view |= {"orderByKey": f"metrics.`{safe_name(main)}`", "orderByAsc": direction == "min"}
    return view


def _view(query: str, columns: list[str]) -> dict[str, Any]:
    return {
        "searchFilter": query,
        "orderByKey": "attributes.start_time",
        "orderByAsc": True,
        "selectedColumns": columns,
        "runsHiddenMode": "SHOW_ALL",
    }


def _settings(history: StoredHistory, tasks: list[str]) -> list[str]:
    own = (config for config in history.configs.values() if config.task in tasks)
    names = list(dict.fromkeys(name for config in own for name in config.setting))[
        :_MOST_PARAMETERS
    ]
    return [f"params.`{safe_name(name)}`" for name in (["task"] if len(tasks) > 1 else []) + names]


def _scores(history: StoredHistory, tasks: list[str]) -> list[str]:
    """Return the columns of the goals, and then of the report's metrics."""
    main = (name for task in tasks for name in history.main_metrics(task))
    names = [*history.required_metrics(), *main, *history.spec.derive]
    return [f"metrics.`{safe_name(name)}`" for name in dict.fromkeys(names)]


def _escaped(text: str) -> str:
    """A user's text stays text in Markdown."""
    return re.sub(r"[\\`*_\[\]<>!#|~&]", r"\\\g<0>", text)
