"""The parameters of a task."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from gensweep.data.errors import InputError
from gensweep.trainables.refusals import check_preset, explain

DEFAULT_PRESET = "small"
# For the built-in tasks. They stand here because a config must import without torch.
Precision = Literal["auto", "fp32"]
Schedule = Literal["constant", "linear", "step"]
_METHODS = {"unused", "implied", "parameters", "presets", "model_copy", "model_dump"}


class TaskConfig(BaseModel):
    """Flat, frozen, documented parameters. Their defaults are the `small` preset.

    Fields hold what JSON can hold. Rules that span fields go in a pydantic model validator: a
    search skips the combinations that it refuses. A field of type `Path`, or a list of them, names
    data files or folders, whose content becomes part of a run's identity.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {DEFAULT_PRESET: {}}
    """Each preset's departures from the defaults."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        for name in sorted(_METHODS & cls.model_fields.keys()):
            raise InputError(
                f"{cls.__name__}.{name}: every config has a method of that name, so no field can "
                f"have it. Rename the field, say to {name}_value."
            )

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
        check_preset(preset, cls.presets)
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
