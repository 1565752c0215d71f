"""The parameters of a task."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from gensweep.data.errors import InputError, suggest

DEFAULT_PRESET = "small"


class TaskConfig(BaseModel):
    """Flat, frozen, documented parameters. Their defaults are the `small` preset.

    Fields hold what JSON can hold. Rules that span fields go in a pydantic model validator: a
    search skips the combinations that it refuses. A field of type `Path` names a data file or
    folder, whose content becomes part of a run's identity.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {DEFAULT_PRESET: {}}
    """Each preset's departures from the defaults."""

    @classmethod
    def preset_values(cls, preset: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """The values of a preset. Override it where they depend on those that the user gave."""
        return dict(cls.presets[preset])

    @classmethod
    def unused(cls, values: Mapping[str, Any]) -> Mapping[str, str]:
        """Parameters that can have no effect beside `values`, each with the reason.

        Setting one is refused, and results leave it out.
        """
        return {}

    @classmethod
    def build(cls, preset: str = DEFAULT_PRESET, /, **given: Any) -> Self:
        """A preset with some values replaced. Raises InputError, naming the field and value."""
        if preset not in cls.presets:
            raise InputError(f"preset: {preset!r} is unknown. {suggest(preset, cls.presets)}")
        values = {**cls.preset_values(preset, given), **given}
        for name, reason in cls.unused(values).items():
            if given.get(name) is not None:
                raise InputError(f"{name}: {given[name]!r} has no effect {reason}. Remove it.")
            values.pop(name, None)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(explain(error, cls)) from None

    def implied(self) -> set[str]:
        """Parameters that are set to just what unset would mean. Both ways are then one config."""
        return set()

    def parameters(self) -> dict[str, Any]:
        """Every parameter that has an effect, as JSON values. Validating them gives `self` back."""
        values = self.model_dump(mode="json")
        unused = self.unused(values)
        return {name: value for name, value in values.items() if name not in unused}

    @field_validator("*", mode="before")
    @classmethod
    def _no_boolean_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields.get(info.field_name or "")
        if isinstance(value, bool) and field and field.annotation in (int, float, int | None):
            raise ValueError("it should be a number")
        return value


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """pydantic's findings, a line each, as `field: value, and what would be right`."""
    lines = []
    for problem in error.errors():
        field = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if problem["type"] == "extra_forbidden":
            known = _names_at(model, problem["loc"][:-1])
            hint = suggest(problem["loc"][-1], known) if known else "Remove it."
            lines.append(f"{field}: there is no such name. {hint}")
        elif problem["type"] == "missing":
            lines.append(f"{field}: it is required. Give it a value.")
        elif field:
            lines.append(f"{field}: {problem['input']!r} is refused: {message.rstrip('.')}.")
        else:
            lines.append(message)
    return "\n".join(lines)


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


def parameter_table(config_class: type[TaskConfig]) -> list[list[str]]:
    """A header and a row for each parameter. A preset's cell is empty where it has the default."""
    others = [name for name in config_class.presets if name != DEFAULT_PRESET]
    table = [["parameter", DEFAULT_PRESET, *others, "meaning"]]
    for name, info in config_class.model_fields.items():
        default = config_class.presets.get(DEFAULT_PRESET, {}).get(name, info.default)
        values = [config_class.presets[preset].get(name, default) for preset in others]
        cells = [_cell(default), *("" if value == default else _cell(value) for value in values)]
        table.append([name, *cells, " ".join(f"{info.description or ''} {_limits(info)}".split())])
    return table


def _cell(value: object) -> str:
    return "unset" if value is None else "required" if value is PydanticUndefined else str(value)


def _limits(info: FieldInfo) -> str:
    if get_origin(info.annotation) is Literal:
        return f"One of {', '.join(map(str, get_args(info.annotation)))}."
    words = {"ge": "from", "gt": "above", "le": "up to", "lt": "below"}
    bounds = [
        f"{word} {getattr(m, key):,}"
        for key, word in words.items()
        for m in info.metadata
        if hasattr(m, key)
    ]
    return f"{' '.join(bounds).capitalize()}." if bounds else ""
