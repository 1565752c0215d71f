"""A config class as a table, for `gensweep describe` and the docs."""

from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from gensweep.trainables.config import DEFAULT_PRESET, TaskConfig


def parameter_table(config_class: type[TaskConfig]) -> list[list[str]]:
    """A header and a row for each parameter. A preset's cell is empty where it has the default."""
    others = [name for name in config_class.presets if name != DEFAULT_PRESET]
    table = [["parameter", DEFAULT_PRESET, *others, "meaning"]]
    for name, info in config_class.model_fields.items():
        default = config_class.presets.get(DEFAULT_PRESET, {}).get(name, _default(info))
        values = [config_class.presets[preset].get(name, default) for preset in others]
        cells = [_cell(default), *("" if value == default else _cell(value) for value in values)]
        table.append([name, *cells, " ".join(f"{info.description or ''} {_limits(info)}".split())])
    return table


def _default(info: FieldInfo) -> object:
    if info.default_factory_takes_validated_data:
        return "derived"
    return info.get_default(call_default_factory=True)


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
