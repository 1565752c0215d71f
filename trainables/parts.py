"""Users' own models and transforms in a built-in study, and the parameters that they bring."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, Union, cast

from pydantic import Field, create_model, model_validator
from pydantic.fields import FieldInfo

from gensweep.data.errors import InputError, suggest
from gensweep.trainables.config import TaskConfig


class Plugin:
    """What a user's model or transform has in common."""

    Options: ClassVar[type[TaskConfig]] = TaskConfig
    """Its own parameters. A sweep sets them like the study's, and they join its `config`."""

    @classmethod
    def _lacking(cls) -> Sequence[str]:
        """The methods that it has yet to define."""
        return sorted(getattr(cls, "__abstractmethods__", ()))


def is_reference(value: object) -> bool:
    place, _, name = str(value).rpartition(":")
    return isinstance(value, str) and bool(place) and name.isidentifier()


def built_in_or_own(*names: str) -> Callable[[str | None], str | None]:
    """A validator for a parameter that takes one of `names`, or `file.py:Class`."""

    def check(value: str | None) -> str | None:
        if value is None or value in names or is_reference(value):
            return value
        hint = f"{suggest(value, names)} " if names else ""
        raise ValueError(f"it is unknown. {hint}Your own is named as file.py:Class")

    return check


class StudyConfig(TaskConfig):
    """The config of a built-in study, some of whose parameters can name a user's class."""

    if TYPE_CHECKING:  # each study declares them, with its own defaults
        rounds: int
        fit_accuracy: float

    part_interfaces: ClassVar[Mapping[str, str]] = {}
    """By parameter: the `module:Class` that a user's class must derive from."""
    own_parts: ClassVar[Mapping[str, type[Plugin]]] = {}
    """The users' classes that have been loaded, by their references."""
    part_parameters: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def unused(cls, values: Mapping[str, Any]) -> Mapping[str, str]:
        return {"fit_accuracy": "with rounds=1"} if values.get("rounds", 1) == 1 else {}

    def own_part(self, parameter: str) -> Any:
        """The user's class that a parameter names; None if it names none."""
        reference = getattr(self, parameter)
        if is_reference(reference) and reference not in self.own_parts:
            raise InputError(f"{parameter}: {reference} is not loaded. Run it in a sweep.")
        return self.own_parts[reference] if is_reference(reference) else None

    @classmethod
    def check_part(cls, parameter: str, reference: str, found: Any) -> None:
        """Raises InputError unless `found` can be what `parameter` names."""
        module, _, name = cls.part_interfaces[parameter].partition(":")
        interface = pkgutil.resolve_name(cls.part_interfaces[parameter])
        if interface not in getattr(found, "__mro__", ()):
            raise InputError(
                f"{parameter}: {reference} is no subclass of {module}.{name}. Make it one."
            )
        if lacking := found._lacking():
            raise InputError(
                f"{parameter}: {reference} is incomplete. Define {', '.join(lacking)}."
            )
        if not (inspect.isclass(found.Options) and issubclass(found.Options, TaskConfig)):
            raise InputError(f"{parameter}: write `class Options(TaskConfig)` in {reference}.")

    @classmethod
    def with_parts(cls, parts: Mapping[str, type[Plugin]]) -> type[Self]:
        """A subclass that also has the parameters of all these parts."""
        declared: dict[str, list[FieldInfo]] = {}
        for part in parts.values():
            for name, info in part.Options.model_fields.items():
                if name not in cls.model_fields:
                    declared.setdefault(name, []).append(info)
        fields: dict[str, Any] = {name: _optional(infos) for name, infos in declared.items()}
        bases: Any = (_WithParts, cls)
        extended = cast(Any, create_model)(cls.__name__, __base__=bases, **fields)
        extended.own_parts, extended.part_parameters = parts, tuple(fields)
        return cast(type[Self], extended)


def _optional(infos: Sequence[FieldInfo]) -> tuple[Any, Any]:
    """A field that takes what any of these does. The part that is chosen checks it in full."""
    kinds: Any = Union[*(info.annotation for info in infos), None]
    limits = infos[0].metadata if all(i.metadata == infos[0].metadata for i in infos) else []
    return Annotated[kinds, *limits, ...], Field(None, description=infos[0].description)


class _WithParts(StudyConfig):
    """Gives a part's parameters their effect only where that part is chosen."""

    @classmethod
    def _chosen(cls, values: Mapping[str, Any]) -> list[type[TaskConfig]]:
        references = (str(values.get(parameter)) for parameter in cls.part_interfaces)
        return [cls.own_parts[name].Options for name in references if name in cls.own_parts]

    @classmethod
    def unused(cls, values: Mapping[str, Any]) -> Mapping[str, str]:
        used = {name for options in cls._chosen(values) for name in options.model_fields}
        others = dict.fromkeys(cls.part_parameters, "without the class that declares it")
        every = {**super().unused(values), **others}
        return {name: reason for name, reason in every.items() if name not in used}

    @model_validator(mode="before")
    @classmethod
    def _settle_the_parts(cls, values: Any) -> Any:
        for options in cls._chosen(values) if isinstance(values, dict) else ():
            given = {name: values[name] for name in options.model_fields if name in values}
            values = {**values, **options.model_validate(given).model_dump()}
        return values
