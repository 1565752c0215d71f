"""The seconds that it takes to read a log of some length, for each kind of source."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measuring import seconds

from gensweep.trainables.entry.command_line import CommandLine
from gensweep.trainables.entry.command_task import Command
from gensweep.trainables.metrics.command_metrics import CommandMetrics


def _events(step: int) -> bytes:
    from tensorboardX.proto.event_pb2 import Event

    event = Event(step=step, summary={"value": [{"tag": "loss", "simple_value": 0.5}]})
    raw = event.SerializeToString()
    return len(raw).to_bytes(8, "little") + bytes(4) + raw + bytes(4)  # checksums are not read


def _read(name: str, line: Callable[[int], str | bytes], count: int) -> float:
    with tempfile.TemporaryDirectory() as made:
        (folder := Path(made)).joinpath("files").mkdir()
        parts = (
            text if isinstance(text, bytes) else f"{text}\n".encode()
            for text in map(line, range(count + 1))
        )
        (folder / name).write_bytes(b"".join(parts))
        command = Command(CommandLine(("train",)), {"loss": "loss {number}"}, "*.csv")
        metrics = CommandMetrics(command, {}, (), folder, folder / "work")
        spent = seconds(lambda: list(metrics.news(has_ended=True, echo=False)))
        assert len(metrics.reported.points) >= count
        return spent


READERS = {
    "JSON": partial(_read, "output.txt", lambda k: json.dumps({"step": k, "loss": 0.5})),
    "prose": partial(_read, "output.txt", lambda k: f"step {k}, loss 0.5"),
    "CSV": partial(_read, "files/m.csv", lambda k: f"{k},val,0.5" if k else "step,split,loss"),
    "wandb": partial(
        _read, "logged.jsonl", lambda k: json.dumps(["wandb", 0, {"loss": 0.5, "_step": k}])
    ),
    "TensorBoard": partial(_read, "files/events.out.tfevents", _events),
}
