"""The digests by which stores of format 1 knew users' tasks. Never change what they return.

They miss things that a task depends on. So they serve only to let such a store's sweeps be
extended, and never to lend a run.
"""

import ast
import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType
from typing import Any

from gensweep.data.files import digest
from gensweep.trainables.loading.code_digests import WithoutSweeps, code_digest, is_main_guard
from gensweep.trainables.loading.snapshots import Sources


def files_digest(sources: Sources) -> str:
    return code_digest(sources, _WithoutGuards())


class _WithoutGuards(WithoutSweeps):
    """Also drops the `else` of a `__main__` guard."""

    def visit_If(self, node: ast.If) -> ast.AST:  # noqa: N802
        return ast.Pass() if is_main_guard(node) else self.generic_visit(node)


def object_digest(thing: Any) -> str:
    """For a task with no file of its own. It sees functions, classes and plain values only."""
    return digest(list(_describe(thing, getattr(thing, "__module__", None), set())))


def _describe(thing: Any, module: str | None, seen: set[int]) -> Iterator[str]:
    if id(thing) in seen:
        return
    if isinstance(thing, str | bytes | int | float | Path | None):
        yield repr(thing)
        return
    seen.add(id(thing))
    parts: list[Any] = []
    if isinstance(thing, Mapping):
        parts = [part for pair in thing.items() for part in pair]
    elif isinstance(thing, list | tuple):
        parts = list(thing)
    elif hasattr(thing, "tobytes") and not inspect.isclass(thing):
        yield digest(thing.tobytes())
    elif isinstance(thing, CodeType):
        parts = [thing.co_code, *thing.co_names, *thing.co_consts]
    elif hasattr(thing, "func") and hasattr(thing, "keywords"):  # a functools.partial
        parts = [thing.func, thing.args, thing.keywords]
        module = getattr(thing.func, "__module__", None)
    elif getattr(thing, "__module__", None) != module:
        pass
    elif inspect.isfunction(thing):
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        used = [thing.__globals__.get(name) for name in _names(thing.__code__)]
        parts = [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *cells, *used]
    elif inspect.isclass(thing):
        members = [getattr(m, "__func__", m) for n, m in vars(thing).items() if n[:5] != "_abc_"]
        parts = [*thing.__bases__, *members]
    for part in parts:
        yield from _describe(part, module, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
