"""Getting a Hugging Face model and its tokenizer, without running code that comes with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from kglink.errors import InputError
from kglink.model.encoders.text.layouts import first_position
from kglink.model.encoders.text.probing import probe
from kglink.model.encoders.text.sentence_modules import Modules
from kglink.model.encoders.text.untrusted import plain_config
from kglink.support.console import warn


def load_pretrained(name: str, revision: str | None, dropout: float | None) -> tuple[Any, Any, Modules]:
    """The tokenizer and the text model with this name on the Hub, or in this folder, and how to use them."""
    from transformers import AutoConfig, AutoTokenizer

    modules = Modules(name, revision)
    unreadable = f"cannot load {name!r}. Check the name and the connection, or name a folder."
    unsuited = f"cannot use {name!r} as an encoder of text alone."
    with _explaining(unreadable):
        modules.read()
        options = {"revision": revision, "subfolder": modules.subfolder, "trust_remote_code": False}
        # A model's config could otherwise name a kernel on the Hub, which is code.
        kernels = {"attn_implementation": None, "experts_implementation": None}
        config = options["config"] = AutoConfig.from_pretrained(name, **options, **kernels)
    with _explaining(unsuited):
        text_config = config if config.is_encoder_decoder else config.get_text_config()
        plain_config(text_config.to_dict())  # What could not be loaded again must not be trained.
    with _explaining(unreadable):
        for key, value in text_config.to_dict().items():
            if dropout is not None and "drop" in key and isinstance(value, float) and "layerdrop" not in key:
                setattr(text_config, key, float(dropout))
        whole, missing = _load_weights(name, options)
        tokenizer = AutoTokenizer.from_pretrained(name, **options)
    if tokenizer.vocab_size <= len(tokenizer.all_special_tokens) + 1:
        # transformers then makes an empty tokenizer, to which all texts are alike.
        raise InputError(f"model: {name} has no vocabulary. Its tokenizer.json, or the like, is missing.")
    with _explaining(unsuited):
        model = whole if text_config is config else _text_tower(whole)
        modules.read_built_in(whole)
        probe(encoder_of(model), model.config, tokenizer, modules.recipe)
    _check_weights(name, whole, encoder_of(model), missing)
    return tokenizer, model, modules


def encoder_of(model: Any) -> Any:
    """A T5 that was saved without its decoder says that it has none, and still gets one when it loads."""
    has_decoder = model.config.is_encoder_decoder or {"encoder", "decoder"} <= model._modules.keys()
    return model.get_encoder() if has_decoder else model


def most_tokens(config: Any, tokenizer: Any) -> int:
    """The longest text that a model can read. One with relative positions may state no limit, or -1."""
    positions = getattr(config, "max_position_embeddings", None) or 0
    positions -= first_position(config) or 0
    return min(positions, tokenizer.model_max_length) if positions > 0 else tokenizer.model_max_length


@contextmanager
def _explaining(message: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The Hub's client and each model class have errors of their own.
        reason = (str(error).strip() or repr(error)).splitlines()[0]
        raise InputError(f"model: {message} ({reason})") from error


def _text_tower(whole: Any) -> Any:
    """The part that reads text, of a model that also takes images or sound."""
    from transformers import MODEL_MAPPING

    kind = MODEL_MAPPING[type(whole.config.get_text_config())]
    if (tower := next((part for part in whole.modules() if isinstance(part, kind)), None)) is None:
        raise ValueError(f"it has no part that is a {kind.__name__}")
    return tower


def _load_weights(name: str, options: dict[str, Any]) -> tuple[Any, set[str]]:
    """The model, and the names of the weights that its files lack."""
    from transformers import AutoModel

    config = options["config"]
    # sentence-transformers saves the encoder of a Marian or a Pegasus alone, so its weights have no prefix.
    if config.is_encoder_decoder and any(kind.endswith("Encoder") for kind in config.architectures or ()):
        options = options | {"key_mapping": {"^(.)": r"encoder.\1"}}
    model, report = AutoModel.from_pretrained(name, dtype=torch.float32, output_loading_info=True, **options)
    return model, report["missing_keys"]


def _check_weights(name: str, whole: Any, backbone: Any, missing: set[str]) -> None:
    """A pooler does not count. It is never used, and many models come without one."""
    used = {id(weight) for key, weight in backbone.named_parameters() if "pooler" not in key}
    if random := [key for key, weight in whole.named_parameters() if key in missing and id(weight) in used]:
        lacks = f"{name} lacks {len(random):,} of {len(used):,} weights, such as {random[0]}."
        if len(random) > len(used) / 2:
            raise InputError(f"model: {lacks} Its weights are not those that its config.json describes.")
        warn(f"{lacks} They are random.")


def add_lora(model: Any, rank: int, alpha: float | None) -> None:
    """Freeze the model and give each of its linear layers a trainable update of low rank."""
    try:
        from peft import LoraConfig, inject_adapter_in_model
    except ImportError as error:
        raise InputError("lora: needs peft. Install it with: pip install 'kglink[lora]'") from error
    config = LoraConfig(r=rank, lora_alpha=alpha or 2 * rank, target_modules="all-linear")
    try:
        inject_adapter_in_model(config, model)
    except ValueError as error:
        raise InputError(f"lora: does not suit this model ({error})") from error


def recompute_activations(model: Any) -> None:
    """Gradient checkpointing. Where transformers has none, as for MPNet, each layer gets torch's own."""
    if model.supports_gradient_checkpointing:
        # The second name is that of earlier versions of transformers.
        enable = getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)
        enable({"use_reentrant": False})
        return
    if len(stacks := _stacks(model)) != 1:
        raise InputError(f"gradient_checkpointing: a model of the type {model.config.model_type!r} has none")
    model.config.use_cache = False  # A layer that runs twice would add its keys twice.
    for layer in stacks[0]:
        if not isinstance(layer.forward, partial):  # The config and FSDP may both ask for it.
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)


def _stacks(module: nn.Module) -> list[nn.ModuleList]:
    """The outermost lists of modules, which is where models keep their layers."""
    if isinstance(module, nn.ModuleList):
        return [module]
    return [stack for part in module.children() for stack in _stacks(part)]
