"""Scalars in TensorBoard's event files."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from gensweep.data.errors import InputError
from gensweep.trainables.metrics.files import FileReader, MadeFile
from gensweep.trainables.metrics.reader import SUMMARY, Log, Record
from gensweep.trainables.metrics.rivals import is_of_hparams

# The fields of TensorBoard's messages that hold scalars: each one's name, number and type.
# TensorBoard need not be installed here, and tensorboardX would import torch.
_MESSAGES = {
    "Tensor": [("dtype", 1, "INT32"), ("content", 4, "BYTES"), ("floats", 5, "FLOAT*")],
    "Value": [("tag", 1, "STRING"), ("simple_value", 2, "FLOAT"), ("tensor", 8, "Tensor")],
    "Summary": [("values", 1, "Value*")],
    "Event": [("step", 2, "INT64"), ("summary", 5, "Summary")],
}
_MESSAGES["Tensor"].append(("doubles", 6, "DOUBLE*"))
_FLOAT32, _FLOAT64 = 1, 2
_PACKING = {_FLOAT32: "<f", _FLOAT64: "<d"}  # by dtype
_HEADER, _CHECKSUM = 12, 4  # bytes before and after each event


class TensorBoard(FileReader):
    """As in TensorBoard itself, the files of one folder are one source."""

    def logs(self, *, has_ended: bool) -> Iterator[Log]:
        for log in super().logs(has_ended=has_ended):
            yield replace(log, is_a_logger=not _goes_back(log))

    def source_of(self, file: MadeFile) -> str | None:
        folder = str(PurePosixPath(file.name).parent)
        if is_of_hparams(folder):
            folder = str(PurePosixPath(folder).with_name("hparams"))
        return folder if "tfevents" in file.path.name else None

    def kind_of(self, source: str) -> str:
        return "hparams" if source.endswith("hparams") else ""

    def parts_of(self, source: str) -> Sequence[str]:
        return PurePosixPath(source).parts

    def read(self, file: MadeFile, remarks: list[str], *, has_ended: bool) -> list[Record]:
        from google.protobuf.message import DecodeError

        raw, place, records = file.path.read_bytes(), 0, list[Record]()
        is_a_summary = is_of_hparams(str(file.path.parent))  # whose step is always 0
        while (start := place + _HEADER) <= len(raw):
            end = start + struct.unpack_from("<Q", raw, place)[0]
            if (place := end + _CHECKSUM) > len(raw):
                break
            try:
                event = _event_class().FromString(raw[start:end])
            except DecodeError:
                raise InputError("it is damaged.") from None
            found = {v.tag: n for v in event.summary.values if (n := _scalar(v)) is not None}
            if found and is_a_summary:
                records.append({**found, SUMMARY: 1})
            elif found:
                records.append({**found, "step": float(event.step)})
        if has_ended and place != len(raw):
            remarks.append(f"{file.name} ends in the middle of an event, which is left out.")
        return records


def _goes_back(log: Log) -> bool:
    """Return whether one writer was given several trainings, whose steps each start again."""
    for records in log.attempts:
        latest: dict[str, float] = {}
        for record in records:
            step = record.get("step") or 0.0
            assert isinstance(step, float)
            for name in record.keys() - {"step"}:
                if step < latest.get(name, step):
                    return True
                latest[name] = step
    return False


def _scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return _as_written(value.simple_value)
    tensor = value.tensor
    numbers = [*tensor.floats, *tensor.doubles]
    if (form := _PACKING.get(tensor.dtype)) and len(tensor.content) == struct.calcsize(form):
        numbers = [*struct.unpack(form, tensor.content)]
    if len(numbers) != 1:
        return None
    return _as_written(numbers[0]) if tensor.dtype == _FLOAT32 else float(numbers[0])


def _as_written(number: float) -> float:
    """Return the shortest decimal that gives this float32: 0.9, and not 0.89999998."""
    return float(str(np.float32(number)))


@cache
def _event_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="scalars.proto")
    for title, fields in _MESSAGES.items():
        message = file.message_type.add(name=title)
        for name, number, written in fields:
            kind, label = written.rstrip("*"), "REPEATED" if "*" in written else "OPTIONAL"
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind}"}
            message.field.add(name=name, number=number, label=f"LABEL_{label}", **typed)
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
