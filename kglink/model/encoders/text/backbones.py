"""Getting a Hugging Face model and its tokenizer, without running code that comes with them."""

from pathlib import Path
from typing import Any

import torch

from kglink.errors import InputError


def load_pretrained(name: str, revision: str | None, dropout: float | None) -> tuple[Any, Any]:
    """The tokenizer and the model with this name on the Hub, or in this folder."""
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    options = {"revision": revision, "trust_remote_code": False}
    try:
        config = AutoConfig.from_pretrained(name, **options)
        for key, value in config.to_dict().items():
            if dropout is not None and "drop" in key and isinstance(value, float) and "layerdrop" not in key:
                setattr(config, key, dropout)
        model = AutoModel.from_pretrained(name, config=config, dtype=torch.float32, **options)
        return AutoTokenizer.from_pretrained(name, **options), model
    except Exception as error:  # The Hub's client and each model class have errors of their own.
        reason = (str(error).strip() or repr(error)).splitlines()[0]
        raise InputError(
            f"model: cannot load {name!r}. Check the name and the connection, or name a folder. ({reason})"
        ) from error


def load_empty(folder: Path) -> tuple[Any, Any]:
    """The tokenizer in a saved model's folder, and a model of the right shape that awaits its weights."""
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    with torch.random.fork_rng(devices=[]):
        model = AutoModel.from_config(config, trust_remote_code=False, dtype=torch.float32)
    return AutoTokenizer.from_pretrained(folder, trust_remote_code=False), model


def add_lora(model: Any, rank: int, alpha: float | None) -> None:
    """Freeze the model and give each of its linear layers a trainable update of low rank."""
    try:
        from peft import LoraConfig, inject_adapter_in_model
    except ImportError as error:
        raise InputError("lora: needs peft. Install it with: pip install 'kglink[lora]'") from error
    config = LoraConfig(r=rank, lora_alpha=alpha or 2 * rank, target_modules="all-linear")
    inject_adapter_in_model(config, model)
