"""From parsed modules to three tables of entities and six of links."""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Iterable

from kglink.example.library import Definition, Module, definitions, dotted, references

Row = dict[str, str | int]


def make_tables(modules: Iterable[Module]) -> dict[str, list[Row]]:
    """The rows of each table, by its name."""
    index = _Index()
    index.add_exceptions()
    for module in modules:
        index.add_module(module)
    entities = {"modules": index.modules, "classes": index.classes, "functions": index.functions}
    return {name: list(rows.values()) for name, rows in entities.items()} | index.links()


class _Index:
    """Collects definitions and the names that they mention, which resolve once every module is known."""

    def __init__(self) -> None:
        self.modules: dict[str, Row] = {}
        self.classes: dict[str, Row] = {}
        self.functions: dict[str, Row] = {}
        self.aliases: dict[str, str] = {}  # "json.JSONDecoder" -> "json.decoder.JSONDecoder"
        self.mentions: list[tuple[str, str, str, str]] = []  # who, relation, a name, the name's module

    def add_exceptions(self) -> None:
        """The built-in exceptions have no Python source, and they are what most functions raise."""
        for name, value in sorted(vars(builtins).items()):
            if isinstance(value, type) and issubclass(value, BaseException):
                if name != value.__name__:
                    self.aliases[name] = value.__name__
                    continue
                text = {"class": name, "name": _words(name), "doc": _summary(value.__doc__)}
                self.classes[name] = {**text, "lines": "", "methods": ""}
                self.mentions += [(name, "inherits", base.__name__, "") for base in value.__bases__]

    def add_module(self, module: Module) -> None:
        name = module.name
        text = {"module": name, "name": _words(name), "doc": _summary(ast.get_docstring(module.tree))}
        kind = "package" if name == module.package else "module"
        self.modules[name] = {**text, "lines": module.lines, "kind": kind}
        for path, bound, target in module.imports():
            self.aliases.setdefault(f"{name}.{bound}", target)
            self.mentions.append((name, "imports", path, name))
        for node in definitions(module.tree):
            if isinstance(node, ast.ClassDef):
                self._add_class(node, name)
            else:
                self._add_function(node, name, owner=name)

    def _add_class(self, node: ast.ClassDef, module: str) -> None:
        path = f"{module}.{node.name}"
        methods = [method for method in definitions(node) if not isinstance(method, ast.ClassDef)]
        self.classes[path] = {"class": path, **_description(node), "methods": len(methods)}
        self.mentions.append((module, "defines", node.name, module))
        self.mentions += [(path, "inherits", dotted(base), module) for base in node.bases]
        for method in methods:
            if ast.get_docstring(method):  # the others are mostly `__init__` and the like
                self._add_function(method, module, owner=path)

    def _add_function(self, node: ast.FunctionDef | ast.AsyncFunctionDef, module: str, owner: str) -> None:
        path = f"{owner}.{node.name}"
        traits = {
            "method": owner != module,
            "private": node.name.startswith("_"),
            "async": isinstance(node, ast.AsyncFunctionDef),
            "decorated": bool(node.decorator_list),
        }
        arguments = len(node.args.posonlyargs + node.args.args + node.args.kwonlyargs)
        held = "|".join(trait for trait, holds in traits.items() if holds)
        features: Row = {"arguments": arguments, "traits": held}
        self.functions[path] = {"function": path, **_description(node), **features}
        own_class = owner.removeprefix(f"{module}.")  # as the module's own code would name it
        if owner != module:
            self.mentions.append((owner, "has_method", f"{own_class}.{node.name}", module))
        for relation, name in references(node):
            self.mentions.append((path, relation, re.sub(r"^(self|cls)\b", own_class, name), module))

    def links(self) -> dict[str, list[Row]]:
        tables: dict[str, list[Row]] = defaultdict(list)
        for head, relation, tail in sorted({self._resolved(*mention) for mention in self.mentions}):
            if head == tail:
                continue
            if relation == "imports" and tail in self.modules:
                tables["imports"].append({"module": head, "imported": tail})
            elif relation == "defines" and tail in self.classes:
                tables["defines"].append({"module": head, "class": tail})
            elif relation == "inherits" and tail in self.classes:
                tables["inherits"].append({"class": head, "base": tail})
            elif relation == "has_method":
                tables["methods"].append({"class": head, "function": tail})
            elif relation == "calls" and tail in self.functions:
                tables["calls"].append({"caller": head, "called": tail})
            elif relation in ("raises", "catches", "calls") and tail in self.classes:
                how = "creates" if relation == "calls" else relation
                tables["uses"].append({"function": head, "how": how, "class": tail})
        return tables

    def _resolved(self, head: str, relation: str, name: str, module: str) -> tuple[str, str, str]:
        """A mention as a triple. Its tail is no entity where the name is a variable, or is written in C."""
        if relation == "imports":
            return head, relation, name if name in self.modules else name.rpartition(".")[0]
        first, dot, rest = name.partition(".")
        local = f"{module}.{first}"
        if not self._is_defined(local):
            local = self.aliases.get(local, first)
        path = local + dot + rest
        return head, relation, path if self._is_defined(path) else self.aliases.get(path, path)

    def _is_defined(self, path: str) -> bool:
        return path in self.classes or path in self.functions


def _description(node: Definition) -> Row:
    lines = (node.end_lineno or node.lineno) - node.lineno + 1
    return {"name": _words(node.name), "doc": _summary(ast.get_docstring(node)), "lines": lines}


def _words(name: str) -> str:
    """`HTTPServer` -> `http server`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


def _summary(docstring: str | None) -> str:
    """The first paragraph, on one line, up to 24 words."""
    return " ".join((docstring or "").strip().split("\n\n")[0].split()[:24])
