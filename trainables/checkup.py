"""Whether this machine can train: its versions, cards and disk, and a few steps of each study."""

import json
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from gensweep.data.cache import CACHE_VARIABLE
from gensweep.data.errors import last_line
from gensweep.trainables.run import process
from gensweep.trainables.run.probe import probe
from gensweep.trainables.training import cards

_LEAST_FREE_BYTES = 2e9
_FIRST_STEPS, _STEPS = 5, 80
_LEAST_FALL = 0.15  # of the first loss
_FALL_TOLERANCE = 0.3  # of the CPU's fall, by which a card's may differ
# How far a card's first loss may be from the CPU's, as a share of it.
_TOLERANCES = {"fp32": 0.005, "auto": 0.05}
_RANDOM_TOLERANCE = 0.1  # for a model that draws on its device
# Without dropout, which a card draws differently.
_STUDIES: dict[str, list[dict[str, Any]]] = {
    "multimodal": [{"train_size": 64, "eval_size": 8}],
    "seq2seq": [
        {"architecture": name, "primitives": 3, "dropout": 0.0, "lr": 0.01}
        for name in ("lstm_attention", "lstm_content")
    ],
}
PARTS = ("machine", "tracer", *_STUDIES)
_TRACED_SECONDS = 120
_TRACED_SCRIPT = """import subprocess, sys
subprocess.run(["cat", "data.txt"], check=True)
if sys.argv[1:]:
    import torch
    assert torch.ones(8, 8, device="cuda").square().sum().item() == 64
"""


@dataclass(frozen=True)
class Finding:
    """The result of one check."""

    subject: str
    found: str
    fix: str | None = None
    """None if all is well."""


def _machine(folder: Path) -> Iterator[Finding]:
    versions = {k: v for k, v in process.installation().items() if k not in ("host", "platform")}
    yield Finding("versions", ", ".join(f"{name} {number}" for name, number in versions.items()))
    yield from _outdated_packages()
    yield _cards()
    place = next(path for path in (folder, *folder.parents) if path.exists())
    for path in (place, Path(tempfile.gettempdir())):
        free, fix = shutil.disk_usage(path).free, None
        if not os.access(path, os.W_OK):
            fix = "Make it writable, or name another place with --store or TMPDIR."
        elif free < _LEAST_FREE_BYTES:
            fix = "Free some space (`gensweep gc`), or name another place with --store or TMPDIR."
        yield Finding("disk", f"{free / 1e9:.1f} GB free in {path}", fix)


def _tracer() -> Iterator[Finding]:
    """Yield whether a traced script runs and is seen, and the same for one that uses the card."""
    on_card = cards.is_any_offered() and not _cards().fix
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "above/the/project").resolve()
        home.mkdir(parents=True)
        (home / "check.py").write_text(_TRACED_SCRIPT)
        (home / "data.txt").write_text("data\n")
        yield _traced([sys.executable, "check.py"], home, "a script")
        if on_card:
            yield _traced([sys.executable, "check.py", "cuda"], home, "a script on the card")


def _traced(words: list[str], home: Path, what: str) -> Finding:
    probed = probe(words, home, _TRACED_SECONDS)
    untraced = "Add `observe: python` to your sweep files on this machine."
    if probed.code != 0 or probed.refusal:
        said = probed.refusal or last_line(probed.output) or "it did not end"
        return Finding("tracer", f"{what} fails in a run's copy: {said}", untraced)
    if not probed.is_traced:
        why = "it needs x86-64 Linux, ptrace, and no debugger"
        return Finding("tracer", f"{what} cannot be traced ({why}), so Python observes the runs")
    if "data.txt" not in probed.read:
        return Finding("tracer", f"what {what} read was not seen", untraced)
    return Finding("tracer", f"{what} runs traced, and what it reads is seen")


def _outdated_packages() -> Iterator[Finding]:
    from packaging.requirements import Requirement

    try:
        needs = [Requirement(line) for line in metadata.requires("gensweep") or ()]
    except metadata.PackageNotFoundError:
        needs = []
    for need in (need for need in needs if not need.marker):
        try:
            version = metadata.version(need.name)
        except metadata.PackageNotFoundError:
            version = None
        if not version or not need.specifier.contains(version, prereleases=True):
            yield Finding(need.name, version or "missing", f"pip install '{need}'")


def _cards() -> Finding:
    if not cards.is_any_offered():
        return Finding("cards", "none, so runs train on the CPU")
    found = "; ".join(map(str, cards.installed_cards())) or "the driver does not answer"
    try:
        cards.require_usable_card()
    except cards.UnusableCardError as error:
        return Finding("cards", found, str(error))
    return Finding("cards", found)


class Learning(NamedTuple):
    """A model's mean loss over its first steps, and over its last."""

    first: float
    last: float

    @property
    def has_learned(self) -> bool:
        return self.last <= (1 - _LEAST_FALL) * self.first

    def is_like(self, on_cpu: "Learning", tolerance: float) -> bool:
        falls = self.first - self.last, on_cpu.first - on_cpu.last
        starts_alike = math.isclose(self.first, on_cpu.first, rel_tol=tolerance)
        return starts_alike and math.isclose(*falls, rel_tol=_FALL_TOLERANCE)

    def __str__(self) -> str:
        return f"loss {self.first:.4f}, then {self.last:.4f}"


def tiny_task(name: str, values: Mapping[str, Any], gpu: float) -> Any:
    from gensweep.trainables.entry.kinds import BUILT_IN

    process.prepare_torch(1, gpu, 0)
    task: Any = BUILT_IN[name].load().task_class()
    return task(task.config_class.build("tiny", steps=_STEPS, **values), 0)


def learning(name: str, values: Mapping[str, Any], gpu: float) -> Learning:
    task, blocks = tiny_task(name, values, gpu), (_FIRST_STEPS, _STEPS - 25, 20)
    first, _, last = (float(task.train(steps)["train/loss"]) for steps in blocks)
    return Learning(first, last)


def check_model(name: str, values: Mapping[str, Any], *, on_card: bool) -> Iterator[Finding]:
    """Yield whether a model learns on the CPU, and whether it learns the same on the card."""
    model, on_cpu = (
        values.get("architecture", ""),
        learning(name, {**values, "precision": "fp32"}, 0),
    )
    fix = None if on_cpu.has_learned else "Reinstall torch and numba: the model does not learn."
    yield Finding(name, f"{model} {on_cpu} on the CPU".strip(), fix)
    for precision, tolerance in _TOLERANCES.items() if on_card else ():
        found, fix = learning(name, {**values, "precision": precision}, 1), None
        if not found.is_like(
            on_cpu, tolerance if model in ("", "lstm_content") else _RANDOM_TOLERANCE
        ):
            fix = "The card computes another result. Upgrade its driver, or use another card."
            fix = "Set precision=fp32 on this card." if precision == "auto" else fix
        yield Finding(name, f"{model} {found} on the card, with precision={precision}".strip(), fix)


def _study(name: str) -> Iterator[Finding]:
    on_card = cards.is_any_offered() and not _cards().fix
    for values in _STUDIES[name]:
        yield from check_model(name, values, on_card=on_card)


def main() -> None:
    """Check one of PARTS, and print the findings as a last line of JSON."""
    part, folder = sys.argv[1], Path(sys.argv[2]).expanduser()
    process.limit_threads(1)
    with tempfile.TemporaryDirectory() as cache:
        os.environ[CACHE_VARIABLE] = cache
        if part == "machine":
            findings = list(_machine(folder))
        else:
            findings = list(_tracer() if part == "tracer" else _study(part))
    print(json.dumps([asdict(finding) for finding in findings]))
