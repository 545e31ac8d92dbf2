"""Write docs/api.md from the public names' signatures and docstrings: `python scripts/api_reference.py`

It reads them from the source, because `inspect` spells types and defaults differently in each Python.
"""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import kglink

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
WIDTH = 110
INTRODUCTION = """# API reference

This page lists the names that `kglink` exports, with the members that you are meant to use. Anything else may
change between releases. [Python API](python-api.md) shows how they fit together, and
[Training](training.md) and [Encoders, decoders and losses](components.md) explain the settings.

Shapes are in square brackets, so `[n, dim]` is a matrix with a row for each of n things. A call that is
*collective* must be made by all processes, in the same order.

The page is written by `python scripts/api_reference.py`. To change it, change the docstrings."""

SECTIONS = {
    "Data": "Graph Schema Entities Ragged",
    "The model": "LinkPredictor Scorer",
    "Encoders": "Encoder Encoded Embedding Transformer Ngrams Features Neighbours",
    "Decoders": "Decoder Dot DistMult ComplEx TransE RotatE Rescal MLP",
    "Losses": "Loss Softmax Margin Adversarial",
    "Training": "auto Trainer TrainingArguments Negatives Callback Metric",
    "The second stage": "Evidence Queries Reason",
    "A loop of your own": "World Sampler Collate Batch share_candidates encode_catalogue Catalogue evaluate",
    "Errors": "KglinkError InputError Interrupted",
}
# Classes that are not exported, as their objects only come from the calls above.
RETURNED = {
    "kglink.schema:Pair": "`Schema.pairs[name]`",
    "kglink.data.known:KnownAnswers": "`Graph.known(...)`",
    "kglink.data.stream:Stream": "`Graph.stream(...)`",
    "kglink.batching.division:Step": "the first argument of a `divide` function",
    "kglink.batching.sampler:Share": "an item of a `Sampler`, and as `share` in a hook or in `step_inputs`",
    "kglink.data.triples:Triples": "`Step.triples` and `Share.triples`",
    "kglink.batching.batch:Attached": "`Batch.entities[type]`",
    "kglink.batching.batch:Pool": "`Batch.pools[type]`",
    "kglink.distributed.sharded:Sharded": "`encode_catalogue(...)`",
    "kglink.evaluation.evaluator:Evaluation": "`evaluate(...)`",
}
MEMBERS = {
    "Attached": "ids inputs",
    "Batch": "entities pairs extras pools known totals next per_step seed to",
    "Callback": "on_start on_step on_log on_end",
    "Collate": "__call__",
    "Decoder": "build start_as_identity queries candidates score score_each factors relation_factors "
    "adagrad_weights outputs",
    "Encoded": "vectors states mask",
    "Encoder": "columns fitted fit build prepare step_inputs forward costs cache_key save_files load_files",
    "Entities": "ids index degree column texts",
    "Evaluation": "metrics",
    "Evidence": "names fit propose features why save load",
    "Graph": "from_tables from_path from_pyg from_pykeen open schema entities triples false_triples extras "
    "known stream with_entities with_triples added times describe fingerprint cached save report",
    "KnownAnswers": "of among between contains",
    "LinkPredictor": "from_pretrained save_pretrained push_to_hub predict predict_many predict_text score "
    "explain similar missing_links assign outputs add_entities build_index embed embed_search evaluate world",
    "Loss": "forward of_outputs",
    "Metric": "name higher_is_better of_ranks of_outputs",
    "Pair": "name head tail relations",
    "Pool": "ids counts provided log_weights",
    "Queries": "graph pair side given relations",
    "Ragged": "from_lists",
    "Reason": "text links",
    "Sampler": "__iter__ __len__ set_epoch cursor",
    "Schema": "entities pairs",
    "Share": "triples owners candidates rank processes seed number",
    "Sharded": "fetch blocks",
    "Step": "costs groups triples",
    "Stream": "chunks",
    "Trainer": "train stop step model graph args world",
    "Triples": "rows",
    "World": "launched rank size is_main device",
}
# Users get these from kglink, and do not call their constructors.
NOT_CONSTRUCTED = {"Batch", "Entities", "Graph", "Ragged", "Schema"}


def definition(value):
    return ast.parse(inspect.getsource(value)).body[0]


def lineage(cls):
    """The definitions of a class and of its bases within kglink, the nearest first."""
    return [definition(base) for base in cls.__mro__ if base.__module__.startswith("kglink.")]


def method(classes, name):
    functions = (node for cls in classes for node in cls.body if isinstance(node, ast.FunctionDef))
    return next((node for node in functions if node.name == name), None)


def declared(classes):
    """The annotated attributes by name, those of the bases first."""
    nodes = (node for cls in reversed(classes) for node in cls.body if isinstance(node, ast.AnnAssign))
    return {node.target.id: node for node in nodes}


