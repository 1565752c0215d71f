"""When two configs are the same: one task, version, data and parameters, wherever files lie."""

from dataclasses import dataclass

from gensweep.data.files import digest
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.loading.data_files import path_parameters
from gensweep.trainables.loading.source import TaskSource


def config_key(task: str, version: str, config: TaskConfig, data: str | None) -> str:
    """Every value counts, so a changed default makes another config. `data` stands for paths."""
    implied, paths = config.implied(), path_parameters(type(config))
    values = config._identity()
    values |= {name: bool(values[name]) for name in paths if name in values}
    values |= {name: None for name in implied if name in values}
    return digest([task, version, data, values])


def same_data(stored: str | None, found: str | None) -> bool:
    """A task may make its digest stricter by appending to it after a `+`, and keep its sweeps."""
    return stored == found or (found is not None and found.startswith(f"{stored}+"))


def format_1_alias(version: str) -> str:
    """What a config that was migrated from format 1 is known by, until its sweep is run again."""
    return f"format 1: {version}"


@dataclass(frozen=True)
class Version:
    """A task's declared version, with the digest of its code."""

    text: str
    aliases: tuple[str, ...]
    """What the same code is called when it is started in another way."""
    in_format_1: str | None

    @classmethod
    def of(cls, source: TaskSource, declared: str) -> "Version":
        def with_code(code: str) -> str:
            return f"{declared} {code}".strip()

        aliases = (with_code(source.code_by_value),) if source.code_by_value else ()
        old = source.code_in_format_1
        in_format_1 = None if old is None else format_1_alias(with_code(old))
        return cls(with_code(source.code), aliases, in_format_1)

    def matches(self, stored_text: str, stored_aliases: list[str]) -> bool:
        own = {self.text, *self.aliases, self.in_format_1}
        return not own.isdisjoint([stored_text, *stored_aliases])
