"""The keys of a named setting that are no parameters: its `command` and kin, and its `tune`."""

from collections.abc import Container, Mapping
from typing import Any

COMMAND_KEYS = ("command", "metrics", "metrics_file", "reports")


def named_settings_in(space: Any) -> dict[str, dict[str, Mapping[str, Any]]]:
    """Return the named settings of each axis that has any. Other forms are checked elsewhere."""
    axes = {}
    for axis, given in space.items() if isinstance(space, Mapping) else ():
        settings = given.get("settings") if isinstance(given, Mapping) else None
        if isinstance(settings, Mapping) and all(
            isinstance(own, Mapping | None) for own in settings.values()
        ):
            axes[axis] = {name: own or {} for name, own in settings.items()}
    return axes


def tuned_by(setting: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Return the space under a setting's `tune`, which may stand under a key `space` there."""
    tune = setting.get("tune")
    if not isinstance(tune, Mapping):
        return None
    return tune["space"] if isinstance(tune.get("space"), Mapping) else tune


def without_own_keys(space: Any, with_commands: Container[str]) -> Any:
    """Return a space whose named settings hold only parameters.

    On an axis `with_commands`, each gets its own name as one, which picks its command.
    """
    for axis, settings in named_settings_in(space).items():
        kept = {}
        for name, own in settings.items():
            dropped = ["tune"] if tuned_by(own) is not None else []
            dropped += COMMAND_KEYS if axis in with_commands else ()
            kept[name] = {key: value for key, value in own.items() if key not in dropped}
            if axis in with_commands:
                kept[name][axis] = name
        space = {**space, axis: {**space[axis], "settings": kept}}
    return space