def attribute(classes, name):
    """Its declaration, or only its name if it is merely assigned."""
    if node := declared(classes).get(name):
        return f"{name}: {ast.unparse(node.annotation)}"
    nodes = (node for cls in classes for node in ast.walk(cls))
    targets = {ast.unparse(node) for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)}
    if not targets & {name, f"self.{name}"}:
        raise LookupError(f"MEMBERS lists {classes[0].name}.{name}, which does not exist")
    return name


def parameter(name, annotation, default=None):
    text = f"{name}: {ast.unparse(annotation)}" if annotation else name
    if isinstance(default, ast.Call) and ast.unparse(default.func) == "Field":
        given = {keyword.arg: ast.unparse(keyword.value) for keyword in default.keywords}
        return f"{text} = {given.get('default') or given['default_factory'] + '()'}"
    return f"{text} = {ast.unparse(default)}" if default else text


def parameters(function):
    spec = function.args
    positional = [*spec.posonlyargs, *spec.args]
    defaults = [None] * (len(positional) - len(spec.defaults)) + spec.defaults
    listed = [parameter(a.arg, a.annotation, d) for a, d in zip(positional, defaults, strict=True)]
    if spec.vararg or spec.kwonlyargs:
        listed.append(f"*{spec.vararg.arg}" if spec.vararg else "*")
    keywords = zip(spec.kwonlyargs, spec.kw_defaults, strict=True)
    listed += [parameter(a.arg, a.annotation, default) for a, default in keywords]
    if spec.kwarg:
        listed.append(f"**{spec.kwarg.arg}")
    return [text for text in listed if text.partition(":")[0] not in ("self", "cls")]


def signature(name, listed, returns=None):
    end = f" -> {ast.unparse(returns)}" if returns else ""
    line = f"{name}({', '.join(listed)}){end}"
    if len(line) > WIDTH:
        line = "\n".join([f"{name}(", *(f"    {text}," for text in listed), f"){end}"])
    return f"```py\n{line}\n```"


def prose(node):
    """A docstring's paragraphs. One that is laid out with indents keeps its layout."""
    paragraphs = (ast.get_docstring(node) or "").split("\n\n")
    return [f"```text\n{text}\n```" if re.search(r"^ ", text, re.MULTILINE) else text for text in paragraphs]


def constructor(cls, classes):
    if hasattr(cls, "model_fields") or issubclass(cls, tuple):
        fields = [parameter(name, node.annotation, node.value) for name, node in declared(classes).items()]
        return [signature(cls.__name__, fields if issubclass(cls, tuple) else ["*", *fields])]
    if issubclass(cls, Exception):
        return []
    for init in filter(None, (method([node], "__init__") for node in classes)):
        if not all(text.startswith("*") for text in parameters(init)):  # Or it only passes them on.
            return [signature(cls.__name__, parameters(init)), *prose(init)]
    return []


def of_class(cls, obtained_as=None):
    name, classes = cls.__name__, lineage(cls)
    parts = [f"### `{name}`"]
    if obtained_as:
        parts.append(f"You get one as {obtained_as}.")
    elif name not in NOT_CONSTRUCTED:
        parts += constructor(cls, classes)
    parts += prose(classes[0])
    if base := next((node.name for node in classes[1:] if node.name in kglink.__all__), None):
        parts.append(f"It is a subclass of [`{base}`](#{base.lower()}).")
    members = {member: method(classes, member) for member in MEMBERS.get(name, "").split()}
    if attributes := [f"- `{attribute(classes, member)}`" for member, node in members.items() if not node]:
        parts += ["Its attributes are:", "\n".join(attributes)]
    for node in filter(None, members.values()):
        parts.append(f"#### `{name}.{node.name}`")
        decorators = " ".join(map(ast.unparse, node.decorator_list))
        if "property" in decorators:
            parts.append(f"```py\n{parameter(node.name, node.returns)}\n```")
        else:
            on_class = "classmethod" in decorators or "staticmethod" in decorators
            called = f"{name}.{node.name}" if on_class else node.name
            parts.append(signature(called, parameters(node), node.returns))
        parts += prose(node)
    return parts


def of_function(function):
    node = definition(inspect.unwrap(function))
    return [f"### `{node.name}`", signature(node.name, parameters(node), node.returns), *prose(node)]


def page():
    if differing := set(" ".join(SECTIONS.values()).split()) ^ set(kglink.__all__):
        raise LookupError(f"SECTIONS and kglink.__all__ differ in {sorted(differing)}")
    parts = [INTRODUCTION]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for value in (getattr(kglink, name) for name in names.split()):
            parts += of_class(value) if inspect.isclass(value) else of_function(value)
    parts.append("## Objects that kglink hands to you")
    for path, obtained_as in RETURNED.items():
        parts += of_class(pkgutil.resolve_name(path), obtained_as)
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
