"""Components as plain values: `{"kind": ..., **arguments}`, in a config or in a saved model."""

import importlib
import inspect
import json
import os
import sys
from collections.abc import Mapping
from typing import Any, get_type_hints

from pydantic import create_model

from kglink.errors import InputError, suggest, under
from kglink.model.component import Component
from kglink.model.decoders.base import Decoder
from kglink.model.decoders.complex import ComplEx
from kglink.model.decoders.distmult import DistMult
from kglink.model.decoders.dot import Dot
from kglink.model.decoders.mlp import MLP
from kglink.model.decoders.rescal import Rescal
from kglink.model.decoders.rotate import RotatE
from kglink.model.decoders.transe import TransE
from kglink.model.encoders.base import Encoder
from kglink.model.encoders.embedding import Embedding
from kglink.model.encoders.features.features import Features
from kglink.model.encoders.links.neighbours import Neighbours
from kglink.model.encoders.text.ngrams import Ngrams
from kglink.model.encoders.text.transformer import Transformer
from kglink.model.losses import Adversarial, Loss, Margin, Softmax
from kglink.support.settings import Settings

BUILT_IN: dict[type, tuple[type[Component], ...]] = {
    Encoder: (Embedding, Features, Neighbours, Ngrams, Transformer),
    Decoder: (ComplEx, DistMult, Dot, MLP, Rescal, RotatE, TransE),
    Loss: (Adversarial, Margin, Softmax),
}


def spec_of(component: Component) -> dict[str, Any]:
    """What makes `component` again. An argument that is no JSON value is named under `unsaved`."""
    spec: dict[str, Any] = {"kind": component.class_name()}
    for name, value in component.arguments.items():
        try:
            spec[name] = json.loads(json.dumps(value, default=os.fspath))
        except (TypeError, ValueError):
            spec.setdefault("unsaved", []).append(name)
    return spec


def from_config(base: type, spec: Mapping[str, Any], key: str) -> Any:
    """Make what a user's config asks for: a built-in kind, or `module:Class`, which is imported."""
    kinds = {built_in.kind: built_in for built_in in BUILT_IN.get(base, ())}
    kind = spec["kind"]
    if kind not in kinds and not {":", "."} & set(kind):
        raise InputError(f"{key}.kind: unknown kind {kind!r}. {suggest(kind, kinds)} Or give module:Class.")
    with under(key):
        chosen = kinds.get(kind) or import_object(kind, "kind")
        if not (isinstance(chosen, type) and issubclass(chosen, base)):
            raise InputError(f"kind: {kind} is no subclass of kglink.{base.__name__}")
        return _construct(chosen, spec)


def from_saved(base: type, spec: Mapping[str, Any], custom: list[Any]) -> Any:
    """Make a saved model's component. Nothing is imported: what is not built in must be in `custom`.

    That is its class, or an instance. Of several instances of one class, each is used once, in their order.
    """
    for built_in in BUILT_IN[base]:
        if built_in.kind == spec["kind"]:
            return _construct(built_in, spec)
    name = spec["kind"].rpartition(":")[2]
    for given in custom:
        chosen = given if isinstance(given, type) else type(given)
        if issubclass(chosen, base) and chosen.__name__ == name.rpartition(".")[2]:
            if given is not chosen:
                if sum(type(other) is chosen for other in custom) > 1:
                    custom.remove(given)
                return given
            if unsaved := spec.get("unsaved"):
                raise InputError(f"custom: give an instance of {name}; its {unsaved} could not be saved")
            return chosen(**{key: value for key, value in spec.items() if key != "kind"})
    if base is Loss:
        return Loss()  # Predicting needs none.
    raise InputError(
        f"this model has a {base.__name__.lower()} of the class {name}, and loading runs no code. "
        f"Pass custom=[{name}] in Python, or --custom {spec['kind']} on the command line."
    )


def import_object(path: str, key: str) -> Any:
    """`package.module:name` or `package.module.name`. The module may be in the working directory."""
    module, _, name = path.rpartition(":" if ":" in path else ".")
    if is_added := "" not in sys.path:
        sys.path.append("")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"{key}: cannot import {path!r}: {error}") from error
    finally:
        if is_added:
            sys.path.remove("")


def _construct(chosen: type, spec: Mapping[str, Any]) -> Any:
    """Call the class with the spec's arguments, once they are checked against its signature."""
    arguments = {key: value for key, value in spec.items() if key != "kind"}
    init = inspect.getattr_static(chosen, "__init__")
    parameters = list(inspect.signature(init).parameters.values())[1:]
    if init.__qualname__ in ("Module.__init__", "object.__init__"):
        parameters = []
    if any(parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL) for parameter in parameters):
        return chosen(**arguments)
    hints = get_type_hints(init, include_extras=True) if parameters else {}
    fields: dict[str, Any] = {
        p.name: (hints.get(p.name, Any), ... if p.default is p.empty else None) for p in parameters
    }
    checked = create_model(chosen.__name__, __base__=Settings, **fields).parse(arguments)
    return chosen(**{name: getattr(checked, name) for name in arguments})
