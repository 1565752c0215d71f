"""A digest of what a user's files do, which tells whether their stored runs still count."""

import ast

from gensweep.data.files import digest
from gensweep.trainables.loading.snapshots import Sources, parse


class WithoutSweeps(ast.NodeTransformer):
    """Drops the parts of a file that describe or start a sweep, which no worker acts on."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_sweep = ast.unparse(node.func).rpartition(".")[2] == "Sweep"
        return ast.Constant(None) if is_sweep else self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST:
        if is_main_guard(node):
            if not node.orelse:
                return ast.Pass()
            node.body = [ast.Pass()]
        return self.generic_visit(node)


def is_main_guard(node: ast.If) -> bool:
    return ast.unparse(node.test) == "__name__ == '__main__'"


def code_digest(sources: Sources, cleaner: ast.NodeTransformer | None = None) -> str:
    """Comments, layout, and the sweep that a file also describes, do not count."""
    cleaner = cleaner or WithoutSweeps()
    return digest(sorted(ast.unparse(cleaner.visit(parse(s))) for s in sources.values()))
