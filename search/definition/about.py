"""What a task says about itself. The store keeps it, so that results need no user's code."""

from collections.abc import Mapping
from typing import Any, TypedDict

from gensweep.trainables.loading.kinds import BUILT_IN
from gensweep.trainables.loading.source import Loaded
from gensweep.trainables.task import TIME_METRICS


class About(TypedDict):
    """Descriptions and titles are by the name of a metric or a parameter."""

    descriptions: dict[str, str]
    titles: dict[str, str]
    fit: str | None
    fit_advice: str


def about(task: Loaded) -> About:
    fields = task.config_class.model_fields
    metrics = task.metrics if isinstance(task, type) else {}
    described = {name: info.description for name, info in fields.items() if info.description}
    return About(
        descriptions={**described, **TIME_METRICS, **{n: str(d) for n, d in metrics.items()}},
        titles={name: info.title for name, info in fields.items() if info.title},
        fit=getattr(task, "fit", None),
        fit_advice=getattr(task, "_fit_advice", "Train for longer."),
    )


def stored_about(section: Mapping[str, Any]) -> About:
    """Of a task in a stored spec. Earlier releases kept none."""
    if "about" in section:
        stored: About = section["about"]
        return stored
    if isinstance(reference := section["reference"], str) and reference in BUILT_IN:
        return about(BUILT_IN[reference].outline())
    return About(descriptions={}, titles={}, fit=None, fit_advice="Train for longer.")
