"""Sending an object that workers cannot import, and a digest of exactly what is sent."""

import dis
import functools
import hashlib
import io
import re
import sys
import sysconfig
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from pydantic.fields import FieldInfo

from gensweep.data.errors import InputError
from gensweep.data.files import digest
from gensweep.trainables.entry import modules
from gensweep.trainables.entry.modules import Source, Sources

# Parts of a function's or a class's state that follow from the rest, or from what else the process
# has done, and that differ from one start of a program to the next.
_INCIDENTAL = {
    "_cloudpickle_submodules",
    "__slotnames__",
    "__firstlineno__",
    "__signature__",
    "__pydantic_core_schema__",
    "__pydantic_validator__",
    "__pydantic_serializer__",
    "__pydantic_parent_namespace__",
    "__pydantic_setattr_handlers__",
}


@dataclass(frozen=True)
class Packed:
    """A function or a class with its code and all that it refers to."""

    pickled: bytes
    digest: str
    files: Sources
    """The file that it comes from, if that is the user's. Children that it spawns run it again."""
    script: str | None
    """If it comes from the running script: that script's name among `files`."""
    roots: tuple[str, ...]
    """The folders of the user's other modules that it names."""
    hints: str
    """The names of all the modules that it uses."""


def home(thing: Any) -> tuple[ModuleType | None, Path | None]:
    """The module in which `thing` was defined, and its file."""
    while isinstance(thing, functools.partial):
        thing = thing.func
    module = sys.modules.get(getattr(thing, "__module__", ""))
    return module, _file_of(module)


def pack(thing: Any) -> Packed:
    """Raises InputError if `thing` cannot be pickled."""
    module, file = home(thing)
    if file and file.is_relative_to(sysconfig.get_path("stdlib")):
        module = file = None
    with ExitStack() as stack:
        if module and file:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        sent, digester = io.BytesIO(), _Digester(module)
        try:
            _Sender(sent).dump(thing)
            digester.dump(thing)
        except Exception as error:
            raise InputError(
                f"{thing!r} cannot be sent to a worker ({error}). Create what it uses inside it."
            ) from None
    own: Sources = {}
    if file and not _is_installed(file):
        own = {modules.module_name(file): Source.read(file, file.parent)}
    is_script = module is not None and module.__name__ == "__main__"
    return Packed(
        sent.getvalue(),
        digest(digester.hexdigest()),
        own,
        modules.module_name(file) if file and is_script else None,
        _users_roots(digester.modules),
        "\n".join(f"import {name}" for name in sorted(filter(None, digester.modules))),
    )


class _Sender(cloudpickle.Pickler):
    """Pickles classes without cloudpickle's tracking ids.

    With them, loading the pickle in this process would overwrite the user's own class with the
    copy, which sees no later change to their globals.
    """

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if not (isinstance(obj, type) and _is_by_value(reduced)):
            return reduced
        make, (*arguments, _tracking_id, extra), *rest = reduced
        return make, (*arguments, None, extra), *rest


class _Digester(_Sender):
    """Hashes what `_Sender` would send, less what differs between two starts of one program.

    The pickler does the walking, so nothing is missed. What is not evened out here can only make
    two equal tasks look different.
    """

    def __init__(self, module: ModuleType | None) -> None:
        self._hash = hashlib.sha256()
        self._module = getattr(module, "__name__", "__main__")
        self.modules: set[str] = set()
        """The other modules that the object names, or imports when it runs."""
        super().__init__(self)

    def write(self, chunk: bytes) -> None:
        self._hash.update(chunk)

    def hexdigest(self) -> str:
        return self._hash.hexdigest()

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is FieldInfo:  # whether pydantic finds a field's docstring is down to luck
            parts = (n for n in FieldInfo.__slots__ if n != "description" and n[0] != "_")
            return dict, ([(name, getattr(obj, name)) for name in parts],)
        reduced = super().reducer_override(obj)
        if isinstance(obj, type | FunctionType) and not _is_by_value(reduced):
            self.modules.add(obj.__module__)
        if not _is_by_value(reduced):
            return reduced
        make, arguments, states, *rest = reduced
        if isinstance(obj, FunctionType):
            arguments = (arguments[0], *arguments[2:])  # without its module's name and place
        kept = [{name: v for name, v in s.items() if name not in _INCIDENTAL} for s in states]
        return make, arguments, kept, *rest

    def persistent_id(self, obj: Any) -> Any:
        """What is hashed in place of `obj`; None for `obj` itself."""
        if type(obj) is str:
            # Equal strings must be one object, since pickle writes a repeated one as a reference.
            return sys.intern(self._without_place(obj))
        if type(obj) in (set, frozenset) and all(type(item) in (str, bytes) for item in obj):
            return f"{type(obj).__name__}{sorted(map(repr, obj))}"
        if isinstance(obj, CodeType):
            self.modules.update(_imports(obj))
            return obj.replace(co_filename="", co_firstlineno=1, co_linetable=b"")
        if isinstance(obj, ModuleType):
            self.modules.add(obj.__name__)
        if type(obj).__module__ == "torch.storage":  # its own pickle holds its address
            with warnings.catch_warnings(action="ignore"):  # torch deprecates what it pickles
                raw = sys.modules["torch"].ByteTensor(obj.untyped().cpu()).numpy()
                return f"{getattr(obj, 'dtype', '')} {hashlib.sha256(raw).hexdigest()}"
        return None

    def _without_place(self, text: str) -> str:
        """A file is the same as a script and as a module. pydantic ends names with an address."""
        if text != self._module and not text.startswith(f"{self._module}."):
            return text
        return re.sub(r":\d+$", "", f"__main__{text.removeprefix(self._module)}")


def _is_by_value(reduced: Any) -> bool:
    """cloudpickle gives code that it sends whole a state and a setter, which make six parts."""
    return isinstance(reduced, tuple) and len(reduced) == 6


def _imports(code: CodeType) -> set[str]:
    names, package = set(), ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            names.add(package := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            names.add(f"{package}.{instruction.argval}")
    return names


def _users_roots(names: set[str]) -> tuple[str, ...]:
    """Return the folders of the modules that are neither Python's, gensweep's nor installed."""
    roots = []
    for name in sorted(filter(None, names)):
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names or top in ("", "gensweep", "__main__"):
            continue
        if _is_installed(_find_file(top)):
            continue
        file = _find_file(name)
        if file and not _is_installed(file):
            roots.append(str(modules.root_of(name, file)))
    return tuple(dict.fromkeys(roots))


def _find_file(name: str) -> Path | None:
    return _file_of(sys.modules.get(name)) or modules.module_file(name, Path.cwd())


def _is_installed(file: Path | None) -> bool:
    return file is not None and not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


def _file_of(module: ModuleType | None) -> Path | None:
    file = Path(getattr(module, "__file__", None) or "").resolve()
    return file if file.suffix == ".py" and file.is_file() else None
