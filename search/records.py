"""What the store keeps. These fields are its format: read docs/store.md before changing one."""

import time
import uuid
from dataclasses import dataclass, field
from typing import Any, Literal

RunStatus = Literal["running", "killed", "finished", "failed", "diverged", "stopped"]
SweepState = Literal["running", "done", "interrupted", "aborted"]
FAILURES = ("failed", "diverged")
UNFINISHED = ("running", "killed")


def new_uid() -> str:
    return uuid.uuid4().hex


@dataclass
class SweepRecord:
    name: str
    spec: dict[str, Any]
    uid: str = field(default_factory=new_uid)
    created: float = field(default_factory=time.time)
    state: SweepState = "running"
    note: str = ""
    """Why it ended, or what it is waiting for."""
    spent: dict[str, float] = field(default_factory=dict)
    """By the names of `Budget`."""


@dataclass
class ConfigRecord:
    key: str
    number: int
    task: str
    version: str
    data: str | None
    params: dict[str, Any]
    picked: dict[str, Any]
    """The point of the space."""
    varied: list[str]
    """The parameters that the point set."""
    dropped: bool = False
    """The space no longer holds it."""
    stopped_at: int | None = None


@dataclass
class RunRecord:
    key: str
    seed: int
    status: RunStatus = "running"
    uid: str = field(default_factory=new_uid)
    source: str | None = None
    """The uid of the run whose curve and files this one shares, if it was reused."""
    reused_from: str | None = None
    confirms: bool = False
    step: int = 0
    steps: int | None = None
    started: float = field(default_factory=time.time)
    ended: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    out_of_memory: bool = False
    """It failed for lack of memory, which says nothing about its config."""
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def home(self) -> str:
        return self.source or self.uid
