"""The value of a sweep's `runs_from` key."""

import re
from os import PathLike, fspath
from typing import Any, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from gensweep.analysis.selection import Selection
from gensweep.search.definition.ranges import plain
from gensweep.search.definition.settings import Settings


class RunsFrom(Settings):
    """Where runs lie that other tools have made, and how to read them."""

    path: Any
    """A CSV or JSON file, a folder or a pattern of folders, or MLflow's tracking URI. In Python
    also a DataFrame."""
    experiment: str | None = None
    """The name of the experiment, if `path` is MLflow's."""
    parameters: list[str] = Field(default_factory=list)
    """The columns that are parameters. Any other that varies like one is added, and named."""
    seed: str | None = None
    """The column with the seeds. Without it, runs are compared unpaired."""
    where: str | None = None
    """A condition that a run must meet, such as `"State == finished and epochs >= 10"`."""
    ignore: list[str] = Field(default_factory=list)
    """Columns that vary, and are no parameters."""
    fixed: dict[str, Any] = Field(default_factory=dict)
    """The value that the runs had of any parameter that the source lacks."""

    @model_validator(mode="before")
    @classmethod
    def _just_a_path(cls, given: Any) -> Any:
        return (
            {"path": given}
            if isinstance(given, str | PathLike) or hasattr(given, "iloc")
            else given
        )

    @field_validator("path")
    @classmethod
    def _as_text(cls, path: Any) -> Any:
        return fspath(path) if isinstance(path, PathLike) else path

    @field_validator("parameters", "ignore", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return list(map(str, given)) if isinstance(given, list | tuple) else [given]

    @field_validator("experiment", mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        return str(given) if type(given) is int else given

    @field_validator("fixed")
    @classmethod
    def _storable(cls, values: dict[str, Any]) -> Any:
        return plain(values)

    @field_validator("where")
    @classmethod
    def _check_where(cls, text: str) -> str:
        Selection.parse(text)
        return text

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.parameters:
            if name in ("seed", self.seed):
                raise ValueError(f"move {name} out of `parameters`, and write `seed: {name}`")
        return self

    @field_serializer("path")
    def _path_for_the_store(self, path: Any) -> str:
        if isinstance(path, str):
            return without_credentials(path)
        return "a DataFrame" if hasattr(path, "iloc") else str(path.title)


def without_credentials(text: str) -> str:
    """Return a text in which no URI has a user's name or password."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
