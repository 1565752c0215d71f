"""The saved views and the description that make an experiment open on its result."""

import json
import re
from typing import Any

from gensweep.search.questions.registry import StoredHistory
from gensweep.search.questions.scores import default_display_metrics
from gensweep.search.tracking import location
from gensweep.search.tracking.entries import safe_name

NOTE_TAG = "mlflow.note.content"
_VIEW_TAG = "mlflow.sharedViewState."
_RANKED = "tags.kind = 'config' and tags.standing = 'ranked'"
_MOST_METRICS, _MOST_PARAMETERS, _MOST_TASKS = 4, 12, 10


def experiment_tags(history: StoredHistory, experiment: str) -> dict[str, str]:
    spec = history.spec
    tasks = list(spec.tasks)
    settings, scores = _settings(history, tasks), _scores(history)
    numbered = ["tags.`config`", *settings]
    views = {location.MAIN_VIEW: ("ranked configs", _ranked(history, tasks, _RANKED))}
    if found := history.rules.finding_columns:
        kind = history.question.name
        columns = [*(f"metrics.`{name}`" for name in found), "tags.`status`", *settings]
        views[location.MAIN_VIEW] = f"{kind}s", _view(f"tags.kind = '{kind}'", columns)
    elif len(tasks) > 1:
        for place, task in enumerate(tasks[:_MOST_TASKS], 1):
            query = f"{_RANKED} and tags.task_number = '{place}'"
            views[f"task{place}"] = task, _ranked(history, [task], query)
    others = "tags.kind = 'config' and tags.standing != 'ranked'"
    views |= {
        "others": (
            "failed and unranked configs",
            _view(others, ["tags.`standing`", "tags.`error`", *numbered]),
        ),
        "seeds": ("seeds", _view("tags.kind = 'run'", [*numbered, "params.`seed`", *scores])),
        "report": ("report", _view("tags.kind = 'report'", [])),
    }
    links = (
        f"[{_escaped(title)}]({location.runs_link('', experiment, key)})"
        for key, (title, _) in views.items()
    )
    # The links come first, since MLflow folds a long description.
    note = f"Show: {' · '.join(links)}\n\n{_escaped(spec.description[:2000])}".strip()
    return {NOTE_TAG: note, **{_VIEW_TAG + k: json.dumps(view) for k, (_, view) in views.items()}}


def _ranked(history: StoredHistory, tasks: list[str], query: str) -> dict[str, Any]:
    marks = ["tags.`best`", *(["tags.`front`"] if len(history.goals.objective) > 1 else [])]
    view = _view(query, [*_scores(history), *_settings(history, tasks), *marks])
    for name, way in list(history.goals.objective.items())[:1]:
        view |= {"orderByKey": f"metrics.`{safe_name(name)}`", "orderByAsc": way == "min"}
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


def _scores(history: StoredHistory) -> list[str]:
    names = (
        history.required_metrics() or default_display_metrics(history.all_runs())[:_MOST_METRICS]
    )
    return [f"metrics.`{safe_name(name)}`" for name in dict.fromkeys(names)]


def _escaped(text: str) -> str:
    """A user's text stays text in Markdown."""
    return re.sub(r"[\\`*_\[\]<>!#|~&]", r"\\\g<0>", text)
