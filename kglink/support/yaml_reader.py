"""Reading YAML that a person wrote, within limits, and without YAML 1.1's guesses about what text means."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from kglink.errors import InputError

MAX_BYTES, MAX_DEPTH, MAX_VALUES, MAX_TEXT = 1 << 20, 32, 100_000, 10_000_000

# `no`, `007`, `1:30` and `2024-01-01` stay text, as they may be ids or cells. `1e-3` is a number.
SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9_]{0,30})",
    "float": r"-?((0|[1-9][0-9]*)\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|-?[1-9][0-9]*[eE][-+]?[0-9]+",
    "merge": r"<<",
}
TAGS = {f"tag:yaml.org,2002:{name}" for name in (*SCALARS, "str", "seq", "map")}

# By the words of PyYAML's message; the first that occur decide.
ADVICE = {
    r"character '\t'": "Use spaces, not tabs.",
    "cannot start any token": "Put text that begins with it in quotes.",
    "scanning an alias": "Put text that begins with * in quotes.",
    "escape": "Put text with backslashes, such as a Windows path, in single quotes.",
    "mapping values are not allowed": (
        "Check the indentation, and that a plain space follows the colon of each key here and above. "
        "Put text that has a colon in quotes."
    ),
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{name}", re.compile(f"({text})$")) for name, text in SCALARS.items()]
    }
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _problem(f"is nested more than {MAX_DEPTH} deep", self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Dumper(yaml.SafeDumper):
    """It also quotes the texts that only `_Loader` would take for something else, such as `1e3`."""


for _tag, _pattern in _Loader.yaml_implicit_resolvers[None]:
    _Dumper.add_implicit_resolver(_tag, _pattern, None)


def dump_yaml(values: Any) -> str:
    """Text that `parse_yaml` reads as these values again."""
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: a config may have at most {MAX_BYTES:,} bytes")
    return parse_yaml(data, str(path))


def parse_yaml(text: str | bytes, where: str) -> Any:
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _check(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: {error.problem}{_advice(error)}") from None
    except (yaml.YAMLError, ValueError, KeyError, IndexError, OverflowError) as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{where}: is no valid YAML in UTF-8 ({reason})") from None


def _advice(error: yaml.MarkedYAMLError) -> str:
    """PyYAML says what its scanner met. This says what to type instead."""
    problem = f"{error.context} {error.problem}"
    return next((f". {advice}" for words, advice in ADVICE.items() if words in problem), "")


def _check(root: yaml.Node) -> None:
    """Walk the document as if its aliases were written out, before anything is built from it."""
    waiting, count, size = [(root, 1)], 0, 0
    while waiting:
        node, depth = waiting.pop()
        if node.tag not in TAGS:
            raise _problem(f"the tag {node.tag} is not allowed", node.start_mark)
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [value for _, value in node.value]
            _check_keys([key for key, _ in node.value])
            size += sum(len(key.value) for key, _ in node.value)
        size += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        count += len(children)
        if depth > MAX_DEPTH or count > MAX_VALUES or size > MAX_TEXT:
            limits = f"{MAX_VALUES:,} values, {MAX_TEXT:,} characters or {MAX_DEPTH} levels"
            raise _problem(f"has more than {limits}, counting what its aliases stand for", node.start_mark)
        waiting += [(child, depth + 1) for child in children]


def _check_keys(keys: list[yaml.Node]) -> None:
    seen = set()
    for key in keys:
        if not isinstance(key, yaml.ScalarNode):
            raise _problem("a key must be a name", key.start_mark)
        if key.value in seen:
            raise _problem(f"the key {key.value!r} stands twice", key.start_mark)
        seen.add(key.value)
        if not key.tag.endswith(":merge"):
            key.tag = "tag:yaml.org,2002:str"


def _problem(message: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=message, problem_mark=mark)
