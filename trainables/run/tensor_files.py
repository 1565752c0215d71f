"""Checkpoints and weights as files. torch is imported late: a plain function may do without."""

import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gensweep.data.files import replacing


class UnloadableError(Exception):
    """A state holds objects that could only be loaded by running code. The argument names them."""


class DamagedError(Exception):
    """A file is not as it was written."""


def save(state: dict[str, Any], path: Path) -> None:
    """Whole or not at all."""
    with replacing(path) as file:
        _write(state, file)


def save_loadable(state: dict[str, Any], path: Path) -> None:
    """As `save`, but raises UnloadableError rather than write what `load` would refuse."""
    import torch

    with replacing(path) as file:
        _write(state, file)
        file.flush()
        with torch.serialization.safe_globals(_numpy_types()):
            refused = torch.serialization.get_unsafe_globals_in_checkpoint(file.name)
        if refused:
            raise UnloadableError(", ".join(sorted(refused)))


def _write(state: dict[str, Any], file: BinaryIO) -> None:
    import torch

    try:
        torch.save(state, file)
    except RuntimeError as error:
        if isinstance(error.__context__, OSError):  # torch hides a full disk behind its own error
            raise error.__context__ from None
        raise


def load(path: Path) -> dict[str, Any]:
    """Tensors, arrays and plain values only: loading never runs code. Raises DamagedError."""
    import torch

    try:
        # torch writes a checksum for each tensor, but never looks at it.
        with zipfile.ZipFile(path) as archive:
            if part := archive.testzip():
                raise zipfile.BadZipFile(f"the checksum of {part} is wrong")
        with torch.serialization.safe_globals(_numpy_types()):
            state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:
        raise DamagedError(str(error).partition("\n")[0]) from error
    return state


def _numpy_types() -> list[Any]:
    rebuilders = (np.zeros(1).__reduce__()[0], np.float64(0).__reduce__()[0])
    kinds = {type(np.dtype(code)) for code in np.typecodes["All"] if code not in "OV"}
    return [np.ndarray, np.dtype, *rebuilders, *kinds]
