"""A digest of what a task's own file does, which tells whether its stored runs still count."""

import ast

from gensweep.data.files import digest
from gensweep.trainables.entry.modules import Source, parse


class _WithoutSweeps(ast.NodeTransformer):
    """Drops the parts of a file that describe or start a sweep, which no worker acts on."""

    def __init__(self, tree: ast.Module) -> None:
        self._ours = set[str]()  # the names under which the file has imported from gensweep
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and _is_ours(node.module or ""):
                self._ours.update(alias.asname or alias.name for alias in node.names)
            elif isinstance(node, ast.Import):
                self._ours.update(a.asname or "gensweep" for a in node.names if _is_ours(a.name))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        parts = ast.unparse(node.func).split(".")
        if parts[-1] == "Sweep" and parts[0] in self._ours:
            return ast.Constant(None)
        return self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST:
        if ast.unparse(node.test) == "__name__ == '__main__'":
            if not node.orelse:
                return ast.Pass()
            node.body = [ast.Pass()]
        return self.generic_visit(node)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "gensweep"


def code_digest(source: Source) -> str:
    """Comments, layout, and the sweep that a file also describes, do not count."""
    tree = parse(source)
    return digest([ast.unparse(_WithoutSweeps(tree).visit(tree))])
