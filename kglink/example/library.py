"""Reading Python modules with `ast`. Nothing that is read is imported or run."""

import ast
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kglink.errors import KglinkError

# Tests and applications, and generated modules that are all alike.
SKIPPED = frozenset({"test", "tests", "idlelib", "turtledemo", "lib2to3", "encodings", "pydoc_data"})


@dataclass(frozen=True)
class Module:
    name: str
    package: str  # where its relative imports start
    tree: ast.Module
    lines: int

    def imports(self) -> Iterator[tuple[str, str, str]]:
        """For each import: its dotted path, the name that it binds, and what that name stands for."""
        for node in _statements(self.tree, into_definitions=True):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    target = alias.name if alias.asname else alias.name.partition(".")[0]
                    yield alias.name, alias.asname or target, target
            elif isinstance(node, ast.ImportFrom):
                base = self.package.rsplit(".", node.level - 1)[0] if node.level else None
                for alias in node.names:
                    path = ".".join(filter(None, [base, node.module, alias.name]))
                    yield path, alias.asname or alias.name, path


Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def read_library(root: Path) -> Iterator[Module]:
    """The standard modules under `root`, one at a time, in the order of their paths."""
    tops = [path for path in root.glob("*") if path.stem in sys.stdlib_module_names - SKIPPED]
    paths = [path for top in tops for path in (top.rglob("*.py") if top.is_dir() else [top])]
    paths = sorted(path for path in paths if path.suffix == ".py")
    if not paths:
        raise KglinkError(f"the example is made from Python's own source files, and {root} has none")
    for path in paths:
        parts = path.relative_to(root).with_suffix("").parts
        if SKIPPED.intersection(parts) or parts[-1] == "__main__":
            continue
        source = path.read_bytes()
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, str(path))
        package = ".".join(parts[:-1])
        name = package if parts[-1] == "__init__" else ".".join(parts)
        yield Module(name, package, tree, source.count(b"\n"))


def definitions(scope: ast.Module | ast.ClassDef) -> Iterator[Definition]:
    """The classes and functions of a module or class, also those under an `if` or `try`."""
    return (node for node in _statements(scope, into_definitions=False) if isinstance(node, Definition))


def references(function: Definition) -> Iterator[tuple[str, str]]:
    """What a function `calls`, `raises` and `catches`, by the names in its source."""
    raised = set()
    for node in ast.walk(function):  # parents first, so `raise Error()` is seen before its call
        if isinstance(node, ast.Raise) and node.exc:
            raised.add(node.exc)
            yield "raises", dotted(node.exc.func if isinstance(node.exc, ast.Call) else node.exc)
        elif isinstance(node, ast.ExceptHandler) and node.type:
            for caught in node.type.elts if isinstance(node.type, ast.Tuple) else [node.type]:
                yield "catches", dotted(caught)
        elif isinstance(node, ast.Call) and node not in raised:
            yield "calls", dotted(node.func)


def dotted(node: ast.expr) -> str:
    """`os.path.join` as text. An expression that is more than a name gives text that names nothing."""
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"


def _statements(parent: ast.AST, into_definitions: bool) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield node
            if into_definitions or not isinstance(node, Definition):
                yield from _statements(node, into_definitions)
