"""Whether this machine can train: its versions, cards and disk, and a few steps of each study."""

import json
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from gensweep.data.cache import CACHE_VARIABLE
from gensweep.trainables.runtime import process
from gensweep.trainables.training import cards

_LEAST_FREE_BYTES = 2e9
_STEPS = 5
# How far a card's mean loss may be from the CPU's, as a share of it.
_TOLERANCES = {"fp32": 0.005, "auto": 0.05}
# Without dropout, which a card draws differently.
_STUDIES: dict[str, dict[str, Any]] = {
    "multimodal": {"train_size": 64, "eval_size": 8},
    "seq2seq": {"architecture": "lstm_content", "primitives": 3, "dropout": 0.0},
}
PARTS = ("machine", *_STUDIES)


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


def _study(name: str) -> Iterator[Finding]:
    on_cpu = _loss(name, "fp32", gpu=0)
    fix = None if math.isfinite(on_cpu) else "Reinstall torch and numba: this is no number."
    yield Finding(name, f"loss {on_cpu:.4f} over {_STEPS} steps on the CPU", fix)
    if not cards.is_any_offered() or _cards().fix:
        return
    for precision, tolerance in _TOLERANCES.items():
        loss, fix = _loss(name, precision, gpu=1), None
        if not math.isclose(loss, on_cpu, rel_tol=tolerance):
            fix = "The card computes another result. Upgrade its driver, or use another card."
            fix = "Set precision=fp32 on this card." if precision == "auto" else fix
        yield Finding(name, f"loss {loss:.4f} on the card, with precision={precision}", fix)


def _loss(name: str, precision: str, gpu: float) -> float:
    from gensweep.trainables.loading.kinds import BUILT_IN

    process.prepare_torch(1, gpu, 0)
    task: Any = BUILT_IN[name].load().task_class()
    config = task.config_class.build("tiny", precision=precision, **_STUDIES[name])
    return float(task(config, 0).train(_STEPS)["train/loss"])


def main() -> None:
    """Check one of PARTS, and print the findings as a last line of JSON."""
    part, folder = sys.argv[1], Path(sys.argv[2]).expanduser()
    process.limit_threads(1)
    with tempfile.TemporaryDirectory() as cache:
        os.environ[CACHE_VARIABLE] = cache
        findings = list(_machine(folder) if part == "machine" else _study(part))
    print(json.dumps([asdict(finding) for finding in findings]))
