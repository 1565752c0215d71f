"""Scalars in TensorBoard's event files."""

import struct
from collections.abc import Sequence
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from gensweep.data.errors import InputError
from gensweep.trainables.metrics.files import FileReader, MadeFile
from gensweep.trainables.metrics.reader import Record

# The fields of TensorBoard's messages that hold scalars: each one's name, number and type.
# TensorBoard need not be installed here, and tensorboardX would import torch.
_MESSAGES = {
    "Tensor": [("dtype", 1, "INT32"), ("content", 4, "BYTES"), ("floats", 5, "FLOAT*")],
    "Value": [("tag", 1, "STRING"), ("simple_value", 2, "FLOAT"), ("tensor", 8, "Tensor")],
    "Summary": [("values", 1, "Value*")],
    "Event": [("step", 2, "INT64"), ("summary", 5, "Summary")],
}
_MESSAGES["Tensor"].append(("doubles", 6, "DOUBLE*"))
_PACKING = {1: "<f", 2: "<d"}  # by dtype
_HEADER, _CHECKSUM = 12, 4  # bytes before and after each event


class TensorBoard(FileReader):
    """As in TensorBoard itself, the files of one folder are one source."""

    def source_of(self, file: MadeFile) -> str | None:
        folder = str(PurePosixPath(file.name).parent).removeprefix(".")
        return folder if "tfevents" in file.path.name else None

    def describe(self, sources: Sequence[str]) -> str:
        return "TensorBoard"

    def read(self, file: MadeFile, remarks: list[str], *, has_ended: bool) -> list[Record]:
        from google.protobuf.message import DecodeError

        raw, place, records = file.path.read_bytes(), 0, list[Record]()
        while (start := place + _HEADER) <= len(raw):
            end = start + struct.unpack_from("<Q", raw, place)[0]
            if (place := end + _CHECKSUM) > len(raw):
                break
            try:
                event = _event_class().FromString(raw[start:end])
            except DecodeError:
                raise InputError("it is damaged.") from None
            found = {v.tag: n for v in event.summary.values if (n := _scalar(v)) is not None}
            if found:
                records.append({**found, "step": float(event.step)})
        if has_ended and place != len(raw):
            remarks.append(f"{file.name} ends in the middle of an event, which is left out.")
        return records


def _scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    numbers = [*tensor.floats, *tensor.doubles]
    if (form := _PACKING.get(tensor.dtype)) and len(tensor.content) == struct.calcsize(form):
        numbers = [*struct.unpack(form, tensor.content)]
    return float(numbers[0]) if len(numbers) == 1 else None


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
