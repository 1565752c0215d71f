"""What a run with a folder of its own notes there, so that a later attempt can carry on."""

import json
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gensweep.trainables.metrics.curve import Curve, Event
from gensweep.trainables.run.failures import NoProgressError
from gensweep.trainables.task import Missing

REPORTS_FILE, SECONDS_FILE = "reports.jsonl", "seconds.json"


def with_earlier_reports(reports: Iterable[Any], folder: Path) -> Generator[Any, None, None]:
    """What a function reported in earlier attempts, and then `reports`, which are noted too."""
    with (folder / REPORTS_FILE).open("a+", buffering=1) as file:
        file.seek(0)
        lines = file.readlines()
        for line in lines:
            with suppress(ValueError):  # a kill may have cut it short
                yield Event.RESTART if (noted := json.loads(line)) is None else noted
        file.write("\nnull\n")
        yield Event.RESTART
        has_news = False
        for report in reports:
            has_news = True
            with suppress(TypeError, ArithmeticError):  # the run fails on it, and says why
                values = Curve((), is_patient=True).check(0, report)
                numbers = {n: None if isinstance(v, Missing) else v for n, v in values.items()}
                file.write(json.dumps(numbers) + "\n")
            yield report
        if lines and not has_news:
            raise NoProgressError("its resumed attempt reported nothing new")


def seconds_spent(folder: Path) -> tuple[float, float]:
    """Processor and wall seconds of earlier attempts."""
    try:
        cpu, wall = json.loads((folder / SECONDS_FILE).read_bytes())
    except (OSError, ValueError):
        return 0.0, 0.0
    return cpu, wall


def note_seconds(folder: Path, seconds: tuple[float, float]) -> None:
    (partial := folder / ".seconds.partial").write_text(json.dumps(seconds))
    partial.replace(folder / SECONDS_FILE)
