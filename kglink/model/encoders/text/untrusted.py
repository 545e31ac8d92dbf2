"""Making a transformer and its tokenizer again from a saved model's files, which may be a stranger's.

`from_pretrained` obeys what such files say, and they can name other files, repositories and kernels to
download. So transformers never gets the folder. kglink reads the files, and passes on only plain values.
"""

import inspect
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from kglink.errors import InputError, under
from kglink.model.integrity import reading
from kglink.support.files import read_json

ADDRESS = re.compile(r"[/\\.:]")  # A path, a repository and a class in a module each have one of these.
# What `tokenizer.json` leaves out of all that decides a text's tokens.
BACKEND_SETTINGS = ("model_max_length", "truncation_side", "split_special_tokens")


def load_empty(folder: Path) -> tuple[Any, Any]:
    """The tokenizer in a saved model's folder, and a model of the right shape that awaits its weights."""
    from transformers import AutoModel

    with reading(path := folder / "config.json"), under(str(path), leading=True):
        config = plain_config(json.loads(path.read_bytes(), object_hook=_special_float))
        with torch.random.fork_rng(devices=[]):
            model = AutoModel.from_config(config, trust_remote_code=False, dtype=torch.float32)
    return _load_tokenizer(folder), model


def plain_config(values: Mapping[str, Any]) -> Any:
    """The configuration of one of transformers' own text models, in which nothing leads elsewhere."""
    from transformers import AutoConfig

    if _architecture(values).main_input_name != "input_ids":
        raise InputError(f"a model of the type {values['model_type']!r} does not read text")
    return _make_config(AutoConfig, values)


def _architecture(values: Mapping[str, Any]) -> Any:
    from transformers import CONFIG_MAPPING, MODEL_MAPPING

    name = values["model_type"]
    if name not in CONFIG_MAPPING or CONFIG_MAPPING[name] not in MODEL_MAPPING:
        raise InputError(f"the installed transformers has no model of the type {name!r} that stands alone")
    found = MODEL_MAPPING[CONFIG_MAPPING[name]]
    architecture = found[0] if isinstance(found, tuple) else found
    if torch.cuda.is_available() and _downloads_kernels(architecture):
        raise InputError(
            f"where there is a GPU, models of the type {name!r} download code. "
            "To use this one without, hide the GPUs: set CUDA_VISIBLE_DEVICES to nothing."
        )
    return architecture


def _make_config(kind: Any, values: Mapping[str, Any]) -> Any:
    from transformers import CONFIG_MAPPING, PreTrainedConfig

    if not issubclass(kind, PreTrainedConfig):  # `AutoConfig`, by which the file chooses the class of a part.
        _architecture(values)
        kind = CONFIG_MAPPING[values["model_type"]]
    if "backbone_config" in kind.sub_configs:
        raise InputError(f"a model of the type {kind.model_type!r} looks a part of itself up on the Hub")
    own = {key: value for key, value in values.items() if key not in kind.sub_configs}
    declared = _parameters(kind) - _parameters(PreTrainedConfig)
    plain = _plain(own, declared)
    # A constructor acts on words that its class does not declare, such as the name of an attention kernel.
    # Some models read such settings all the same, so they become attributes, which do nothing by themselves.
    words = {key: plain.pop(key) for key in plain.keys() - declared if any(_texts(plain[key]))}
    parts = {
        key: _make_config(part, values[key]) for key, part in kind.sub_configs.items() if values.get(key)
    }
    config = kind(**plain, **parts)
    vars(config).update({key: word for key, word in words.items() if not hasattr(config, key)})
    return config


def _load_tokenizer(folder: Path) -> Any:
    import transformers
    from tokenizers import Tokenizer

    with reading(path := folder / "tokenizer_config.json"), under(str(path), leading=True):
        values = read_json(path)
        kind = getattr(transformers, values["tokenizer_class"], transformers.TokenizersBackend)
        if not issubclass(kind, transformers.PreTrainedTokenizerBase):
            raise InputError(f"tokenizer_class: {values['tokenizer_class']!r} is no tokenizer")
        tokens = {key: values.pop(key) for key in list(values) if key.endswith(("_token", "_tokens"))}
        tokens = kind.convert_added_tokens(tokens)
        added = values.pop("added_tokens_decoder", {})
        added = {int(number): transformers.AddedToken(**token) for number, token in added.items()}
        settings = _plain(values, _parameters(kind))
    if issubclass(kind, transformers.TokenizersBackend):
        with reading(folder / "tokenizer.json"):
            backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
        settings = {key: settings[key] for key in BACKEND_SETTINGS if key in settings}
        with reading(path):
            if kind.__name__ == "RoFormerTokenizer":  # It splits words in Python, which no file can hold.
                lowers = backend.normalizer.lowercase
                return kind(vocab=backend.get_vocab(), do_lower_case=lowers, **settings, **tokens)
            return transformers.TokenizersBackend(tokenizer_object=backend, **settings, **tokens)

    # This one is written in Python, and its class names the files that hold its vocabulary.
    for key, value in settings.items():
        if any(Path(word).is_file() for word in _texts(value)):
            raise InputError(f"{path}: {key}: names a file in the working directory; load it from another")
    files = {key: folder / name for key, name in kind.vocab_files_names.items()}
    files = {key: str(file) if file.exists() else None for key, file in files.items()}
    with reading(folder):
        return kind(**settings | files, **tokens, added_tokens_decoder=added)


def _plain(values: Mapping[str, Any], declared: set[str]) -> dict[str, Any]:
    """The settings that hold no address. A `declared` one would be missed, so there it is an error."""
    plain = {}
    for key, value in values.items():
        if address := next(filter(ADDRESS.search, _texts(value)), None):
            if key in declared:
                raise InputError(f"{key}: {address[:80]!r} may name something outside the model's folder")
        elif not key.startswith("_"):
            plain[key] = value
    return plain


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _parameters(kind: type) -> set[str]:
    return set(inspect.signature(inspect.getattr_static(kind, "__init__")).parameters)


def _downloads_kernels(architecture: Any) -> bool:
    """A few, such as RWKV, fetch GPU kernels from the Hub unasked, and no setting turns that off."""
    source = Path(inspect.getfile(architecture)).read_text("utf-8")
    return bool(re.search(r"\b(get_kernel|lazy_load_kernel)\(", source))


def _special_float(values: dict[str, Any]) -> Any:
    """transformers writes infinity as `{"__float__": "Infinity"}`."""
    return float(values["__float__"]) if "__float__" in values else values
