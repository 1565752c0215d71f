"""When two configs are the same: one task, version, data and parameters, wherever files lie."""

from dataclasses import dataclass

from gensweep.data.files import digest
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.entry.data_files import path_parameters
from gensweep.trainables.entry.source import TaskSource


def config_key(task: str, version: str, config: TaskConfig, data: str | None) -> str:
    """Every value counts, so a changed default makes another config. `data` stands for paths."""
    implied, paths = config.implied(), path_parameters(type(config))
    values = config.parameters()
    values |= {name: bool(values[name]) for name in paths if name in values}
    values |= {name: None for name in implied if name in values}
    return digest([task, version, data, values])


@dataclass(frozen=True)
class Version:
    """A task's declared version, with the digest of its code."""

    text: str
    aliases: tuple[str, ...]
    """What the same code is called when it is started in another way."""

    @classmethod
    def of(cls, source: TaskSource, declared: str) -> "Version":
        def with_code(code: str) -> str:
            return f"{declared} {code}".strip()

        aliases = (with_code(source.code_by_value),) if source.code_by_value else ()
        return cls(with_code(source.code), aliases)

    @property
    def names(self) -> list[str]:
        return [self.text, *self.aliases]

    def matches(self, stored_text: str, stored_aliases: list[str]) -> bool:
        own = {self.text, *self.aliases}
        return not own.isdisjoint([stored_text, *stored_aliases])
