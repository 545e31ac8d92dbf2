"""The interface of the imported kglink as plain values, and what breaks between two of them.

An interface is `{owner: {name: facts}}`. An owner is a class, a signature, a section of the config or a
command. Its names are members, parameters, keys or flags, and their facts are any of:

    required   True if it must be given
    default    its value otherwise
    position   its place, if it can be given by place; the order of keywords and keys means nothing
    unnamed    True if it can be given by place only
    accepts    its types and literal choices, joined by " | "
"""

import functools
import inspect
import json
import tempfile
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
from pydantic import BaseModel
from torch import nn
from typer.main import get_command

import kglink
from kglink.cli import app
from kglink.config import Config

# What the docs and the example scripts show. A subclass has the members of its base too.
MEMBERS = {
    "Batch": "entities pairs extras pools known totals next to",
    "Batch.entities[type]": "ids inputs",
    "Batch.pools[type]": "ids counts provided log_weights",
    "Callback": "on_start on_step on_log on_end",
    "Collate": "__call__",
    "Decoder": "build start_as_identity queries candidates score score_each factors relation_factors outputs",
    "Encoded": "vectors states mask",
    "Encoder": "fit build prepare forward costs cache_key save_files load_files columns fitted",
    "Entities": "ids index degree column texts",
    "Graph": "from_tables from_path from_pyg from_pykeen open schema entities triples false_triples extras "
    "known stream with_entities describe fingerprint cached save report",
    "Graph.known(...)": "of among between contains",
    "Graph.stream(...)": "chunks",
    "LinkPredictor": "from_pretrained save_pretrained push_to_hub predict predict_many predict_text score "
    "missing_links outputs add_entities embed embed_search evaluate world",
    "Loss": "forward of_outputs",
    "Metric": "name higher_is_better of_ranks of_outputs",
    "Ragged": "from_lists",
    "Sampler": "__iter__ set_epoch cursor",
    "Schema": "entities pairs",
    "Schema.pairs[name]": "head tail relations",
    "Trainer": "train stop step model graph args world",
    "World": "launched is_main device",
    "divide's step": "costs groups triples",
    "divide's step.triples": "rows",
    "encode_catalogue(...)": "fetch blocks",
}
WIDER = {"int": "float"}


def describe():
    return python_api() | section(Config, "config") | components() | command(get_command(app), "kglink")


def breaks(old, new):
    """A line for each thing that worked with the interface `old` and does not with `new`."""
    found = []
    for owner, names in old.items():
        if owner not in new:
            found.append(f"{owner} is gone")
            continue
        for name, facts in new[owner].items():
            if name not in names and facts.get("required"):
                found.append(f"{owner}: {name} is new and required")
        for name, facts in names.items():
            problems = changes(facts, new[owner][name]) if name in new[owner] else ["is gone"]
            found += [f"{owner}: {name} {problem}" for problem in problems]
    return found


def changes(old, new):
    if new.get("required") and not old.get("required"):
        yield "is now required"
    elif "default" in old and new.get("default") != old["default"]:
        yield f"had the default {old['default']!r} and now has {new.get('default')!r}"
    if "position" in old and new.get("position") != old["position"]:
        yield "has moved"
    if new.get("unnamed") and not old.get("unnamed"):
        yield "can no longer be given by name"
    if "accepts" in old:
        accepted = new["accepts"].split(" | ")
        for kind in old["accepts"].split(" | "):
            wider = "str" if kind.startswith("'") else WIDER.get(kind)
            if not {kind, wider, "Any"} & set(accepted):
                yield f"no longer accepts {kind}"


