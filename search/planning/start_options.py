"""How one start of a sweep treats what the store holds."""

from dataclasses import dataclass, field
from typing import Any

from gensweep.analysis.selection import Selection
from gensweep.data.errors import InputError


@dataclass(frozen=True)
class StartOptions:
    """Building one raises InputError for options that do not go together."""

    reuse: bool = True
    """Take finished runs from other sweeps."""
    retry_failed: bool = False
    restart: bool = False
    """Set the sweep's own results aside, and take none from others."""
    keep_runs: bool = False
    """Vouch that what has changed since the stored runs changes no result."""
    why: str = ""
    was: dict[str, Any] = field(default_factory=dict)
    """The value that the stored runs had for each option that is new."""
    redo: str | None = None
    """A condition. The configs that meet it are trained again, and the rest is vouched for."""
    started_with: list[str] = field(default_factory=list)
    """See `SweepRecord.started_with`."""

    def __post_init__(self) -> None:
        if self.restart and (self.redo is not None or self.was):
            raise InputError("--restart keeps no run, so it cannot go with --redo or --was.")
        if self.why and not self.vouches:
            raise InputError("--why gives the reason for --keep-runs or --redo. Add one of them.")
        self.condition()

    @property
    def borrows(self) -> bool:
        return self.reuse and not self.restart

    @property
    def vouches(self) -> bool:
        return self.keep_runs or bool(self.was) or self.redo is not None

    def condition(self) -> Selection | None:
        try:
            return None if self.redo is None else Selection.parse(self.redo)
        except ValueError as error:
            raise InputError(f"--redo: {error}") from None
