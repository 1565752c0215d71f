"""The words in which a config's or a sweep's values are refused."""

from collections.abc import Collection
from typing import get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gensweep.data.errors import InputError, brief, suggest


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """pydantic's findings, a line each, as `field: value, and what would be right`."""
    lines = []
    for problem in error.errors():
        field = ".".join(str(part) for part in problem["loc"])
        message = reason(problem)
        if problem["type"] == "extra_forbidden":
            known = _names_at(model, problem["loc"][:-1])
            hint = suggest(problem["loc"][-1], known) if known else "Remove it."
            lines.append(f"{field}: there is no such name. {hint}")
        elif problem["type"] == "missing":
            lines.append(f"{field}: it is required. Give it a value.")
        elif field:
            lines.append(f"{field}: {brief(problem['input'])} is refused: {message.rstrip('.')}.")
        else:
            lines.append(message)
    return "\n".join(lines)


def reason(problem: ErrorDetails) -> str:
    return problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")


def check_preset(preset: str, presets: Collection[str]) -> None:
    if preset not in presets:
        raise InputError(f"preset: {preset!r} is unknown. {suggest(preset, presets)}")


def _names_at(model: type[BaseModel], path: tuple[int | str, ...]) -> list[str]:
    """The fields of the model that lies at `path` in `model`, through lists and mappings."""
    for part in path:
        if info := model.model_fields.get(str(part)):
            kinds = (info.annotation, *get_args(info.annotation))
            models = [k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)]
            if not models:
                return []
            model = models[0]
    return list(model.model_fields)