def python_api():
    public = {name: getattr(kglink, name) for name in kglink.__all__}
    classes = {name: value for name, value in public.items() if inspect.isclass(value)}
    bases = classes | {"nn.Module": nn.Module, "ValueError": ValueError, "Exception": Exception}
    found, objects = {"kglink.__all__": {name: {} for name in public}}, real_objects()
    for name, value in public.items():
        found[f"{name}()"] = parameters(value)
    for name, value in classes.items():
        own = [base for base in bases if issubclass(value, bases[base])]
        found[f"bases of {name}"] = {base: {} for base in own if base != name}
        names = " ".join(MEMBERS.get(base, "") for base in own).split()
        if names:
            found |= members(name, objects[name] if name in objects else value(), names)
    for name in MEMBERS.keys() - public.keys():
        found |= members(name, objects.get(name), MEMBERS[name].split())
    return {owner: names for owner, names in sorted(found.items()) if names or owner.endswith("()")}


@functools.cache
def real_objects():
    """An object for each entry of `MEMBERS` that takes arguments to make, as a class shows no attributes."""
    links = pd.DataFrame({"head": ["a", "a", "b"], "tail": ["b", "c", "c"]})
    pair, entities = (
        {"head": "node", "tail": "node", "train": links},
        {"node": pd.DataFrame({"id": [*"abc"]})},
    )
    graph = kglink.Graph.from_tables(entities, {"links": pair})
    streamed = kglink.Graph.from_tables(entities, {"links": pair | {"streaming": True}})
    steps = []

    def divide(step, rank, processes):
        steps.append(step)
        return np.arange(len(step.costs))[rank::processes]

    sampler, collate = kglink.Sampler(graph, processes=2, divide=divide), kglink.Collate(graph)
    batch, model = collate(next(iter(sampler))), kglink.LinkPredictor(graph.schema, dim=2)
    with tempfile.TemporaryDirectory() as output:
        args = kglink.TrainingArguments(output=output, max_steps=1, wandb={"mode": "disabled"})
        (trainer := kglink.Trainer(model, graph, args)).train()
    vectors = kglink.encode_catalogue(lambda rows: rows["x"], {"x": np.eye(3, dtype="f4")})
    return {
        "Batch": batch,
        "Batch.entities[type]": batch.entities["node"],
        "Batch.pools[type]": batch.pools["node"],
        "Collate": collate,
        "Encoded": kglink.Encoded(None),
        "Entities": graph.entities["node"],
        "Graph": graph,
        "Graph.known(...)": graph.known("links", "tail", "train"),
        "Graph.stream(...)": streamed.stream("links"),
        "LinkPredictor": model,
        "Ragged": kglink.Ragged.from_lists([[1]]),
        "Sampler": sampler,
        "Schema": graph.schema,
        "Schema.pairs[name]": graph.schema.pairs["links"],
        "Trainer": trainer,
        "divide's step": steps[0],
        "divide's step.triples": steps[0].triples,
        "encode_catalogue(...)": vectors,
    }


def members(owner, instance, names):
    """A method's signature is read from the class, so `self` tells it from a class method."""
    found = {owner: {}}
    for name in names:
        if inspect.isroutine(method := getattr(type(instance), name, None)) and callable(method):
            found[f"{owner}.{name}()"] = parameters(method)
        elif name in dir(instance):
            found[owner][name] = {}
    return found


def parameters(function):
    if inspect.isclass(function) and issubclass(function, BaseModel):
        return {name: field_default(field) for name, field in function.model_fields.items()}
    listed = constructor(function)[1] if inspect.isclass(function) else signature(function)
    found = {}
    for position, parameter in enumerate(listed):
        if is_variadic(parameter):
            found["*" if parameter.kind is parameter.VAR_POSITIONAL else "**"] = {}
            continue
        facts = {"required": True} if parameter.default is parameter.empty else default(parameter.default)
        if parameter.kind is not parameter.KEYWORD_ONLY:
            facts["position"] = position
        if parameter.kind is parameter.POSITIONAL_ONLY:
            facts["unnamed"] = True
        found[parameter.name] = facts
    return found


def constructor(cls):
    """The first `__init__` among the bases that does more than pass its arguments on, and its parameters."""
    for base in cls.__mro__:
        if inspect.isfunction(init := vars(base).get("__init__") or vars(base).get("__new__")):
            listed = signature(init)[1:]
        elif isinstance(init, staticmethod):  # The `__new__` of a named tuple.
            listed = signature(init.__func__)[1:]
        else:
            continue
        if not (listed and all(map(is_variadic, listed))):
            return init, listed
    return None, []


def signature(function):
    return list(inspect.signature(function).parameters.values())


def is_variadic(parameter):
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def default(value):
    if isinstance(value, BaseModel):  # The defaults of its own keys are compared where those are listed.
        value = value.model_dump(exclude_unset=True)
    return {"default": json.loads(json.dumps(value, default=str))}


def field_default(field):
    return (
        {"required": True} if field.is_required() else default(field.get_default(call_default_factory=True))
    )


def section(model, key):
    """The keys of a pydantic model, and of the models in it. `*` stands for a name or a place in a list."""
    found = {key: {"**": {}} if model.model_config.get("extra") == "allow" else {}}
    for name, field in model.model_fields.items():
        found[key][name] = field_default(field) | accepts(field.annotation)
        for path, kind in alternatives(field.annotation):
            if inspect.isclass(kind) and issubclass(kind, BaseModel):
                found |= section(kind, f"{key}.{name}" + ".*" * len(path))
    return found


def alternatives(annotation, path=()):
    """Yield each type or literal choice that is allowed, with the containers that lead to it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        yield from ((path, repr(choice)) for choice in arguments)
    elif origin in (Union, UnionType, Annotated):
        for member in arguments[:1] if origin is Annotated else arguments:
            yield from alternatives(member, path)
    elif origin and origin.__name__ in ("dict", "Mapping"):
        yield from alternatives(arguments[1], (*path, "mapping"))
    elif origin and origin.__name__ in ("list", "tuple", "Sequence"):
        yield from alternatives(arguments[0], (*path, "list"))
    else:
        yield path, origin or annotation


def accepts(annotation):
    def spelled(kind):
        if isinstance(kind, str):
            return kind
        return "section" if inspect.isclass(kind) and issubclass(kind, BaseModel) else kind.__name__

    kinds = {" of ".join([*path, spelled(kind)]) for path, kind in alternatives(annotation)}
    return {"accepts": " | ".join(sorted(kinds))}


def components():
    """The keys of each built-in kind of encoder, decoder and loss."""
    found = {}
    for value in (getattr(kglink, name) for name in kglink.__all__):
        for base in (kglink.Encoder, kglink.Decoder, kglink.Loss):
            if inspect.isclass(value) and issubclass(value, base) and value is not base:
                init, _ = constructor(value)
                hints = get_type_hints(init) if init else {}
                found[f"{base.__name__.lower()} {value.kind}"] = {
                    name: {fact: facts[fact] for fact in facts if fact != "position"} | accepts(hints[name])
                    for name, facts in parameters(value).items()
                }
    return found


def command(click_command, name):
    """The arguments, by their place, and the flags of a command, and of the commands under it."""
    found, arguments = {name: {}}, 0
    if click_command.context_settings.get("ignore_unknown_options"):
        found[name]["--key=value"] = {}
    hints = get_type_hints(inspect.unwrap(click_command.callback)) if click_command.params else {}
    for parameter in click_command.params:
        # Whether a value may be left out is in `required`, and a path is typed like any text.
        kinds = accepts(hints[parameter.name])["accepts"].replace("list of ", "").replace("Path", "str")
        kinds = [kind for kind in kinds.split(" | ") if kind != "NoneType"]
        if parameter.multiple or parameter.nargs == -1:
            kinds.append("several")
        facts = {"required": True} if parameter.required else default(parameter.default)
        spellings = [*parameter.opts, *parameter.secondary_opts]
        if parameter.param_type_name == "argument":
            arguments += 1
            spellings = [f"argument {arguments}"]
        found[name] |= {spelling: facts | {"accepts": " | ".join(kinds)} for spelling in spellings}
    for subname, subcommand in getattr(click_command, "commands", {}).items():
        found |= command(subcommand, f"{name} {subname}")
    return found
